/* tarn bench. Files are read beforehand, and decoded too unless --encoded. Two untimed passes come
 * first: one in which each shape is new, which is reported apart, and one that builds graphs. */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cli/cli.h"

typedef struct input {
  const char *operand;
  size_t shown_page; /* 0 unless the operand has several. */
  page_t page;
} input_t;

typedef struct bench {
  const options_t *options;
  pipeline_t *pipeline;
  operands_t operands;
  feed_t *feeds;   /* By operand. */
  input_t *inputs; /* One for each chosen page of each operand. */
  size_t input_count;
  size_t count;
  atomic_size_t next;
  atomic_bool failed;
  double *milliseconds; /* By request. */
  double *sorted;       /* Room to sort a copy of `milliseconds`. */
  json_t *first_ms;     /* By input. */
  pthread_mutex_t lock;
  json_t *steps; /* Mean milliseconds, by name. */
} bench_t;

static void add_step_times(bench_t *bench, const pipeline_result_t *result) {
  const pipeline_value_t *times =
      pipeline_result_field(pipeline_result_details(result), "milliseconds");
  pthread_mutex_lock(&bench->lock);
  for (size_t i = 0; i < pipeline_result_count(times); i++) {
    const char *name = pipeline_result_field_name(times, i);
    double mean = json_real_value(json_object_get(bench->steps, name)) +
                  number_at(times, name) / (double)bench->count;
    json_object_set_new(bench->steps, name, json_real(mean));
  }
  pthread_mutex_unlock(&bench->lock);
}

static void *job(void *context) {
  bench_t *bench = context;
  for (size_t index;
       !bench->failed && !is_interrupted() && (index = bench->next++) < bench->count;) {
    const input_t *input = &bench->inputs[index % bench->input_count];
    pipeline_result_t *result = NULL;
    pipeline_error_t error;
    const double start = now_milliseconds();
    if (run_page(bench->options, bench->pipeline, &input->page, &result, &error) != PIPELINE_OK) {
      bench->failed =
          complain("%s%s: %s", input->operand, show_page(input->shown_page).text, error.message);
    }
    bench->milliseconds[index] = now_milliseconds() - start;
    add_step_times(bench, result);
    progress_advance(!result);
    pipeline_result_release(result);
  }
  return NULL;
}

static int ascending(const void *left, const void *right) {
  return (*(const double *)left > *(const double *)right) -
         (*(const double *)left < *(const double *)right);
}

/* Returns requests a second. */
static double time_passes(bench_t *bench, int passes) {
  bench->count = bench->input_count * passes;
  bench->next = 0;
  json_object_clear(bench->steps);
  const double start = now_milliseconds();
  run_jobs(bench->options->jobs, job, bench);
  return (double)bench->count * 1e3 / (now_milliseconds() - start);
}

/* A percentile of the times of the latest passes, over every `stride`th request from `first`. */
static double percentile_among(const bench_t *bench, size_t first, size_t stride, double share) {
  size_t count = 0;
  for (size_t i = first; i < bench->count; i += stride) {
    bench->sorted[count++] = bench->milliseconds[i];
  }
  if (!count) return 0;
  qsort(bench->sorted, count, sizeof(double), ascending);
  return bench->sorted[(size_t)ceil(share * (double)count) - 1];
}

static double percentile(const bench_t *bench, double share) {
  return percentile_among(bench, 0, 1, share);
}

static json_t *median_by_input(const bench_t *bench) {
  const size_t inputs = bench->input_count;
  json_t *medians = json_array();
  for (size_t i = 0; i < inputs; i++) {
    json_array_append_new(medians, json_real(percentile_among(bench, i, inputs, 0.5)));
  }
  return medians;
}

static void print_table(const bench_t *bench, double first_pass, double rate) {
  printf("%zu requests, %d at a time: %.1f a second\n", bench->count, bench->options->jobs, rate);
  printf("milliseconds: p50 %.2f, p90 %.2f, p99 %.2f, most %.2f; p50 of the first pass %.2f\n\n",
         percentile(bench, 0.5), percentile(bench, 0.9), percentile(bench, 0.99),
         percentile(bench, 1), first_pass);
  printf("%-20s %12s\n", "step", "mean ms");
  for (void *step = json_object_iter(bench->steps); step;
       step = json_object_iter_next(bench->steps, step)) {
    print_plain(stdout, json_object_iter_key(step), 20);
    printf(" %12.3f\n", json_real_value(json_object_iter_value(step)));
  }
  putchar('\n');
  print_accounts(bench->pipeline);
}

