/* The stages of building a plan, which a whole model's and a segment's share. */
#ifndef TARN_ENGINE_PLAN_LOWERING_H
#define TARN_ENGINE_PLAN_LOWERING_H

#include "engine/plan/plan.h"

typedef struct lowering {
  builder_t builder;
  plan_t *plan;
  tensor_t *computed; /* By value's index. It has no buffer for a value that is not yet made. */
  /* If set, it is called for each value that is read before it is made, and must give its tensor.
   */
  tensor_t (*read)(struct lowering *lowering, const value_t *value);
} lowering_t;

/* Zeroes `*plan`, and returns false when out of memory. Follow with builder_clear. */
bool lowering_begin(lowering_t *lowering, const program_t *program, launcher_t *launcher,
                    plan_t *plan, pipeline_error_t *error);
/* Lowers nodes from `position` on, following the markers, and sets the plan's `stop`. */
void lower_nodes(lowering_t *lowering, size_t position);
/* Gives the plan the results that its key wants of the model's outputs. */
void lower_outputs(lowering_t *lowering);
/* Drops the launches that no result needs, and lays out the scratch. */
void lowering_finish(lowering_t *lowering);

#endif
