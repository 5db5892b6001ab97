/* Decoded images, and the work that the decoders share. Every format ends as upright, opaque,
 * packed RGB, so that nothing later depends on what kind of file an image came from. */
#ifndef TARN_PIPELINE_IMAGE_IMAGE_H
#define TARN_PIPELINE_IMAGE_IMAGE_H

#include "pipeline/image/decoding.h"

/* Where an input's files are decoded. */
typedef enum decode_place { DECODE_HOST, DECODE_DEVICE, DECODE_ANY } decode_place_t;

/* The name of each decode_place_t, and then NULL. */
extern const char *const decode_place_names[];

typedef struct bitmap {
  uint8_t *rgb; /* Packed rows. Free it with memory_free. */
  int32_t width;
  int32_t height;
} bitmap_t;

static inline size_t bitmap_bytes(const bitmap_t *bitmap) {
  return (size_t)bitmap->width * bitmap->height * 3;
}

/* Describes a bitmap as an input of raw pixels, which borrows the pixels and the name. */
pipeline_input_t bitmap_as_input(const bitmap_t *bitmap, const char *name);

/* Refuses an image that is empty or past the limits. */
pipeline_status_t image_check_size(int64_t width, int64_t height, pipeline_error_t *error);

/* The most that the limit on pixels can be, since kernels index an image's bytes with 32 bits. */
enum { HIGHEST_PIXEL_LIMIT = 1 << 29 };
/* Sets the process's limit on an image's pixels, or with 0 restores the default. */
void image_set_pixel_limit(int64_t pixels);

/* What a decoder needs of host memory. */
typedef struct bitmap_plan {
  int64_t width;
  int64_t height;
  size_t pixel_bytes; /* Of the bitmap while it is decoded: 3 or 4. */
  size_t other_bytes; /* What the decoder allocates besides. */
  int orientation;    /* If it is known already, so that there is room to set the image upright. */
} bitmap_plan_t;

/* Checks the size, and makes room in the budget for all that is planned. */
pipeline_status_t bitmap_make_room(decoding_t *decoding, bitmap_plan_t plan,
                                   pipeline_error_t *error);
/* Calls bitmap_make_room, and allocates uninitialised pixels. */
pipeline_status_t bitmap_create(decoding_t *decoding, bitmap_plan_t plan, bitmap_t *out,
                                pipeline_error_t *error);
/* Frees the end of a bitmap that was created with 4 bytes a pixel and now holds RGB. */
void bitmap_shrink(bitmap_t *bitmap);

/* Packs a bitmap that holds RGBA into RGB. Light content goes on black and dark content on white,
 * so that text on a clear background shows either way. */
pipeline_status_t bitmap_flatten(const decoding_t *decoding, bitmap_t *bitmap,
                                 pipeline_error_t *error);

/* An upright image, as a walk over the bytes of the packed RGB that its file stores. */
typedef struct upright_walk {
  int32_t width;
  int32_t height;
  int64_t origin; /* The offset of its top left pixel. */
  int64_t across; /* From a pixel to the one on its right. */
  int64_t down;
} upright_walk_t;

/* For a stored size and an EXIF orientation, from 1 to 8, or 0 for none. */
upright_walk_t walk_upright(int32_t width, int32_t height, int orientation);

/* These two make room for a second bitmap, which replaces the first. On failure the pixels are as
 * they were. bitmap_set_upright undoes an EXIF orientation, and bitmap_stretch enlarges by linear
 * interpolation. */
pipeline_status_t bitmap_set_upright(decoding_t *decoding, bitmap_t *bitmap, int orientation,
                                     pipeline_error_t *error);
pipeline_status_t bitmap_stretch(decoding_t *decoding, bitmap_t *bitmap, int64_t width,
                                 int64_t height, pipeline_error_t *error);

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
typedef pipeline_status_t decode_function_t(decoding_t *decoding, const void *data, size_t bytes,
                                            bitmap_t *out, int *orientation,
                                            pipeline_error_t *error);
decode_function_t decode_jpeg, decode_png, decode_bmp;

#endif
