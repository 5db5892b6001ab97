/* Whether a JPEG is decoded on the host or on the device, and the device's part of that. */
#ifndef TARN_PIPELINE_IMAGE_DEVICE_PLACEMENT_H
#define TARN_PIPELINE_IMAGE_DEVICE_PLACEMENT_H

#include "pipeline/image/device/decoders.h"
#include "pipeline/image/image.h"

/* Where one image is to be decoded. It counts as load there until placement_decode or
 * placement_end. */
typedef struct placement {
  decoders_t *decoders; /* NULL if it counts nowhere. */
  decode_place_t wish;
  bool on_device;
  bool is_pending;    /* Whether it counts as load. */
  bool found_running; /* Whether the decoders were running, so that `has_engines` is known. */
  bool has_engines;
  plain_jpeg_t jpeg;
  pthread_t checker;
  bool has_checker; /* Whether that thread, which sets `is_whole`, is still to be joined. */
  bool is_whole;
} placement_t;

/* Chooses where to decode a file. The placement borrows the file, and must not be moved. */
void placement_choose(decoders_t *decoders, decode_place_t wish, const void *data, size_t bytes,
                      placement_t *out);
/* For an image that is placed on the device. A large file is checked for damage on another thread,
 * while it is decoded and used. This waits for that, and if it is false the pixels are not to be
 * trusted, and the host should decode the file. */
bool placement_is_whole(placement_t *placement);
/* Zeroes the placement, which may be zeroed already. */
void placement_end(placement_t *placement);

/* Decodes an image that is placed on the device, into the seat's edges, and waits for that. `out`
 * is its upright RGB, of height x width x 3. If `*is_done` is false, the device would not take the
 * file after all, and the host should decode it. */
pipeline_status_t placement_decode(placement_t *placement, seat_t *seat, view_t *out, bool *is_done,
                                   pipeline_error_t *error);

#endif
