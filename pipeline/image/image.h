/* From the bytes of an image file to upright, opaque RGB. */
#ifndef TARN_PIPELINE_IMAGE_IMAGE_H
#define TARN_PIPELINE_IMAGE_IMAGE_H

#include "base/error.h"

typedef struct bitmap {
  uint8_t *rgb; /* Packed rows. Free it with memory_free. */
  int32_t width;
  int32_t height;
} bitmap_t;

pipeline_status_t image_decode(const void *data, size_t bytes, bitmap_t *out,
                               pipeline_error_t *error);

/* Borrows the pixels and the name. */
pipeline_input_t bitmap_as_input(const bitmap_t *bitmap, const char *name);

/* Refuses an image that is empty or past the limits. */
pipeline_status_t image_check_size(int64_t width, int64_t height, pipeline_error_t *error);

/* ---- For the formats. Each leaves what it allocated in `out`, even on failure. ----------------
 */

pipeline_status_t decode_jpeg(const void *data, size_t bytes, bitmap_t *out, int *orientation,
                              pipeline_error_t *error);
pipeline_status_t decode_png(const void *data, size_t bytes, bitmap_t *out, int *orientation,
                             pipeline_error_t *error);

/* What starts EXIF data in a JPEG. With its terminator, it is six bytes. */
#define EXIF_HEADER "Exif\0"

/* From 1 to 8, or 0 if the data, which starts with EXIF_HEADER, gives none. */
int exif_orientation(const uint8_t *data, size_t bytes);

#endif
