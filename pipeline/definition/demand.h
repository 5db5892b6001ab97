/* Finds the steps, scopes and slots that some of a pipeline's outputs need, so that a request runs
 * nothing else. */
#ifndef TARN_PIPELINE_DEFINITION_DEMAND_H
#define TARN_PIPELINE_DEFINITION_DEMAND_H

#include "pipeline/definition/definition.h"

/* Fills `out`, in `arena`, for the `count` outputs that are named, or for all if `count` is 0. An
 * unknown name fails with PIPELINE_BAD_INPUT. */
pipeline_status_t demand_find(const definition_t *definition, const char *const *outputs,
                              size_t count, arena_t *arena, demand_t *out, pipeline_error_t *error);

#endif
