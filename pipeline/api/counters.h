/* What a pipeline counts over its whole life, through swaps and reloads, for its metrics. */
#ifndef TARN_PIPELINE_API_COUNTERS_H
#define TARN_PIPELINE_API_COUNTERS_H

#include "pipeline/definition/definition.h"

enum { STATUS_COUNT = PIPELINE_CANCELLED + 1, LATENCY_BOUND_COUNT = 16 };

extern const uint64_t latency_bound_microseconds[LATENCY_BOUND_COUNT];

typedef struct request_counts {
  uint64_t by_status[STATUS_COUNT];
  /* These are of successes. A bucket has those over the bound before it. */
  uint64_t by_latency[LATENCY_BOUND_COUNT + 1];
  uint64_t microseconds;
} request_counts_t;

typedef enum model_count {
  /* A model's own... */
  COUNT_RUNS,
  COUNT_WAITED_MICROSECONDS,
  /* ...and those of its compiled model, which the next version may share. */
  COUNT_LOADS,
  COUNT_FILE_LOADS,
  COUNT_EVICTIONS,
  COUNT_GRAPHS_BUILT,
  MODEL_COUNTS,
} model_count_t;

/* All the versions of the model of one name. */
typedef struct lineage {
  const model_t *model;
  const model_t *retiring;        /* The version before, while it still serves. */
  uint64_t carried[MODEL_COUNTS]; /* From those that are gone. */
} lineage_t;

typedef struct counters {
  char name[256]; /* Of the first config's file, as one line of UTF-8. */
  atomic_size_t in_flight;
  atomic_uint_least64_t changes;
  atomic_uint_least64_t failed_changes;

  pthread_mutex_t counts_lock;
  request_counts_t requests;

  pthread_mutex_t models_lock;
  runtime_t *runtime;
  lineage_t *lineages;
  size_t lineage_count;
} counters_t;

/* For zeroed counters. */
void counters_init(counters_t *counters);
void counters_clear(counters_t *counters);

/* Counts this definition's models from now on, each on top of the last one of its name. It borrows
 * the definition, and the one before until counters_retire. On failure nothing has changed. */
pipeline_status_t counters_follow(counters_t *counters, const definition_t *definition,
                                  pipeline_error_t *error);
/* The definition before has answered its last request. */
void counters_retire(counters_t *counters);

/* Ends one that was in flight. */
void counters_note_request(counters_t *counters, pipeline_status_t status, double seconds);
request_counts_t counters_requests(counters_t *counters);
/* The caller holds `models_lock`. */
uint64_t lineage_count(const lineage_t *lineage, model_count_t which);

#endif
