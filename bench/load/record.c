#include "bench/load/record.h"

#include <stdlib.h>

struct record {
  window_t window;
  size_t input_count;
  pthread_mutex_t lock; /* Guards the rest. */
  double *latencies;
  size_t count, capacity;
  size_t answered; /* Within the window. */
  size_t failures;
  pipeline_error_t first_failure;
  pipeline_result_t **answers;
};

record_t *record_create(window_t window, size_t input_count) {
  record_t *record = allocated(malloc(sizeof *record));
  *record = (record_t){window, input_count, PTHREAD_MUTEX_INITIALIZER, .capacity = 1 << 16};
  record->latencies = allocated(malloc(record->capacity * sizeof(double)));
  record->answers = allocated(calloc(input_count, sizeof(pipeline_result_t *)));
  return record;
}

static void add_latency(record_t *record, double seconds) {
  if (record->count == record->capacity) {
    record->capacity *= 2;
    record->latencies = allocated(realloc(record->latencies, record->capacity * sizeof(double)));
  }
  record->latencies[record->count++] = seconds;
}

void record_add(record_t *record, double due, size_t input, pipeline_result_t *result,
                const pipeline_error_t *error) {
  const double ended = now();
  pthread_mutex_lock(&record->lock);
  if (error && !record->failures++) record->first_failure = *error;
  if (result && ended >= record->window.start && ended < record->window.end) record->answered++;
  if (result && due >= record->window.start) {
    add_latency(record, ended - due);
    if (!record->answers[input]) {
      record->answers[input] = result;
      result = NULL;
    }
  }
  pthread_mutex_unlock(&record->lock);
  pipeline_result_release(result);
}

static int compare_doubles(const void *left, const void *right) {
  const double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

/* The least of the sorted latencies that this many thousandths of them do not exceed. */
static json_t *milliseconds_at(const record_t *record, size_t thousandths) {
  if (!record->count) return json_null();
  return json_real(record->latencies[(record->count * thousandths + 999) / 1000 - 1] * 1e3);
}

json_t *record_finish(record_t *record) {
  json_t *answers = json_array();
  for (size_t i = 0; i < record->input_count; i++) {
    pipeline_result_t *answer = record->answers[i];
    const char *text = answer ? pipeline_result_json(answer) : "null";
    json_array_append_new(answers, allocated(json_loads(text, JSON_DECODE_ANY, NULL)));
    pipeline_result_release(answer);
  }
  qsort(record->latencies, record->count, sizeof(double), compare_doubles);
  json_t *figures = json_pack(
      "{sI sf sI ss so so so so so}", "requests", (json_int_t)record->count, "per_second",
      (double)record->answered / (record->window.end - record->window.start), "failures",
      (json_int_t)record->failures, "first_failure", record->first_failure.message, "p50_ms",
      milliseconds_at(record, 500), "p99_ms", milliseconds_at(record, 990), "p999_ms",
      milliseconds_at(record, 999), "worst_ms", milliseconds_at(record, 1000), "answers", answers);
  pthread_mutex_destroy(&record->lock);
  free(record->latencies);
  free(record->answers);
  free(record);
  return allocated(figures);
}
