#include <spng.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "pipeline/image/image.h"

static pipeline_status_t png_status(int result, pipeline_error_t *error) {
  if (!result) return PIPELINE_OK;
  if (result == SPNG_EMEM) return error_no_memory(error);
  if (result == SPNG_IO_EOF) return error_set(error, PIPELINE_BAD_INPUT, "the PNG is cut short");
  return error_set(error, PIPELINE_BAD_INPUT, "the PNG cannot be read: %s", spng_strerror(result));
}

/* Packs RGBA into RGB in place. Light content goes on black and dark content on white, so that text
 * on a clear background shows either way. */
static void flatten(uint8_t *pixels, size_t count) {
  uint64_t luminance = 0;
  uint64_t coverage = 0;
  for (const uint8_t *p = pixels; p < pixels + 4 * count; p += 4) {
    luminance += (uint64_t)(299 * p[0] + 587 * p[1] + 114 * p[2]) * p[3];
    coverage += p[3];
  }
  const int background = luminance >= coverage * 128 * 1000 ? 0 : 255;
  for (size_t i = 0; i < count; i++) {
    const int alpha = pixels[4 * i + 3];
    for (int c = 0; c < 3; c++)
      pixels[3 * i + c] = (pixels[4 * i + c] * alpha + background * (255 - alpha) + 127) / 255;
  }
}

static pipeline_status_t read_orientation(spng_ctx *png, int *orientation,
                                          pipeline_error_t *error) {
  struct spng_exif exif;
  spng_decode_chunks(png); /* It may come after the pixels, and a fault there loses none of them. */
  if (spng_get_exif(png, &exif) != 0) return PIPELINE_OK;
  uint8_t *block = memory_take(sizeof EXIF_HEADER + exif.length);
  if (!block) return error_no_memory(error);
  memcpy(mempcpy(block, EXIF_HEADER, sizeof EXIF_HEADER), exif.data, exif.length);
  *orientation = exif_orientation(block, sizeof EXIF_HEADER + exif.length);
  memory_free(block);
  return PIPELINE_OK;
}

static pipeline_status_t read_image(spng_ctx *png, bitmap_t *out, int *orientation,
                                    pipeline_error_t *error) {
  struct spng_ihdr header;
  pipeline_status_t status = png_status(spng_get_ihdr(png, &header), error);
  if (status == PIPELINE_OK) status = image_check_size(header.width, header.height, error);
  if (status != PIPELINE_OK) return status;
  const size_t count = (size_t)header.width * header.height;
  *out = (bitmap_t){memory_take(4 * count), (int32_t)header.width, (int32_t)header.height};
  if (!out->rgb) return error_no_memory(error);
  status = png_status(spng_decode_image(png, out->rgb, 4 * count, SPNG_FMT_RGBA8, SPNG_DECODE_TRNS),
                      error);
  if (status != PIPELINE_OK) return status;
  flatten(out->rgb, count);
  return read_orientation(png, orientation, error);
}

pipeline_status_t decode_png(const void *data, size_t bytes, bitmap_t *out, int *orientation,
                             pipeline_error_t *error) {
  struct spng_alloc allocator = {memory_take, memory_resize, memory_zeroed, memory_free};
  spng_ctx *png = spng_ctx_new2(&allocator, 0);
  if (!png) return error_no_memory(error);
  spng_set_chunk_limits(png, 64 * MIB, 256 * MIB);
  spng_set_png_buffer(png, data, bytes);
  pipeline_status_t status = read_image(png, out, orientation, error);
  spng_ctx_free(png);
  return status;
}
