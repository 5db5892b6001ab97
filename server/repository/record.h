/* What is counted of one version of a model. A record lasts through reloads, and any thread may use
 * it. */
#ifndef TARN_SERVER_REPOSITORY_RECORD_H
#define TARN_SERVER_REPOSITORY_RECORD_H

#include <stdatomic.h>

#include "server/common/basics.h"

enum {
  HISTORY_SAMPLES = 300, /* One a second. */
  RECENT_REQUESTS = 256,
};

/* A request's time is the sum of these, which are Triton's. */
typedef enum phase { PHASE_INPUT, PHASE_QUEUE, PHASE_INFER, PHASE_OUTPUT, PHASE_COUNT } phase_t;

typedef struct totals {
  uint64_t answered;
  uint64_t failed;
  uint64_t rows;
  double answered_seconds;
  double failed_seconds;
  double phase_seconds[PHASE_COUNT]; /* Of the requests that were answered. */
  uint64_t last_unix_milliseconds;
} totals_t;

typedef struct sample {
  uint64_t held_bytes;
  uint64_t answered;
} sample_t;

typedef struct record {
  atomic_size_t references;
  pthread_mutex_t lock; /* For the next two. */
  totals_t totals;
  float recent_seconds[RECENT_REQUESTS]; /* A ring, indexed by `answered`. */
  sample_t history[HISTORY_SAMPLES];     /* A ring, which calls/status.c keeps. */
} record_t;

/* NULL when out of memory. */
record_t *record_create(void);
record_t *record_retain(record_t *record);
void record_release(record_t *record);

void record_note(record_t *record, bool answered, uint64_t rows, const double seconds[PHASE_COUNT]);
totals_t record_totals(record_t *record);
/* The time within which `share` of the recent answers came, or 0 if there are none. */
double record_latency(record_t *record, double share);

#endif
