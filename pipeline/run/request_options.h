/* What one request chooses: the outputs that it wants, and settings of its own. */
#ifndef TARN_PIPELINE_RUN_REQUEST_OPTIONS_H
#define TARN_PIPELINE_RUN_REQUEST_OPTIONS_H

#include "pipeline/definition/definition.h"
#include "pipeline/definition/tree.h"

typedef struct overridden {
  const tree_t *tree; /* NULL unless the request changes the step. */
  void *settings;
} overridden_t;

typedef struct request_options {
  const definition_t *definition;
  arena_t arena;
  demand_t demand;
  overridden_t *steps; /* By position; NULL if nothing is overridden. */
} request_options_t;

/* Initialise, override, settle, and then clear, whatever the status. */
pipeline_status_t request_options_init(request_options_t *options, const definition_t *definition,
                                       const char *const *outputs, size_t count,
                                       pipeline_error_t *error);
pipeline_status_t request_options_override(request_options_t *options,
                                           const pipeline_override_t *override,
                                           pipeline_error_t *error);
/* Checks each step's overrides together, since some settings only make sense with others. */
pipeline_status_t request_options_settle(request_options_t *options, pipeline_error_t *error);
void request_options_clear(request_options_t *options);

const void *request_options_settings(const request_options_t *options, const step_t *step);

#endif
