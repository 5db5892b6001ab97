/* tarn check CONFIG INPUT: what each precision gains, and what it changes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

/* The others are compared with the first. */
static const char *const precisions[] = {"fp32", "tf32", "fp16"};
enum { PRECISION_COUNT = sizeof precisions / sizeof *precisions };

typedef struct trial {
  pipeline_result_t *description, *result;
  double milliseconds;
} trial_t;

/* Keeps the least time, since the first runs build plans and graphs, and the last result. */
static pipeline_status_t time_page(const options_t *options, pipeline_t *pipeline,
                                   const page_t *page, trial_t *trial, pipeline_error_t *error) {
  enum { FEWEST_RUNS = 4, ENOUGH_MILLISECONDS = 200 };
  const double end = now_milliseconds() + ENOUGH_MILLISECONDS;
  pipeline_status_t status = PIPELINE_OK;
  trial->milliseconds = INFINITY;
  for (int run = 0; !status && (run < FEWEST_RUNS || now_milliseconds() < end); run++) {
    pipeline_result_release(trial->result);
    const double start = now_milliseconds();
    status = run_page(options, pipeline, page, &trial->result, error);
    trial->milliseconds = fmin(trial->milliseconds, now_milliseconds() - start);
  }
  return status;
}

/* One precision is loaded at a time, so that this fits wherever the config does in fp32. The input
 * is read once, since it may be a pipe. */
static int run_trials(options_t options, trial_t *trials, feed_t *feed, page_t *page) {
  const char *operand = options.inputs[0];
  for (trial_t *trial = trials; trial < trials + PRECISION_COUNT; trial++) {
    options.precision = precisions[trial - trials];
    pipeline_t *pipeline = open_pipeline(&options, &trial->description);
    if (!pipeline) return EXIT_CANNOT_START;
    options.device = text_at(pipeline_result_outputs(trial->description), "device");
    pipeline_error_t error;
    const bool has_page =
        trial > trials ||
        !(feed_open(feed, &options, declared_inputs(trial->description), operand, &error) ||
          feed_read(feed, &options, 1, true, page, &error));
    const bool ran = has_page && !time_page(&options, pipeline, page, trial, &error);
    pipeline_release(pipeline);
    if (ran) continue;
    complain("%s: %s", operand, error.message);
    return EXIT_INPUT_FAILED;
  }
  return EXIT_SUCCESS;
}

static double weight_bytes(const trial_t *trial) {
  const pipeline_value_t *models =
      pipeline_result_field(pipeline_result_outputs(trial->description), "models");
  double bytes = 0;
  for (size_t i = 0; i < pipeline_result_count(models); i++) {
    bytes += number_at(child_of(models, i), "weight_bytes");
  }
  return bytes;
}

/* NULL when out of memory. */
static json_t *report_of(const trial_t *trials) {
  json_t *report = json_object();
  for (size_t i = 0; i < PRECISION_COUNT; i++) {
    json_t *row = json_pack("{sfsIso}", "milliseconds", trials[i].milliseconds, "weight_bytes",
                            (json_int_t)weight_bytes(&trials[i]), "changes",
                            changes_between(pipeline_result_outputs(trials->result),
                                            pipeline_result_outputs(trials[i].result)));
    if (json_object_set_new(report, precisions[i], row) == 0) continue;
    json_decref(report);
    return NULL;
  }
  return report;
}

static json_t *changes_in(const json_t *report, size_t precision) {
  return json_object_get(json_object_get(report, precisions[precision]), "changes");
}

static void print_change(const json_t *report, const char *path) {
  print_plain(stdout, path, 24);
  for (size_t i = 1; i < PRECISION_COUNT; i++) {
    printf(" %14s", show_change(json_object_get(changes_in(report, i), path)).text);
  }
  putchar('\n');
}

static void print_tables(const trial_t *trials, const json_t *report) {
  printf("%-9s %12s %8s %12s\n", "precision", "milliseconds", "speed", "weights");
  for (size_t i = 0; i < PRECISION_COUNT; i++) {
    printf("%-9s %12.3f %7.2fx %12s\n", precisions[i], trials[i].milliseconds,
           trials->milliseconds / trials[i].milliseconds,
           show_bytes(weight_bytes(&trials[i])).text);
  }
  printf("\n%-24s", "change from fp32");
  for (size_t i = 1; i < PRECISION_COUNT; i++) printf(" %14s", precisions[i]);
  putchar('\n');
  json_t *paths = json_object();
  for (size_t i = 0; i < PRECISION_COUNT; i++) json_object_update(paths, changes_in(report, i));
  for (void *at = json_object_iter(paths); at; at = json_object_iter_next(paths, at)) {
    print_change(report, json_object_iter_key(at));
  }
  json_decref(paths);
  puts("\nNumbers give their relative distance, and texts how many changed.");
  if (strcmp(text_at(pipeline_result_outputs(trials->description), "device"), "cpu") == 0) {
    puts("The CPU computes in fp32 whatever the precision, so only a GPU gains from a lower one.");
  }
}

static int print_report(const options_t *options, const trial_t *trials) {
  json_t *report = report_of(trials);
  char *json = json_text_of(report, JSON_REAL_PRECISION(6));
  int status = EXIT_SUCCESS;
  if (options->json || !json) {
    status = print_json_line(json);
  } else {
    print_tables(trials, report);
  }
  free(json);
  json_decref(report);
  return status;
}

int compare_precisions(const options_t *options) {
  trial_t trials[PRECISION_COUNT] = {0};
  feed_t feed = {0};
  page_t page = {0};
  int status = run_trials(*options, trials, &feed, &page);
  if (status == EXIT_SUCCESS) status = print_report(options, trials);
  page_clear(&page);
  feed_clear(&feed);
  for (size_t i = 0; i < PRECISION_COUNT; i++) {
    pipeline_result_release(trials[i].result);
    pipeline_result_release(trials[i].description);
  }
  return status;
}