static int print_figures(const bench_t *bench, double first_pass, double rate) {
  pipeline_pool_stats_t pool = {.size = sizeof pool};
  pipeline_pool_stats(bench->options->device, &pool, NULL);
  json_t *figures =
      json_pack("{sIsfsfsfsfsfsOsIsOso}", "requests", (json_int_t)bench->count, "per_second", rate,
                "p50_ms", percentile(bench, 0.5), "p90_ms", percentile(bench, 0.9), "p99_ms",
                percentile(bench, 0.99), "first_pass_p50_ms", first_pass, "step_ms", bench->steps,
                "peak_held_bytes", (json_int_t)pool.peak_held_bytes, "first_ms_by_input",
                bench->first_ms, "p50_ms_by_input", median_by_input(bench));
  char *json = json_text_of(figures, JSON_REAL_PRECISION(6));
  const int status = print_json_line(json);
  free(json);
  json_decref(figures);
  return status;
}

/* False when out of memory. */
static bool read_operand(bench_t *bench, const pipeline_value_t *declared, size_t index) {
  const options_t *options = bench->options;
  const char *operand = bench->operands.at[index];
  feed_t *feed = &bench->feeds[index];
  pipeline_error_t error;
  if (feed_open(feed, options, declared, operand, &error)) {
    bench->failed = complain("%s: %s", operand, error.message);
    return true;
  }
  input_t *grown =
      reallocarray(bench->inputs, bench->input_count + feed->chosen_count, sizeof *grown);
  if (!grown) return false;
  bench->inputs = grown;
  for (size_t page = 0; (page = next_page(options->pages, page, feed->page_count));) {
    input_t *input = &bench->inputs[bench->input_count++];
    *input = (input_t){operand, feed->page_count > 1 ? page : 0};
    if (feed_read(feed, options, page, true, &input->page, &error)) {
      bench->failed =
          complain("%s%s: %s", operand, show_page(input->shown_page).text, error.message);
    }
  }
  feed_close(feed);
  return true;
}

static bool prepare(bench_t *bench, const pipeline_value_t *declared) {
  if (!operands_expand(&bench->operands, bench->options, declared)) return false;
  bench->feeds = calloc(bench->operands.count, sizeof(feed_t));
  if (!bench->feeds) return false;
  for (size_t i = 0; i < bench->operands.count; i++) {
    if (!read_operand(bench, declared, i)) return false;
  }
  const size_t requests = bench->input_count * bench->options->rounds;
  bench->milliseconds = calloc(requests + 1, sizeof(double));
  bench->sorted = calloc(requests + 1, sizeof(double));
  bench->steps = json_object();
  return bench->milliseconds && bench->sorted && bench->steps;
}

static int measure(bench_t *bench, const pipeline_value_t *declared) {
  const options_t *options = bench->options;
  if (!reports_prepare(options)) return EXIT_CANNOT_START;
  if (!prepare(bench, declared)) return complain("out of host memory");
  progress_begin(bench->input_count * (2 + options->rounds));
  time_passes(bench, 1);
  const double first_pass = percentile(bench, 0.5);
  bench->first_ms = median_by_input(bench);
  time_passes(bench, 1);
  const double rate = time_passes(bench, options->rounds);
  progress_end();
  if (!reports_write(options, bench->pipeline)) return EXIT_CANNOT_START;
  if (bench->failed || is_interrupted()) return EXIT_INPUT_FAILED;
  if (options->json) return print_figures(bench, first_pass, rate);
  print_table(bench, first_pass, rate);
  return EXIT_SUCCESS;
}

int command_bench(const options_t *options) {
  pipeline_result_t *description = NULL;
  bench_t bench = {options, open_pipeline(options, &description),
                   .lock = PTHREAD_MUTEX_INITIALIZER};
  if (!bench.pipeline) return EXIT_CANNOT_START;
  const int status = measure(&bench, declared_inputs(description));
  for (size_t i = 0; i < bench.input_count; i++) page_clear(&bench.inputs[i].page);
  free(bench.inputs);
  for (size_t i = 0; bench.feeds && i < bench.operands.count; i++) feed_clear(&bench.feeds[i]);
  operands_clear(&bench.operands);
  free(bench.feeds);
  free(bench.milliseconds);
  free(bench.sorted);
  json_decref(bench.first_ms);
  json_decref(bench.steps);
  pipeline_result_release(description);
  pipeline_release(bench.pipeline);
  return status;
}
