/* The step that runs a model. Unlike other steps it has no fixed ports, since they are the model's,
 * and it takes a chunk's items at once, so that they can share batches. */
#ifndef TARN_PIPELINE_STEPS_MODEL_MODEL_H
#define TARN_PIPELINE_STEPS_MODEL_MODEL_H

#include "pipeline/steps/step.h"

extern const step_type_t model_step;

typedef struct model_step_settings {
  /* The most rows in a batch; 0 lets the step choose. */
  int batch;
  /* The most lanes that the step's runs are shared among. */
  int lanes;
  const tree_t *outputs;
  const tree_t *feedback; /* The loader reads it, along with `from`. */
  int32_t fixed_batch;    /* The rows that the model takes in each run; 0 if it takes any number. */
  /* Whether the numbers in some input decide shapes, so that each item needs its own plan. */
  bool reads_values;

  /* The scratch that the inputs' example shapes need; 0 if they have none. */
  size_t example_scratch_bytes;
  /* Whether the example has run within the budget and the quota, in this version or an earlier
   * one. */
  bool example_fits;
} model_step_settings_t;

pipeline_status_t model_step_run(const step_batch_t *batch, pipeline_error_t *error);
/* For a step that needs only the argmax along the last axis of the tensor `whole`. If a model makes
 * that tensor, this gives a slot that the model fills instead, which spares writing every class.
 * Otherwise it gives NULL. Only at load. */
slot_t *model_step_argmax(loader_t *loader, const slot_t *whole);
/* The result_index, in the model's plans, of one of the step's outputs. */
size_t model_step_result(const step_t *step, size_t output);
/* A plan key's `wanted`: the model's results that `demand` reads. */
result_set_t model_step_wanted(const step_t *step, const demand_t *demand);
/* The input that says how many rows an item has: the first that `make_tensor` did not make and
 * that is not fed back, if there is one. */
size_t model_step_leading_input(const step_t *step);
/* Whether an item whose leading input has this shape is run as rows of a batch. If not, the model
 * may do as it likes with the first axis. */
bool model_step_batches(const step_t *step, const model_step_settings_t *settings,
                        const shape_t *shape);
/* A plan key's `in_company`, for a group of `rows`. An item of a set has whatever neighbours the
 * request brings, and several rows are run in smaller batches if memory is short. */
static inline bool model_step_in_company(const step_t *step, int32_t rows) {
  return step->scope->parent || rows > 1;
}

#endif
