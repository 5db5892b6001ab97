/* The step that makes a model's further inputs, from constants and the sizes of an image. Its
 * tensors are float32, but a model may read them as any type, so the model step must know them. */
#ifndef TARN_PIPELINE_STEPS_MAKE_TENSOR_H
#define TARN_PIPELINE_STEPS_MAKE_TENSOR_H

#include "pipeline/steps/step.h"

extern const step_type_t make_tensor_step;

/* Whether the slot is the output of a `make_tensor` step. */
static inline bool slot_is_made_tensor(const slot_t *slot) {
  return slot->producer && slot->producer->type == &make_tensor_step;
}

/* Fails if `dtype`, as which a model reads the `make_tensor` step, is not a float type and would
 * not hold one of the step's values exactly. */
pipeline_status_t make_tensor_check_type(const step_t *step, dtype_t dtype,
                                         pipeline_error_t *error);

#endif
