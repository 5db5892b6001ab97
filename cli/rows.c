/* The output of `tarn run` for one task: a line of JSON, or its text. */
#include <stdlib.h>

#include "cli/cli.h"

static void print_json_string(const char *text) {
  json_t *string = json_of_bytes(text);
  char *json = json_text_of(string, JSON_ENCODE_ANY);
  print_json_text(json ? json : "null");
  free(json);
  json_decref(string);
}

short_text_t show_place(const task_t *task) {
  short_text_t shown = show_page(task->shown_page);
  if (task->frame) {
    snprintf(shown.text, sizeof shown.text, " (frame %zu, at %.3f s)", task->frame->number,
             task->frame->seconds);
  }
  return shown;
}

void print_row(const task_t *task, const char *outputs, const char *failure) {
  fputs("{\"input\": ", stdout);
  print_json_string(task->operand);
  if (task->shown_page) printf(", \"input_page\": %zu", task->shown_page);
  if (task->frame) {
    printf(", \"input_frame\": %zu, \"input_time\": %.6f", task->frame->number,
           task->frame->seconds);
  }
  if (outputs) {
    if (outputs[1] != '}') fputs(", ", stdout);
    print_json_line(outputs + 1);
    return;
  }
  fputs(", \"error\": ", stdout);
  print_json_string(failure);
  puts("}");
}

/* Line breaks and tabs lay the text out. Other control characters are shown as escapes. */
static void print_lines(const char *text) {
  while (*text) {
    if (*text == '\n' || *text == '\t') {
      putchar(*text++);
    } else {
      fputs(next_character(&text).text, stdout);
    }
  }
  putchar('\n');
}

/* With `has_whole`, a record that has a `text` is a part of what is printed already. */
static void print_value(const pipeline_value_t *value, bool has_whole) {
  const char *text = pipeline_result_text(value);
  if (text) print_lines(text);
  for (size_t i = 0; i < pipeline_result_count(value); i++) {
    const pipeline_value_t *child = child_of(value, i);
    if (!has_whole || !text_at(child, "text")) print_value(child, has_whole);
  }
}

void print_texts(const task_t *task, const pipeline_value_t *outputs) {
  fputs("== ", stdout);
  print_plain(stdout, task->operand, 0);
  puts(show_place(task).text);
  print_value(outputs, text_at(outputs, "text") != NULL);
  putchar('\n');
}
