/* A pipeline's description as a graph in Graphviz's DOT language. */
#include <math.h>

#include "cli/cli.h"

/* A longer list of tensors or of texts is cut short, to keep its box small. */
enum { MOST_LISTED = 4 };

/* For the inside of a quoted string, where Graphviz also reads entities such as &lt;. */
static void print_escaped(const char *text) {
  while (*text) {
    const short_text_t shown = next_character(&text);
    for (const char *at = shown.text; *at; at++) {
      if (*at == '"' || *at == '\\') putchar('\\');
      putchar(*at);
      if (*at == '&') fputs("amp;", stdout);
    }
  }
}

/* Starts another line of a label, with `lead` and then `text`. Without a text it does nothing. */
static void print_line(const char *lead, const char *text) {
  if (!text) return;
  printf("\\n%s", lead);
  print_escaped(text);
}

/* One more than MOST_LISTED takes no more room than saying that it was left out. */
static size_t count_listed(const pipeline_value_t *list) {
  const size_t count = pipeline_result_count(list);
  return count > MOST_LISTED + 1 ? MOST_LISTED : count;
}

static void print_shape(const pipeline_value_t *shape) {
  if (pipeline_result_count(shape)) printf(" %s", show_shape(shape).text);
}

static void print_tensors(const pipeline_value_t *tensors) {
  const size_t count = pipeline_result_count(tensors);
  const size_t listed = count_listed(tensors);
  for (size_t i = 0; i < listed; i++) {
    const pipeline_value_t *tensor = child_of(tensors, i);
    print_line("", count > 1 ? text_at(tensor, "name") : "");
    printf("%s%s", count > 1 ? ": " : "", text_at(tensor, "type"));
    print_shape(pipeline_result_field(tensor, "example_shape"));
  }
  if (listed < count) printf("\\nand %zu more", count - listed);
}

static void print_alternatives(const pipeline_value_t *texts) {
  const size_t count = pipeline_result_count(texts);
  const size_t listed = count_listed(texts);
  for (size_t i = 0; i < listed; i++) {
    fputs(i ? " or '" : " is '", stdout);
    print_escaped(pipeline_result_text(child_of(texts, i)));
    putchar('\'');
  }
  if (listed < count) printf(" or %zu more", count - listed);
}

static void print_bounds(const pipeline_value_t *test) {
  static const char *const signs[][2] = {
      {"equals", "="}, {"above", ">"}, {"at_least", "≥"}, {"below", "<"}, {"at_most", "≤"}};
  const char *joint = "";
  for (size_t i = 0; i < sizeof signs / sizeof *signs; i++) {
    const double bound = number_at(test, signs[i][0]);
    if (isnan(bound)) continue;
    printf("%s %s %.15g", joint, signs[i][1], bound);
    joint = " and";
  }
}

static void print_condition(const char *lead, const pipeline_value_t *tests) {
  for (size_t i = 0; i < pipeline_result_count(tests); i++) {
    const pipeline_value_t *test = child_of(tests, i);
    print_line(i ? "and " : lead, text_at(test, "value"));
    print_alternatives(pipeline_result_field(test, "one_of"));
    print_bounds(test);
  }
}

/* Inputs, steps and outputs each have only some of these fields. */
static void print_label(const char *name, const pipeline_value_t *node) {
  const char *model = text_at(node, "model");
  print_escaped(name);
  print_line("", model ? model : text_at(node, "op"));
  /* An output has a type too, but the node that it reads shows that already. */
  if (!pipeline_result_field(node, "reads")) {
    print_line("", text_at(node, "type"));
    print_shape(pipeline_result_field(node, "shape"));
  }
  print_tensors(pipeline_result_field(node, "tensors"));
  print_condition("where ", pipeline_result_field(node, "where"));
  print_condition("when ", pipeline_result_field(node, "when"));
  print_line("else ", text_at(node, "else"));
}

static void print_edges(const char *prefix, const char *name, const pipeline_value_t *reads) {
  for (size_t i = 0; i < pipeline_result_count(reads); i++) {
    fputs("  \"", stdout);
    print_escaped(pipeline_result_text(child_of(reads, i)));
    printf("\" -> \"%s", prefix);
    print_escaped(name);
    puts("\";");
  }
}

static const char *fill_of(const pipeline_value_t *node) {
  if (pipeline_result_count(pipeline_result_field(node, "when")) ||
      pipeline_result_count(pipeline_result_field(node, "where"))) {
    return "lightyellow";
  }
  return text_at(node, "model") ? "aliceblue" : "white";
}

/* Outputs may share a name with a step, so their nodes get a prefix that no step can have. */
static void print_nodes(const pipeline_value_t *section, const char *prefix, const char *shape) {
  for (size_t i = 0; i < pipeline_result_count(section); i++) {
    const char *name = pipeline_result_field_name(section, i);
    const pipeline_value_t *node = child_of(section, i);
    printf("  \"%s", prefix);
    print_escaped(name);
    printf("\" [shape=%s, peripheries=%d, fillcolor=%s, label=\"",
           text_at(node, "model") ? "box3d" : shape, text_at(node, "for_each") ? 2 : 1,
           fill_of(node));
    print_label(name, node);
    puts("\"];");
    print_edges(prefix, name, pipeline_result_field(node, "reads"));
  }
}

void print_dot(const pipeline_value_t *description) {
  puts("digraph pipeline {");
  puts(
      "  graph [fontname=Helvetica, fontsize=10, ranksep=0.3, label=\"\\nA double border runs for "
      "each item.\\nA step's shapes are for an example input.\"];");
  puts("  node [fontname=Helvetica, fontsize=12, style=filled];");
  print_nodes(pipeline_result_field(description, "inputs"), "", "ellipse");
  print_nodes(pipeline_result_field(description, "steps"), "", "box");
  print_nodes(pipeline_result_field(description, "outputs"), "output.", "ellipse");
  puts("}");
}
