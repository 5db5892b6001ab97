/* BMP, through stb_image, of which only that decoder is compiled. */
#include <stdlib.h>

#include "base/memory.h"
#include "pipeline/image/image.h"
#include "pipeline/image/source.h"

/* stb_image leaves the end of a short palette uninitialised, and a damaged file may point there. */
#if __GNUC__ >= 12 && !defined(__clang__)
#pragma GCC optimize("trivial-auto-var-init=zero")
#endif

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ASSERT(condition) ((void)0)
#define STBI_MALLOC memory_take
#define STBI_REALLOC memory_resize
#define STBI_FREE memory_free
/* It declares static functions that these settings leave undefined, which is reported at the end of
 * the file. */
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_image.h>

typedef struct layout {
  int64_t width;
  int64_t height;
  uint64_t pixel_bits;
  uint64_t pixels_offset;
  bool is_compressed;
} layout_t;

/* False if the file ends within its header. OS/2's header has narrower fields than Windows's. */
static bool read_layout(const uint8_t *file, size_t bytes, layout_t *out) {
  enum { OS2_HEADER_BYTES = 12, PLAIN = 0, BIT_FIELDS = 3 };
  if (bytes < 26) return false;
  *out = (layout_t){.pixels_offset = read_unsigned(file + 10, 4, false)};
  if (read_unsigned(file + 14, 4, false) == OS2_HEADER_BYTES) {
    out->width = (int64_t)read_unsigned(file + 18, 2, false);
    out->height = (int64_t)read_unsigned(file + 20, 2, false);
    out->pixel_bits = read_unsigned(file + 24, 2, false);
    return true;
  }
  if (bytes < 34) return false;
  out->width = (int32_t)read_unsigned(file + 18, 4, false);
  out->height = llabs((int32_t)read_unsigned(file + 22, 4, false)); /* Negative if top row first. */
  out->pixel_bits = read_unsigned(file + 28, 2, false);
  const uint64_t compression = read_unsigned(file + 30, 4, false);
  out->is_compressed = compression != PLAIN && compression != BIT_FIELDS;
  return true;
}

/* stb_image would take what is missing for black. The last row need not be padded. */
static bool has_all_rows(const layout_t *layout, size_t bytes) {
  const uint64_t row_bits = layout->width * layout->pixel_bits;
  const uint64_t stride = (row_bits + 31) / 32 * 4;
  return layout->pixels_offset + (layout->height - 1) * stride + (row_bits + 7) / 8 <= bytes;
}

pipeline_status_t decode_bmp(decoding_t *decoding, const void *data, size_t bytes, bitmap_t *out,
                             int *orientation, pipeline_error_t *error) {
  *orientation = 0;
  layout_t layout;
  if (!read_layout(data, bytes, &layout)) {
    return error_set(error, PIPELINE_BAD_INPUT, "the BMP is cut short");
  }
  pipeline_status_t status = image_check_size(layout.width, layout.height, error);
  if (status != PIPELINE_OK) return status;
  if (layout.is_compressed) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "the BMP is compressed, and only plain ones are read; convert it to PNG");
  }
  if (!has_all_rows(&layout, bytes)) {
    return error_set(error, PIPELINE_BAD_INPUT, "the BMP is cut short");
  }
  status = bitmap_make_room(decoding, (bitmap_plan_t){layout.width, layout.height, 4}, error);
  if (status != PIPELINE_OK) return status;
  out->rgb = stbi_load_from_memory(data, bytes < INT_MAX ? (int)bytes : INT_MAX, &out->width,
                                   &out->height, NULL, 4);
  if (!out->rgb) {
    return error_set(error, PIPELINE_BAD_INPUT, "the BMP cannot be read: %s",
                     stbi_failure_reason());
  }
  return bitmap_flatten(decoding, out, error);
}
