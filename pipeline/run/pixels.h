/* Turns a request's raw pixels into an image. There are two phases, so that bad input is refused
 * before the request takes a seat. */
#ifndef TARN_PIPELINE_RUN_PIXELS_H
#define TARN_PIPELINE_RUN_PIXELS_H

#include "pipeline/definition/cell.h"

/* Checks the input, describes its layout in `pixels`, and narrows `input->bytes` to those that the
 * pixels span. For video it also settles `chroma_stride` and `chroma_bytes`. */
pipeline_status_t pixels_read(pipeline_input_t *input, pixels_t *pixels, pipeline_error_t *error);

/* Makes `out` an image of the whole input. `read` is from pixels_read, and `device` is where the
 * input's `data` now lies on the device. Video is converted to RGB in the seat's edges, once any
 * planes that lie apart have been uploaded too. `out` borrows `on_device`, which this fills. */
pipeline_status_t pixels_enter(seat_t *seat, const pipeline_input_t *input, const pixels_t *read,
                               const void *device, pixels_t *on_device, cell_t *out,
                               pipeline_error_t *error);

#endif
