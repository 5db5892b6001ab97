/* The structs behind pipeline_t and pipeline_session_t. A loaded definition never changes, so a
 * swap or a reload builds a new version and makes it current. Each request uses one version
 * throughout, and the old version is destroyed once its last user has given it back. */
#ifndef TARN_PIPELINE_API_HANDLE_H
#define TARN_PIPELINE_API_HANDLE_H

#include "pipeline/api/service.h"

struct pipeline {
  service_t service;
  service_options_t options; /* What the program chose, which stands over any version's config. */
  bool allow_pdf;
  struct decoders *decoders;
  pthread_mutex_t replacing; /* Held for the whole of a swap or reload. */
  /* Guards `current` and the two counts of users. */
  pthread_mutex_t lock;
  /* Signalled when `previous_users` reaches 0. */
  pthread_cond_t drained;
  definition_t *current;
  size_t current_users;
  size_t previous_users;
};

/* Borrows the current definition. A swap or a reload waits until version_give_back returns it. */
const definition_t *version_take(pipeline_t *pipeline);
void version_give_back(pipeline_t *pipeline, const definition_t *definition);

service_answer_t answer_with_pipeline;

struct pipeline_session {
  service_t service;
  runtime_t *runtime;
  model_t *model;
  pool_account_t *account; /* For inputs and results on the device. */
};

service_answer_t answer_with_session;

#endif
