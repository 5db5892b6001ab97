#include "pipeline/image/image.h"

#include <libexif/exif-data.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { SIDE_LIMIT = 1 << 20, DEFAULT_PIXEL_LIMIT = 1 << 28 };

const char *const decode_place_names[] = {"host", "device", "any", NULL};

static atomic_int_least64_t pixel_limit = DEFAULT_PIXEL_LIMIT;

void image_set_pixel_limit(int64_t pixels) {
  pixel_limit = pixels ? pixels : DEFAULT_PIXEL_LIMIT;
}

pipeline_status_t image_check_size(int64_t width, int64_t height, pipeline_error_t *error) {
  const int64_t limit = pixel_limit;
  if (min_int(width, height) >= 1 && max_int(width, height) <= SIDE_LIMIT &&
      width * height <= limit) {
    return PIPELINE_OK;
  }
  return error_set(
      error, PIPELINE_BAD_INPUT,
      "the image is %lldx%lld, but it must have from 1 to %lld pixels, and at most %d to a side",
      (long long)width, (long long)height, (long long)limit, SIDE_LIMIT);
}

pipeline_status_t bitmap_make_room(decoding_t *decoding, bitmap_plan_t plan,
                                   pipeline_error_t *error) {
  const pipeline_status_t status = image_check_size(plan.width, plan.height, error);
  if (status != PIPELINE_OK) return status;
  const size_t pixels = plan.width * plan.height;
  const size_t to_turn = plan.orientation > 1 ? 2 * pixels * 3 : 0;
  return decoding_need(decoding, max_int(pixels * plan.pixel_bytes + plan.other_bytes, to_turn),
                       error);
}

pipeline_status_t bitmap_create(decoding_t *decoding, bitmap_plan_t plan, bitmap_t *out,
                                pipeline_error_t *error) {
  const pipeline_status_t status = bitmap_make_room(decoding, plan, error);
  if (status != PIPELINE_OK) return status;
  *out = (bitmap_t){memory_take(plan.width * plan.height * plan.pixel_bytes), (int32_t)plan.width,
                    (int32_t)plan.height};
  return out->rgb ? PIPELINE_OK : error_no_memory(error);
}

void bitmap_shrink(bitmap_t *bitmap) {
  uint8_t *smaller = memory_resize(bitmap->rgb, bitmap_bytes(bitmap));
  if (smaller) bitmap->rgb = smaller;
}

/* Creates the bitmap that is to replace `old`. */
static pipeline_status_t begin_replacing(decoding_t *decoding, const bitmap_t *old, int64_t width,
                                         int64_t height, bitmap_t *out, pipeline_error_t *error) {
  *out = (bitmap_t){0};
  return bitmap_create(decoding, (bitmap_plan_t){width, height, 3, bitmap_bytes(old)}, out, error);
}

/* Keeps `fresh` if `status` is PIPELINE_OK, and frees the other bitmap. */
static pipeline_status_t end_replacing(bitmap_t *old, const bitmap_t *fresh,
                                       pipeline_status_t status) {
  memory_free(status ? fresh->rgb : old->rgb);
  if (status == PIPELINE_OK) *old = *fresh;
  return status;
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

upright_walk_t walk_upright(int32_t width, int32_t height, int orientation) {
  const bool from_right =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int64_t across = from_right ? -3 : 3;
  const int64_t down = (int64_t)width * (from_bottom ? -3 : 3);
  const int64_t origin =
      (from_right ? -across * (width - 1) : 0) + (from_bottom ? -down * (height - 1) : 0);
  if (orientation < 5) return (upright_walk_t){width, height, origin, across, down};
  return (upright_walk_t){
      .width = height, .height = width, .origin = origin, .across = down, .down = across};
}

pipeline_status_t bitmap_set_upright(decoding_t *decoding, bitmap_t *bitmap, int orientation,
                                     pipeline_error_t *error) {
  enum { STRIP = 32 }; /* Columns at a time, so that a turned image is still read from the cache. */
  if (orientation < 2) return PIPELINE_OK;
  const upright_walk_t walk = walk_upright(bitmap->width, bitmap->height, orientation);
  bitmap_t upright;
  pipeline_status_t status =
      begin_replacing(decoding, bitmap, walk.width, walk.height, &upright, error);
  const uint8_t *from = bitmap->rgb + walk.origin;
  uint8_t *to = upright.rgb;
  for (int64_t left = 0; !status && left < walk.width; left += STRIP) {
    for (int64_t y = 0; y < walk.height; y++) {
      for (int64_t x = left; x < min_int(left + STRIP, walk.width); x++) {
        memcpy(to + (y * walk.width + x) * 3, from + (y * walk.down + x * walk.across), 3);
      }
    }
    status = decoding_check(decoding, error);
  }
  return end_replacing(bitmap, &upright, status);
}

pipeline_status_t bitmap_flatten(const decoding_t *decoding, bitmap_t *bitmap,
                                 pipeline_error_t *error) {
  uint8_t *pixels = bitmap->rgb;
  const size_t width = bitmap->width;
  const size_t count = width * bitmap->height;
  pipeline_status_t status = PIPELINE_OK;
  uint64_t luminance = 0;
  uint64_t coverage = 0;
  for (size_t row = 0; !status && row < count; row += width) {
    for (const uint8_t *p = pixels + 4 * row; p < pixels + 4 * (row + width); p += 4) {
      luminance += (uint64_t)(299 * p[0] + 587 * p[1] + 114 * p[2]) * p[3];
      coverage += p[3];
    }
    status = decoding_check(decoding, error);
  }
  const int background = luminance >= coverage * 128 * 1000 ? 0 : 255;
  for (size_t row = 0; !status && row < count; row += width) {
    for (size_t i = row; i < row + width; i++) {
      const int alpha = pixels[4 * i + 3];
      for (int c = 0; c < 3; c++) {
        pixels[3 * i + c] = (pixels[4 * i + c] * alpha + background * (255 - alpha) + 127) / 255;
      }
    }
    status = decoding_check(decoding, error);
  }
  bitmap_shrink(bitmap);
  return status;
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

pipeline_status_t bitmap_stretch(decoding_t *decoding, bitmap_t *bitmap, int64_t width,
                                 int64_t height, pipeline_error_t *error) {
  if (width == bitmap->width && height == bitmap->height) return PIPELINE_OK;
  bitmap_t stretched;
  pipeline_status_t status = begin_replacing(decoding, bitmap, width, height, &stretched, error);
  uint8_t *to = stretched.rgb;
  for (int64_t y = 0; !status && y < height; y++) {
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
    status = decoding_check(decoding, error);
  }
  return end_replacing(bitmap, &stretched, status);
}
