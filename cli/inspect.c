/* tarn inspect */
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

static void print_ports(const pipeline_value_t *ports, const char *title) {
  for (size_t i = 0; i < pipeline_result_count(ports); i++) {
    const pipeline_value_t *port = child_of(ports, i);
    printf("%-12s ", title);
    print_plain(stdout, text_at(port, "name"), 0);
    printf(": %s %s\n", text_at(port, "type"),
           show_shape(pipeline_result_field(port, "shape")).text);
  }
}

static void print_list(const pipeline_value_t *texts, const char *title) {
  for (size_t i = 0; i < pipeline_result_count(texts); i++) {
    printf("%-12s ", title);
    print_plain(stdout, pipeline_result_text(child_of(texts, i)), 0);
    putchar('\n');
  }
}

/* Prints as much of `text` as fits in about `room` columns, and returns the rest. */
static const char *print_start(const char *text, int room) {
  while (*text && room > 0) {
    const bool breaks_line = *text == '\n';
    const short_text_t character = next_character(&text);
    const char *shown = breaks_line ? "\\n" : character.text;
    fputs(shown, stdout);
    room -= *shown == '\\' ? (int)strlen(shown) : 1;
  }
  return text;
}

/* In lines if there are several, since labels and alphabets have one entry on each. */
static void print_length(const char *text) {
  size_t lines = 0;
  size_t characters = 0;
  while (*text) {
    const bool breaks_line = *text == '\n';
    next_character(&text);
    lines += breaks_line || !*text;
    characters++;
  }
  printf(" (%zu %s)", lines > 1 ? lines : characters, lines > 1 ? "lines" : "characters");
}

static void print_metadata(const pipeline_value_t *keys, const pipeline_value_t *values) {
  enum { VALUE_COLUMNS = 60 };
  for (size_t i = 0; i < pipeline_result_count(keys); i++) {
    const char *key = pipeline_result_text(child_of(keys, i));
    const char *value = text_at(values, key);
    printf("%-12s ", "metadata");
    print_plain(stdout, key, 0);
    fputs(": ", stdout);
    if (*print_start(value, VALUE_COLUMNS)) {
      fputs("\u2026", stdout);
      print_length(value);
    }
    putchar('\n');
  }
}

static void print_plan(const pipeline_value_t *plan, double nodes) {
  printf(
      "\nIts %.0f nodes fuse into %zu. Those that only reshape or compute shapes launch nothing.\n",
      nodes, pipeline_result_count(plan));
  for (size_t i = 0; i < pipeline_result_count(plan); i++) {
    const pipeline_value_t *node = child_of(plan, i);
    const pipeline_value_t *weights = pipeline_result_field(node, "weights");
    const pipeline_value_t *then = pipeline_result_field(node, "then");
    printf("%5zu  ", i + 1);
    print_plain(stdout, text_at(node, "name"), 24);
    printf(" %s", text_at(node, "op"));
    if (weights) printf(" %s", show_shape(weights).text);
    for (size_t k = 0; k < pipeline_result_count(then); k++) {
      printf(" + %s", pipeline_result_text(child_of(then, k)));
    }
    putchar('\n');
  }
}

static void print_report(const pipeline_value_t *report) {
  const pipeline_value_t *unsupported = pipeline_result_field(report, "unsupported");
  const double parameters = number_at(report, "parameters");
  printf("%-12s %.0f\n", "opset", number_at(report, "opset"));
  print_ports(pipeline_result_field(report, "inputs"), "input");
  print_ports(pipeline_result_field(report, "outputs"), "output");
  printf("%-12s %.0f: about %s in fp32, %s in fp16\n", "weights", parameters,
         show_bytes(4 * parameters).text, show_bytes(2 * parameters).text);
  print_metadata(pipeline_result_field(report, "metadata"),
                 pipeline_result_field(report, "metadata_values"));
  print_list(unsupported, "unsupported");
  if (!pipeline_result_count(unsupported)) {
    print_plan(pipeline_result_field(report, "plan"), number_at(report, "nodes"));
  }
}

int command_inspect(const options_t *options) {
  pipeline_result_t *report = NULL;
  pipeline_error_t error;
  if (pipeline_session_inspect(options->subject, &report, &error)) {
    return complain("%s", error.message);
  }
  int status = options->json ? print_json(report) : EXIT_SUCCESS;
  if (!options->json) print_report(pipeline_result_outputs(report));
  pipeline_result_release(report);
  return status;
}
