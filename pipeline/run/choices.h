/* What one request chooses: the outputs that it wants, and settings of its own. */
#ifndef TARN_PIPELINE_RUN_CHOICES_H
#define TARN_PIPELINE_RUN_CHOICES_H

#include "pipeline/definition/definition.h"
#include "pipeline/definition/tree.h"

typedef struct overridden {
  const tree_t *tree; /* NULL unless the request changes the step. */
  void *settings;
} overridden_t;

typedef struct choices {
  const definition_t *definition;
  arena_t arena;
  demand_t demand;
  overridden_t *steps; /* By position; NULL if nothing is overridden. */
} choices_t;

/* Initialise, override, settle, and then clear, whatever the status. */
pipeline_status_t choices_init(choices_t *choices, const definition_t *definition,
                               const char *const *outputs, size_t count, pipeline_error_t *error);
pipeline_status_t choices_override(choices_t *choices, const pipeline_override_t *override,
                                   pipeline_error_t *error);
/* Checks each step's overrides together, since some settings only make sense with others. */
pipeline_status_t choices_settle(choices_t *choices, pipeline_error_t *error);
void choices_clear(choices_t *choices);

const void *choices_settings(const choices_t *choices, const step_t *step);

#endif
