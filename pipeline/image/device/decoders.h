/* A device's JPEG decoders, which its pipelines share, and the choice between them and the host.
 * They start at first need, and stop at a trim or when the last pipeline has gone. */
#ifndef TARN_PIPELINE_IMAGE_DEVICE_DECODERS_H
#define TARN_PIPELINE_IMAGE_DEVICE_DECODERS_H

#include "engine/runtime/runtime.h"
#include "pipeline/image/device/jpeg_library.h"
#include "pipeline/image/image.h"

typedef struct decoders decoders_t;

/* Finds or creates the runtime's decoders, without starting them. The caller keeps the runtime
 * until it has released `*out`. */
pipeline_status_t decoders_get(runtime_t *runtime, decoders_t **out, pipeline_error_t *error);
/* Accepts NULL. */
void decoders_release(decoders_t *decoders);
/* Stops the runtime's decoders, unless a request is using them. */
void decoders_trim(runtime_t *runtime);
/* For tests, before any request: decodes through `library`, even on the host device. */
void decoders_use_library(decoders_t *decoders, const jpeg_library_t *library);

/* Where one image is to be decoded. It counts as load there until placement_decode or
 * placement_end. */
typedef struct placement {
  decoders_t *decoders; /* NULL if it counts nowhere. */
  bool on_device;
  bool is_pending; /* Whether it counts as load. */
  plain_jpeg_t jpeg;
  pthread_t checker;
  bool has_checker; /* Whether that thread, which sets `is_whole`, is still to be joined. */
  bool is_whole;
} placement_t;

/* Chooses where to decode a file. Only DECODE_DEVICE can wait or fail, which it does if the
 * decoders have to start. The placement borrows the file, and must not be moved. */
pipeline_status_t placement_choose(decoders_t *decoders, decode_place_t wish, const void *data,
                                   size_t bytes, placement_t *out, pipeline_error_t *error);
/* For an image that is placed on the device. A large file is checked for damage on another thread,
 * while it is decoded and used. This waits for that, and if it is false the pixels are not to be
 * trusted, and the host should decode the file. */
bool placement_is_whole(placement_t *placement);
/* Zeroes the placement, which may be zeroed already. */
void placement_end(placement_t *placement);

/* Decodes an image that is placed on the device, into the seat's edges, and waits for that. `out`
 * is its upright RGB, of height x width x 3. If the library refuses the file, this fails with
 * PIPELINE_UNSUPPORTED, and the host should decode it. */
pipeline_status_t placement_decode(placement_t *placement, seat_t *seat, view_t *out,
                                   pipeline_error_t *error);

#endif
