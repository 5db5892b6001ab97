/* The encoded images of one request. Those for the host are decoded before the request takes a
 * seat, so that they hold up no other request. Those for the device are decoded in its seat. */
#ifndef TARN_PIPELINE_API_RUN_IMAGES_H
#define TARN_PIPELINE_API_RUN_IMAGES_H

#include "pipeline/definition/definition.h"
#include "pipeline/image/device/placement.h"

typedef struct run_image {
  const pipeline_input_t *file; /* NULL for an input that is not an encoded image. */
  decode_place_t wish;
  placement_t placement;
  bitmap_t bitmap; /* Its pixels, unless it is placed on the device. */
} run_image_t;

typedef struct run_images {
  /* Set by the caller, who zeroes the rest. */
  decoders_t *decoders;
  bool allow_pdf;
  bool has_custom_steps; /* Those may act on pixels, so they must never see a damaged file's. */
  size_t count;
  run_image_t *at; /* By input, each with `file` and `wish`. */

  decoding_t decoding;
  bool was_refused; /* Whether the device's last decode failed where the host's may not. */
} run_images_t;

/* The caller calls run_images_end on the same thread. */
void run_images_begin(run_images_t *images, const ticket_t *ticket);
void run_images_end(run_images_t *images);

/* Chooses each image's place, and decodes those for the host. It may wait for room. */
pipeline_status_t run_images_decode(run_images_t *images, pipeline_error_t *error);
/* Decodes an image that is placed on the device, and describes its pixels there. */
pipeline_status_t run_images_decode_in_seat(run_images_t *images, size_t index, seat_t *seat,
                                            pipeline_input_t *out, pipeline_error_t *error);
/* For a request whose run has ended with `status`. If the device was given a damaged file, or the
 * host might succeed where it did not, this changes those images' wishes and returns true. The
 * request must then drop its result, and start again from run_images_decode. */
bool run_images_fall_back(run_images_t *images, pipeline_status_t status);

#endif
