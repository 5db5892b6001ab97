/* An input of boxes, which comes as a tensor and becomes a set with an item for each box. A caller
 * can so give its own regions to steps that would otherwise read a detector's. */
#ifndef TARN_PIPELINE_API_BOXES_H
#define TARN_PIPELINE_API_BOXES_H

#include "pipeline/run/request.h"

/* Checks that the input is empty, or a host tensor of Nx4, Nx5 or Nx4x2 numbers, and gives its
 * shape. */
pipeline_status_t boxes_check(const pipeline_input_t *input, shape_t *shape,
                              pipeline_error_t *error);
/* Adds an item to `set` for each box of an input that has passed boxes_check. Fails on a box that
 * is not finite, or whose sides are out of order. */
pipeline_status_t boxes_enter(request_t *request, const scope_t *set, const pipeline_input_t *input,
                              const shape_t *shape, pipeline_error_t *error);

#endif
