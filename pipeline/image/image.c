#include "pipeline/image/image.h"

#include <libexif/exif-data.h>
#include <string.h>

#include "base/file.h"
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

static pipeline_status_t set_upright(bitmap_t *bitmap, int orientation, pipeline_error_t *error) {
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

pipeline_status_t image_decode(const void *data, size_t bytes, bitmap_t *out,
                               pipeline_error_t *error) {
  *out = (bitmap_t){0};
  if (!bytes) return error_set(error, PIPELINE_BAD_INPUT, "the image file is empty");
  const bool jpeg = bytes >= 2 && memcmp(data, "\xff\xd8", 2) == 0;
  const bool png = bytes >= 4 && memcmp(data, "\x89PNG", 4) == 0;
  pipeline_status_t status = file_check_real(data, bytes, PIPELINE_BAD_INPUT, error);
  if (status != PIPELINE_OK) return status;
  if (!jpeg && !png)
    return error_set(error, PIPELINE_BAD_INPUT,
                     "the file is not a JPEG or PNG image; convert it to one");
  int orientation = 0;
  const size_t failures = memory_failures();
  status = (jpeg ? decode_jpeg : decode_png)(data, bytes, out, &orientation, error);
  /* Short of memory, libexif drops the orientation and libspng blames the file. */
  if (memory_failures() != failures) status = error_no_memory(error);
  if (status == PIPELINE_OK) status = set_upright(out, orientation, error);
  if (status != PIPELINE_OK) {
    memory_free(out->rgb);
    *out = (bitmap_t){0};
  }
  return status;
}
