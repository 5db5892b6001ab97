#include "pipeline/api/counters.h"

#include "base/memory.h"

const uint64_t latency_bound_microseconds[] = {
    500,    1000,   2500,    5000,    10000,   25000,    50000,    100000,
    250000, 500000, 1000000, 2500000, 5000000, 10000000, 30000000, 60000000,
};

void counters_init(counters_t *counters) {
  pthread_mutex_init(&counters->counts_lock, NULL);
  pthread_mutex_init(&counters->models_lock, NULL);
}

void counters_clear(counters_t *counters) {
  memory_free(counters->lineages);
  pthread_mutex_destroy(&counters->models_lock);
  pthread_mutex_destroy(&counters->counts_lock);
}

/* ---- Requests -------------------------------------------------------------------------------- */

void counters_note_request(counters_t *counters, pipeline_status_t status, double seconds) {
  const uint64_t microseconds = (uint64_t)(seconds * 1e6);
  size_t bucket = 0;
  while (bucket < LATENCY_BOUND_COUNT && microseconds > latency_bound_microseconds[bucket]) {
    bucket++;
  }
  request_counts_t *counts = &counters->requests;
  pthread_mutex_lock(&counters->counts_lock);
  /* A user's step may return any number. */
  counts->by_status[(unsigned)status < STATUS_COUNT ? status : PIPELINE_UNSUPPORTED]++;
  if (status == PIPELINE_OK) {
    counts->by_latency[bucket]++;
    counts->microseconds += microseconds;
  }
  pthread_mutex_unlock(&counters->counts_lock);
  counters->in_flight--;
}

request_counts_t counters_requests(counters_t *counters) {
  pthread_mutex_lock(&counters->counts_lock);
  const request_counts_t counts = counters->requests;
  pthread_mutex_unlock(&counters->counts_lock);
  return counts;
}

/* ---- Models ---------------------------------------------------------------------------------- */

static uint64_t own_count(const model_t *model, model_count_t which) {
  const compiled_model_t *compiled = model->compiled;
  if (which >= COUNT_RUNS_BY_SIZE && which < COUNT_LOADS) {
    return model->runs_by_size[which - COUNT_RUNS_BY_SIZE];
  }
  const uint64_t counts[MODEL_COUNTS] = {
      [COUNT_ROWS] = model->rows,
      [COUNT_BATCHED_REQUESTS] = model->batched_requests,
      [COUNT_HITS] = model->hits,
      [COUNT_MISSES] = model->misses,
      [COUNT_RUNS] = model->runs,
      [COUNT_WAITED_MICROSECONDS] = model->waited_microseconds,
      [COUNT_LOADS] = compiled->loads,
      [COUNT_FILE_LOADS] = compiled->file_loads,
      [COUNT_EVICTIONS] = compiled->evictions,
      [COUNT_GRAPHS_BUILT] = compiled->plans.graphs_built,
  };
  return counts[which];
}

/* The retiring version's count, or 0 if it shares that count with its successor. */
static uint64_t retiring_count(const lineage_t *lineage, model_count_t which) {
  const model_t *retiring = lineage->retiring;
  if (!retiring || retiring == lineage->model) return 0;
  const bool shared = which >= COUNT_LOADS && retiring->compiled == lineage->model->compiled;
  return shared ? 0 : own_count(retiring, which);
}

uint64_t lineage_count(const lineage_t *lineage, model_count_t which) {
  return lineage->carried[which] + retiring_count(lineage, which) +
         own_count(lineage->model, which);
}

static lineage_t succeed(const counters_t *counters, const model_t *model) {
  lineage_t lineage = {0};
  for (size_t i = 0; i < counters->lineage_count; i++) {
    if (strcmp(counters->lineages[i].model->name, model->name) == 0) {
      lineage = counters->lineages[i];
    }
  }
  lineage.retiring = lineage.model;
  lineage.model = model;
  return lineage;
}

pipeline_status_t counters_follow(counters_t *counters, model_t *const *models, size_t count,
                                  pipeline_error_t *error) {
  lineage_t *lineages = memory_zeroed(count, sizeof *lineages);
  if (!lineages) return error_no_memory(error);
  pthread_mutex_lock(&counters->models_lock);
  for (size_t i = 0; i < count; i++) {
    lineages[i] = succeed(counters, models[i]);
  }
  memory_free(counters->lineages);
  counters->lineages = lineages;
  counters->lineage_count = count;
  pthread_mutex_unlock(&counters->models_lock);
  return PIPELINE_OK;
}

void counters_retire(counters_t *counters) {
  pthread_mutex_lock(&counters->models_lock);
  for (size_t i = 0; i < counters->lineage_count; i++) {
    lineage_t *lineage = &counters->lineages[i];
    for (model_count_t which = 0; which < MODEL_COUNTS; which++) {
      lineage->carried[which] += retiring_count(lineage, which);
    }
    lineage->retiring = NULL;
  }
  pthread_mutex_unlock(&counters->models_lock);
}
