/* What the load generator's files share. A measurement that cannot be set up is worthless, so each
 * helper here ends the process with a message instead of returning an error. */
#ifndef TARN_BENCH_LOAD_COMMON_H
#define TARN_BENCH_LOAD_COMMON_H

#include <jansson.h>
#include <pthread.h>
#include <tarn/pipeline.h>

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void require_ok(pipeline_status_t status, const pipeline_error_t *error);
/* Returns what was just allocated, unless that is NULL. */
void *allocated(void *memory);
/* Reads an order with json_unpack's `format`, and refuses keys that the format does not name. */
void unpack(json_t *order, const char *format, ...);
/* The index of `word` in `words`, which ends with NULL. `key` is for the message. */
int word_index(const char *key, const char *word, const char *const *words);
pthread_t start_thread(void *(*function)(void *), void *argument);

/* Seconds on the monotonic clock. */
double now(void);
/* Wakes within microseconds of `time`, by sleeping until just before it and then spinning. */
void sleep_until(double time);

#endif
