/* What became of a stream's requests, and the figures that follow from it.
 *
 * Only a window of time counts; what comes before it is the warm-up. The rate is of the answers
 * that came within the window. The latencies are of the requests that were due within it, however
 * late they ended, so that a request that starves is not lost from the figures. */
#ifndef TARN_BENCH_LOAD_RECORD_H
#define TARN_BENCH_LOAD_RECORD_H

#include "bench/load/common.h"

typedef struct window {
  double start, end;
} window_t;

typedef struct record record_t;

record_t *record_create(window_t window, size_t input_count);
/* Notes that a request has just ended, and takes its result. Either `result` or `error` is NULL.
 * Any thread may call it. */
void record_add(record_t *record, double due, size_t input, pipeline_result_t *result,
                const pipeline_error_t *error);
/* Frees the record, and gives its figures. `failures` includes those of the warm-up. `answers` has,
 * for each input, the first answer that counted, or null. With no latencies, theirs are null. */
json_t *record_finish(record_t *record);

#endif
