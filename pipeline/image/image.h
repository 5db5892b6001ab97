/* Decoded images, and the work that the decoders share. Every format ends as upright, opaque,
 * packed RGB, so that nothing later depends on what kind of file an image came from. */
#ifndef TARN_PIPELINE_IMAGE_IMAGE_H
#define TARN_PIPELINE_IMAGE_IMAGE_H

#include "base/error.h"

typedef struct bitmap {
  uint8_t *rgb; /* Packed rows. Free it with memory_free. */
  int32_t width;
  int32_t height;
} bitmap_t;

/* Describes a bitmap as an input of raw pixels, which borrows the pixels and the name. */
pipeline_input_t bitmap_as_input(const bitmap_t *bitmap, const char *name);

/* Refuses an image that is empty or past the limits. */
pipeline_status_t image_check_size(int64_t width, int64_t height, pipeline_error_t *error);

/* Checks the size, and allocates uninitialised pixels of `pixel_bytes` each, which is at least
 * 3. */
pipeline_status_t bitmap_create(int64_t width, int64_t height, size_t pixel_bytes, bitmap_t *out,
                                pipeline_error_t *error);

/* Packs a bitmap that holds RGBA into RGB, in place. Light content goes on black and dark content
 * on white, so that text on a clear background shows either way. */
void bitmap_flatten(bitmap_t *bitmap);

/* Undoes an EXIF orientation, from 1 to 8; with 0 it does nothing. The pixels may be reallocated,
 * and on failure are as they were. */
pipeline_status_t bitmap_set_upright(bitmap_t *bitmap, int orientation, pipeline_error_t *error);
/* Enlarges a bitmap by linear interpolation. The pixels may be reallocated, and on failure are as
 * they were. */
pipeline_status_t bitmap_stretch(bitmap_t *bitmap, int64_t width, int64_t height,
                                 pipeline_error_t *error);

/* Converts one pixel of CMYK, in which 255 is full ink, or with `inverted` no ink. */
static inline void rgb_from_inks(const uint8_t inks[4], bool inverted, uint8_t rgb[3]) {
  const int flip = inverted ? 0 : 255;
  for (int c = 0; c < 3; c++) rgb[c] = ((inks[c] ^ flip) * (inks[3] ^ flip) + 127) / 255;
}

/* What starts EXIF data in a JPEG. With its terminator, it is six bytes. */
#define EXIF_HEADER "Exif\0"

/* The orientation, from 1 to 8, in EXIF data that starts with EXIF_HEADER; 0 if it gives none. */
int exif_orientation(const uint8_t *data, size_t bytes);

/* The decoders of the formats that are built in. Each sets `*orientation` if the file has one. The
 * caller frees `out->rgb`, even on failure. */
typedef pipeline_status_t decode_function_t(const void *data, size_t bytes, bitmap_t *out,
                                            int *orientation, pipeline_error_t *error);
decode_function_t decode_jpeg, decode_png, decode_bmp;

#endif
