/* Turns an image view into a job for the sampling kernel, which crops, scales and normalises in one
 * pass over the input's pixels. */
#ifndef TARN_PIPELINE_STEPS_SAMPLING_H
#define TARN_PIPELINE_STEPS_SAMPLING_H

#include "pipeline/definition/cell.h"

/* The job that samples a frame, as RGB or with `bgr` as BGR. */
sample_job_t sample_job_for(const frame_t *frame, bool bgr);

/* The frame of a whole image that is stretched to `width` x `height` samples, with no padding. */
frame_t frame_of_image(const image_view_t *image, int32_t width, int32_t height);

/* Samples an image into a new edge, as height x width x 3 bytes of RGB. A side of 0 keeps the
 * image's proportions, and two keep its size. */
pipeline_status_t sample_pixels(seat_t *seat, const image_view_t *image, int32_t width,
                                int32_t height, tensor_cell_t *out, pipeline_error_t *error);

#endif
