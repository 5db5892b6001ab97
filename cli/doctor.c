/* tarn doctor */
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

static void print_diagnosis(const pipeline_value_t *diagnosis) {
  const pipeline_value_t *checks = pipeline_result_field(diagnosis, "checks");
  printf("tarn %s\n\n", text_at(diagnosis, "version"));
  for (size_t i = 0; i < pipeline_result_count(checks); i++) {
    const pipeline_value_t *check = child_of(checks, i);
    printf("%-8s %-12s ", text_at(check, "state"), text_at(check, "name"));
    print_plain(stdout, text_at(check, "found"), 0);
    putchar('\n');
    if (text_at(check, "advice")) printf("%21s %s\n", "", text_at(check, "advice"));
  }
  if (number_at(diagnosis, "healthy") == 0) {
    puts("\nSomething here needs mending: see each line that starts with 'problem'.");
  } else {
    printf("\nTarn is ready, and will run on %s.\n", text_at(diagnosis, "device"));
  }
}

int command_doctor(const options_t *options) {
  if (options->models && setenv("TARN_MODELS", options->models, true) != 0) {
    return complain("out of host memory");
  }
  pipeline_result_t *report = NULL;
  pipeline_error_t error;
  if (pipeline_diagnose(&report, &error)) return complain("%s", error.message);
  const pipeline_value_t *diagnosis = pipeline_result_outputs(report);
  int status = options->json ? print_json(report) : EXIT_SUCCESS;
  if (!options->json) print_diagnosis(diagnosis);
  if (status == EXIT_SUCCESS && number_at(diagnosis, "healthy") == 0) status = EXIT_FAILURE;
  pipeline_result_release(report);
  return status;
}
