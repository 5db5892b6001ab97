#include "pipeline/image/image.h"

#include <libexif/exif-data.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { SIDE_LIMIT = 1 << 20, PIXEL_LIMIT = 1 << 28 };

pipeline_status_t image_check_size(int64_t width, int64_t height, pipeline_error_t *error) {
  if (min_int(width, height) >= 1 && max_int(width, height) <= SIDE_LIMIT &&
      width * height <= PIXEL_LIMIT) {
    return PIPELINE_OK;
  }
  return error_set(
      error, PIPELINE_BAD_INPUT,
      "the image is %lldx%lld, but it must have from 1 to %d pixels, and at most %d to a side",
      (long long)width, (long long)height, PIXEL_LIMIT, SIDE_LIMIT);
}

pipeline_status_t bitmap_create(int64_t width, int64_t height, size_t pixel_bytes, bitmap_t *out,
                                pipeline_error_t *error) {
  const pipeline_status_t status = image_check_size(width, height, error);
  if (status != PIPELINE_OK) return status;
  *out = (bitmap_t){memory_take(width * height * pixel_bytes), (int32_t)width, (int32_t)height};
  return out->rgb ? PIPELINE_OK : error_no_memory(error);
}

pipeline_input_t bitmap_as_input(const bitmap_t *bitmap, const char *name) {
  const size_t stride = (size_t)bitmap->width * 3;
  return (pipeline_input_t){.size = sizeof(pipeline_input_t),
                            .name = name,
                            .kind = PIPELINE_INPUT_PIXELS,
                            .data = bitmap->rgb,
                            .bytes = stride * bitmap->height,
                            .width = bitmap->width,
                            .height = bitmap->height,
                            .stride = stride,
                            .format = PIPELINE_PIXELS_RGB};
}

static void *exif_take(ExifLong bytes) {
  return memory_zeroed(1, bytes);
}

static void *exif_resize(void *memory, ExifLong bytes) {
  return memory_resize(memory, bytes);
}

int exif_orientation(const uint8_t *data, size_t bytes) {
  ExifMem *allocator = exif_mem_new(exif_take, exif_resize, memory_free);
  ExifData *exif = exif_data_new_mem(allocator);
  exif_mem_unref(allocator);
  if (!exif) return 0;
  exif_data_load_data(exif, data, (unsigned)min_int(bytes, UINT16_MAX));
  const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  bool given = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2;
  int orientation = given ? exif_get_short(entry->data, exif_data_get_byte_order(exif)) : 0;
  exif_data_unref(exif);
  return orientation <= 8 ? orientation : 0;
}

pipeline_status_t bitmap_set_upright(bitmap_t *bitmap, int orientation, pipeline_error_t *error) {
  enum { STRIP = 32 }; /* Columns at a time, so that a turned image is still read from the cache. */
  if (orientation < 2) return PIPELINE_OK;
  const bool transposed = orientation >= 5;
  const bool from_right =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int64_t across = from_right ? -3 : 3;
  const int64_t down = (int64_t)bitmap->width * (from_bottom ? -3 : 3);
  const uint8_t *origin = bitmap->rgb + (from_right ? -across * (bitmap->width - 1) : 0) +
                          (from_bottom ? -down * (bitmap->height - 1) : 0);
  const bitmap_t upright = {memory_take((size_t)bitmap->width * bitmap->height * 3),
                            transposed ? bitmap->height : bitmap->width,
                            transposed ? bitmap->width : bitmap->height};
  if (!upright.rgb) return error_no_memory(error);
  for (int64_t left = 0; left < upright.width; left += STRIP) {
    for (int64_t y = 0; y < upright.height; y++) {
      for (int64_t x = left; x < min_int(left + STRIP, upright.width); x++) {
        const uint8_t *from = origin + (transposed ? x * down + y * across : y * down + x * across);
        memcpy(upright.rgb + (y * upright.width + x) * 3, from, 3);
      }
    }
  }
  memory_free(bitmap->rgb);
  *bitmap = upright;
  return PIPELINE_OK;
}

void bitmap_flatten(bitmap_t *bitmap) {
  uint8_t *pixels = bitmap->rgb;
  const size_t count = (size_t)bitmap->width * bitmap->height;
  uint64_t luminance = 0;
  uint64_t coverage = 0;
  for (const uint8_t *p = pixels; p < pixels + 4 * count; p += 4) {
    luminance += (uint64_t)(299 * p[0] + 587 * p[1] + 114 * p[2]) * p[3];
    coverage += p[3];
  }
  const int background = luminance >= coverage * 128 * 1000 ? 0 : 255;
  for (size_t i = 0; i < count; i++) {
    const int alpha = pixels[4 * i + 3];
    for (int c = 0; c < 3; c++) {
      pixels[3 * i + c] = (pixels[4 * i + c] * alpha + background * (255 - alpha) + 127) / 255;
    }
  }
}

/* The two pixels of an axis between which a stretched pixel lies. */
typedef struct neighbours {
  int64_t first;
  int64_t second;
  int share; /* The second's, out of 256. */
} neighbours_t;

static neighbours_t find_neighbours(int64_t at, int64_t length, int64_t stretched_length) {
  const int64_t centre = max_int((2 * at + 1) * length * 128 / stretched_length - 128, 0);
  return (neighbours_t){centre / 256, min_int(centre / 256 + 1, length - 1), (int)(centre % 256)};
}

static int blend(int first, int second, int share) {
  return (first * (256 - share) + second * share + 128) / 256;
}

pipeline_status_t bitmap_stretch(bitmap_t *bitmap, int64_t width, int64_t height,
                                 pipeline_error_t *error) {
  if (width == bitmap->width && height == bitmap->height) return PIPELINE_OK;
  bitmap_t stretched;
  const pipeline_status_t status = bitmap_create(width, height, 3, &stretched, error);
  if (status != PIPELINE_OK) return status;
  uint8_t *to = stretched.rgb;
  for (int64_t y = 0; y < height; y++) {
    const neighbours_t rows = find_neighbours(y, bitmap->height, height);
    const uint8_t *above = bitmap->rgb + rows.first * bitmap->width * 3;
    const uint8_t *below = bitmap->rgb + rows.second * bitmap->width * 3;
    for (int64_t x = 0; x < width; x++) {
      const neighbours_t columns = find_neighbours(x, bitmap->width, width);
      for (int c = 0; c < 3; c++) {
        const int64_t left = 3 * columns.first + c;
        const int64_t right = 3 * columns.second + c;
        *to++ = blend(blend(above[left], above[right], columns.share),
                      blend(below[left], below[right], columns.share), rows.share);
      }
    }
  }
  memory_free(bitmap->rgb);
  *bitmap = stretched;
  return PIPELINE_OK;
}
