/* The request options: the outputs that one request wants, and the settings that it overrides. They
 * are laid over the definition, which other requests share and so cannot be changed. */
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
  overridden_t *steps; /* Indexed by a step's position; NULL if nothing is overridden. */
} request_options_t;

/* Chooses the `count` outputs that are named, or all if `count` is 0. Follow with
 * request_options_override for each override, and then request_options_settle. The caller calls
 * request_options_clear, even on failure. */
pipeline_status_t request_options_init(request_options_t *options, const definition_t *definition,
                                       const char *const *outputs, size_t count,
                                       pipeline_error_t *error);
pipeline_status_t request_options_override(request_options_t *options,
                                           const pipeline_override_t *override,
                                           pipeline_error_t *error);
/* Checks each step's overrides together, since some settings only make sense with others. */
pipeline_status_t request_options_settle(request_options_t *options, pipeline_error_t *error);
void request_options_clear(request_options_t *options);

/* A step's settings for this request: the overridden ones, or else the config's. */
const void *request_options_settings(const request_options_t *options, const step_t *step);

#endif
