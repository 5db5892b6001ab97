/* The caller's own boxes, which come as a tensor and become a set. */
#ifndef TARN_PIPELINE_API_BOXES_H
#define TARN_PIPELINE_API_BOXES_H

#include "pipeline/run/request.h"

pipeline_status_t boxes_check(const pipeline_input_t *input, shape_t *shape,
                              pipeline_error_t *error);
pipeline_status_t boxes_enter(request_t *request, const scope_t *set, const pipeline_input_t *input,
                              const shape_t *shape, pipeline_error_t *error);

#endif
