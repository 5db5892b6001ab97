#include "pipeline/steps/step.h"

extern const step_type_t classify_step, crop_step, ctc_decode_step, db_boxes_step, rotate_step,
    to_tensor_step;

const step_type_t *const step_types[] = {
    &classify_step,  &crop_step, &ctc_decode_step, &db_boxes_step, &rotate_step,
    &to_tensor_step, NULL,
};
