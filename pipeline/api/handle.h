/* A pipeline_t is its current version. Each request uses one version throughout. */
#ifndef TARN_PIPELINE_API_HANDLE_H
#define TARN_PIPELINE_API_HANDLE_H

#include "pipeline/api/counters.h"
#include "pipeline/api/queue.h"
#include "pipeline/api/request_trace.h"

struct pipeline {
  atomic_size_t references;
  lanes_t *lanes; /* Of its device, which is the same for every version. */
  queue_t *queue;
  bool allow_pdf;
  pthread_mutex_t replacing; /* Held for the whole of a swap or reload. */
  pthread_mutex_t lock;
  pthread_cond_t drained;
  definition_t *current;
  size_t current_users;
  size_t previous_users;
  counters_t counters;
};

const definition_t *version_take(pipeline_t *pipeline);
void version_give_back(pipeline_t *pipeline, const definition_t *definition);

/* Its `handle` is a pipeline_t. */
request_answer_t handle_run;
/* Nothing may be using it. It may be half built. */
void handle_destroy(pipeline_t *pipeline);

#endif
