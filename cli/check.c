/* tarn check, and tarn schema */
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

static void print_needs(const options_t *options, const pipeline_value_t *facts) {
  const pipeline_value_t *models = pipeline_result_field(facts, "models");
  const pipeline_value_t *steps = pipeline_result_field(facts, "steps");
  print_plain(stdout, options->subject, 0);
  printf(" is valid: %zu steps and %zu models, on %s.\n\n", pipeline_result_count(steps),
         pipeline_result_count(models), text_at(facts, "device"));
  printf("%-20s %-9s %12s   %s\n", "model", "precision", "weights",
         "scratch, which grows with the input");
  for (size_t i = 0; i < pipeline_result_count(models); i++) {
    const char *name = pipeline_result_field_name(models, i);
    print_plain(stdout, name, 20);
    printf(" %-9s %12s", text_at(child_of(models, i), "precision"),
           show_bytes(number_at(child_of(models, i), "weight_bytes")).text);
    for (size_t k = 0; k < pipeline_result_count(steps); k++) {
      const pipeline_value_t *step = child_of(steps, k);
      const pipeline_value_t *example = pipeline_result_field(step, "example_shape");
      if (!example || strcmp(text_at(step, "model"), name) != 0) continue;
      printf("   %s for %s", show_bytes(number_at(step, "example_scratch_bytes")).text,
             show_shape(example).text);
    }
    putchar('\n');
  }
}

static void suggest_precisions(const pipeline_value_t *facts) {
  const pipeline_value_t *models = pipeline_result_field(facts, "models");
  bool has_wide = false;
  for (size_t i = 0; i < pipeline_result_count(models); i++) {
    has_wide |= strcmp(text_at(child_of(models, i), "precision"), "fp16") != 0;
  }
  if (!has_wide || strcmp(text_at(facts, "device"), "cpu") == 0) return;
  puts(
      "\nA lower precision is usually faster. To see by how much, and how far the outputs move,\n"
      "give this command an input too.");
}

int command_check(const options_t *options) {
  if (options->input_count) {
    return options->dot ? complain("--dot takes no input") : compare_precisions(options);
  }
  pipeline_result_t *description = NULL;
  pipeline_t *pipeline = open_pipeline(options, &description);
  if (!pipeline) return EXIT_CANNOT_START;
  int status = EXIT_SUCCESS;
  if (options->json) {
    status = print_json(description);
  } else if (options->dot) {
    print_dot(pipeline_result_outputs(description));
  } else {
    print_needs(options, pipeline_result_outputs(description));
    suggest_precisions(pipeline_result_outputs(description));
  }
  pipeline_result_release(description);
  pipeline_release(pipeline);
  return status;
}

int command_schema(const options_t *options) {
  (void)options;
  pipeline_result_t *schema = NULL;
  pipeline_error_t error;
  if (pipeline_config_schema(&schema, &error)) return complain("%s", error.message);
  const int status = print_json(schema);
  pipeline_result_release(schema);
  return status;
}
