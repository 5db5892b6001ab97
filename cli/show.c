/* Output for people. */
#include <math.h>
#include <string.h>

#include "cli/cli.h"

short_text_t show_bytes(double bytes) {
  short_text_t shown;
  bool large = bytes >= 0x1p30;
  snprintf(shown.text, sizeof shown.text, "%.1f %s", bytes / (large ? 0x1p30 : 0x1p20),
           large ? "GiB" : "MiB");
  return shown;
}

short_text_t show_shape(const pipeline_value_t *shape) {
  short_text_t shown = {"?"};
  char *end = shown.text;
  for (size_t axis = 0; axis < pipeline_result_count(shape); axis++) {
    double size = pipeline_result_number(pipeline_result_item(shape, axis));
    if (axis) *end++ = 'x';
    end += isnan(size) ? sprintf(end, "?") : sprintf(end, "%.0f", size);
  }
  return shown;
}

const pipeline_value_t *child_of(const pipeline_value_t *value, size_t index) {
  const char *name = pipeline_result_field_name(value, index);
  return name ? pipeline_result_field(value, name) : pipeline_result_item(value, index);
}

const char *text_at(const pipeline_value_t *record, const char *name) {
  return pipeline_result_text(pipeline_result_field(record, name));
}

double number_at(const pipeline_value_t *record, const char *name) {
  return pipeline_result_number(pipeline_result_field(record, name));
}

void print_plain(FILE *file, const char *text, int width) {
  for (; *text; text++) {
    fputc((unsigned char)*text < ' ' || *text == 0x7f ? '?' : *text, file);
    width -= (*text & 0xc0) != 0x80;
  }
  fprintf(file, "%*s", width > 0 ? width : 0, "");
}

int print_json(const pipeline_result_t *result) {
  const char *json = pipeline_result_json(result);
  return json ? puts(json) < 0 : complain("out of host memory");
}

void print_accounts(pipeline_t *pipeline) {
  pipeline_result_t *report = NULL;
  if (pipeline_accounts(pipeline, &report, NULL) != PIPELINE_OK) return;
  const pipeline_value_t *accounts = pipeline_result_outputs(report);
  const pipeline_value_t *models = pipeline_result_field(accounts, "models");
  const pipeline_value_t *pool = pipeline_result_field(accounts, "pool");
  printf("%-20s %12s %12s %8s\n", "account", "weights", "peak", "runs");
  for (size_t i = 0; i < pipeline_result_count(models); i++) {
    const pipeline_value_t *model = child_of(models, i);
    print_plain(stdout, pipeline_result_field_name(models, i), 20);
    printf(" %12s %12s %8.0f\n", show_bytes(number_at(model, "weight_bytes")).text,
           show_bytes(number_at(model, "peak_bytes")).text, number_at(model, "runs"));
  }
  printf("%-20s %12s %12s\n", "(between steps)", "",
         show_bytes(number_at(pipeline_result_field(accounts, "pipeline"), "peak_bytes")).text);
  printf("The pool on %s holds %s, of which %s is idle. Its peak was %s, and its budget is %s.\n",
         text_at(accounts, "device"), show_bytes(number_at(pool, "held_bytes")).text,
         show_bytes(number_at(pool, "idle_bytes")).text,
         show_bytes(number_at(pool, "peak_held_bytes")).text,
         show_bytes(number_at(pool, "budget_bytes")).text);
  printf("In use outside the pool: %s.\n", show_bytes(number_at(pool, "outside_bytes")).text);
  pipeline_result_release(report);
}
