/* A pipeline_t is its current version. Each request uses one version throughout. */
#ifndef TARN_PIPELINE_API_HANDLE_H
#define TARN_PIPELINE_API_HANDLE_H

#include "pipeline/definition.h"

struct pipeline {
  atomic_size_t references;
  pthread_mutex_t replacing; /* Held for the whole of a swap or reload. */
  pthread_mutex_t lock;
  pthread_cond_t drained;
  definition_t *current;
  size_t current_users;
  size_t previous_users;
};

const definition_t *version_take(pipeline_t *pipeline);
void version_give_back(pipeline_t *pipeline, const definition_t *definition);

#endif
