/* A request's raw pixels. */
#ifndef TARN_PIPELINE_RUN_PIXELS_H
#define TARN_PIPELINE_RUN_PIXELS_H

#include "pipeline/definition/cell.h"

/* Checks the input, and narrows its bytes to those that the pixels span. */
pipeline_status_t pixels_read(pipeline_input_t *input, pixels_t *pixels, pipeline_error_t *error);

/* From what pixels_read gave, once the input's bytes are at `device`. A video frame is converted to
 * RGB in the lane's edges. `out` borrows `on_device`. */
pipeline_status_t pixels_enter(lane_t *lane, const pipeline_input_t *input, const pixels_t *read,
                               const void *device, pixels_t *on_device, cell_t *out,
                               pipeline_error_t *error);

#endif
