/* What a pipeline counts over its whole life, for its metrics. The counters belong to the handle
 * and not to a definition, so that no total falls back to zero at a swap or a reload. */
#ifndef TARN_PIPELINE_API_COUNTERS_H
#define TARN_PIPELINE_API_COUNTERS_H

#include "pipeline/definition/definition.h"

enum { STATUS_COUNT = PIPELINE_CANCELLED + 1, LATENCY_BOUND_COUNT = 16 };

/* The inclusive upper bound of each bucket of the latency histogram, in rising order. */
extern const uint64_t latency_bound_microseconds[LATENCY_BOUND_COUNT];

typedef struct request_counts {
  uint64_t by_status[STATUS_COUNT];
  /* Successful requests by latency. The buckets are not cumulative, and the last has no bound. */
  uint64_t by_latency[LATENCY_BOUND_COUNT + 1];
  /* The total latency of the successful requests. */
  uint64_t microseconds;
} request_counts_t;

typedef enum model_count {
  /* Counts that a model keeps itself. */
  COUNT_RUNS,
  COUNT_WAITED_MICROSECONDS,
  COUNT_ROWS,
  COUNT_BATCHED_REQUESTS,
  COUNT_HITS,
  COUNT_MISSES,
  COUNT_RUNS_BY_SIZE, /* The first of BATCH_BUCKETS. */
  /* Counts that its compiled model keeps, which the model's next version may share. */
  COUNT_LOADS = COUNT_RUNS_BY_SIZE + BATCH_BUCKETS,
  COUNT_FILE_LOADS,
  COUNT_EVICTIONS,
  COUNT_GRAPHS_BUILT,
  MODEL_COUNTS,
} model_count_t;

/* All the versions of the model of one name. */
typedef struct lineage {
  const model_t *model;
  const model_t *retiring;        /* The previous version while it still serves, or NULL. */
  uint64_t carried[MODEL_COUNTS]; /* The totals of the versions that are gone. */
} lineage_t;

typedef struct counters {
  char name[256]; /* The pipeline's or the session's, as one line of UTF-8. */
  atomic_size_t in_flight;
  /* Swaps and reloads that succeeded. */
  atomic_uint_least64_t changes;
  atomic_uint_least64_t failed_changes;

  /* Guards `requests`. */
  pthread_mutex_t counts_lock;
  request_counts_t requests;

  /* Guards `lineages` and `lineage_count`. */
  pthread_mutex_t models_lock;
  runtime_t *runtime;
  lineage_t *lineages;
  size_t lineage_count;
} counters_t;

/* Initialises the locks. `counters` must be zeroed already. */
void counters_init(counters_t *counters);
void counters_clear(counters_t *counters);

/* Counts these models from now on, each on top of the last model of its name. Borrows
 * them, and keeps borrowing the previous ones until counters_retire. On failure nothing
 * has changed. */
pipeline_status_t counters_follow(counters_t *counters, model_t *const *models, size_t count,
                                  pipeline_error_t *error);
/* Carries over the final counts of the previous definition's models. Call it after that definition
 * has answered its last request, and before it is destroyed. */
void counters_retire(counters_t *counters);

/* Counts a request that ended `seconds` after it arrived, and takes it from `in_flight`. */
void counters_note_request(counters_t *counters, pipeline_status_t status, double seconds);
request_counts_t counters_requests(counters_t *counters);
/* One count, summed over every version of the model. The caller holds `models_lock`. */
uint64_t lineage_count(const lineage_t *lineage, model_count_t which);

#endif
