/* The struct behind pipeline_t. A loaded definition never changes, so a swap or a reload builds a
 * new version and makes it current. Each request uses one version throughout, and the old version
 * is destroyed once its last user has given it back. */
#ifndef TARN_PIPELINE_API_HANDLE_H
#define TARN_PIPELINE_API_HANDLE_H

#include "pipeline/api/counters.h"
#include "pipeline/api/queue.h"
#include "pipeline/api/request_trace.h"

struct pipeline {
  atomic_size_t references;
  lanes_t *lanes; /* The device's lanes, which are the same for every version. */
  queue_t *queue;
  bool allow_pdf;
  pthread_mutex_t replacing; /* Held for the whole of a swap or reload. */
  /* Guards `current` and the two counts of users. */
  pthread_mutex_t lock;
  /* Signalled when `previous_users` reaches 0. */
  pthread_cond_t drained;
  definition_t *current;
  size_t current_users;
  size_t previous_users;
  counters_t counters;
};

/* Borrows the current definition. A swap or a reload waits until version_give_back returns it. */
const definition_t *version_take(pipeline_t *pipeline);
void version_give_back(pipeline_t *pipeline, const definition_t *definition);

/* Runs one request on the calling thread. `handle` is a pipeline_t. */
request_answer_t handle_run;
/* Frees a pipeline, which may be half built. No request or queue thread may still be using it. */
void handle_destroy(pipeline_t *pipeline);

#endif
