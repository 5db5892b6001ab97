#include <spng.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "pipeline/image/image.h"
#include "pipeline/image/source.h"

static pipeline_status_t png_status(int result, pipeline_error_t *error) {
  if (!result) return PIPELINE_OK;
  if (result == SPNG_EMEM) return error_no_memory(error);
  if (result == SPNG_IO_EOF) return error_set(error, PIPELINE_BAD_INPUT, "the PNG is cut short");
  return error_set(error, PIPELINE_BAD_INPUT, "the PNG cannot be read: %s", spng_strerror(result));
}

/* libspng refuses a file with over 1,000 chunks that it would store, and that limit cannot be
 * raised. No such chunk affects the pixels, so it reads the file through a stream that leaves them
 * out. */
typedef struct chunk_stream {
  const uint8_t *data;
  size_t bytes;
  size_t position;
  size_t next_chunk;
} chunk_stream_t;

enum { SIGNATURE_BYTES = 8, FIELD_BYTES = 4 }; /* A chunk's fields are its length, type and CRC. */

static bool is_annotation(const uint8_t *type) {
  static const char *const types[] = {"tEXt", "zTXt", "iTXt", "sPLT"};
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    if (memcmp(type, types[i], FIELD_BYTES) == 0) return true;
  }
  return false;
}

static int read_stream(spng_ctx *png, void *context, void *to, size_t bytes) {
  (void)png;
  chunk_stream_t *stream = context;
  while (stream->next_chunk <= stream->position &&
         stream->next_chunk + 2 * FIELD_BYTES <= stream->bytes) {
    const uint8_t *chunk = stream->data + stream->next_chunk;
    const bool skipped =
        stream->next_chunk == stream->position && is_annotation(chunk + FIELD_BYTES);
    stream->next_chunk += 3 * FIELD_BYTES + read_unsigned(chunk, FIELD_BYTES, true);
    if (skipped) stream->position = stream->next_chunk;
  }
  if (stream->position + bytes > stream->bytes) return SPNG_IO_EOF;
  memcpy(to, stream->data + stream->position, bytes);
  stream->position += bytes;
  return 0;
}

static pipeline_status_t read_orientation(spng_ctx *png, int *orientation,
                                          pipeline_error_t *error) {
  struct spng_exif exif;
  /* EXIF data may come after the pixels. A fault there loses none of them, and is ignored. */
  spng_decode_chunks(png);
  if (spng_get_exif(png, &exif) != 0) return PIPELINE_OK;
  uint8_t *block = memory_take(sizeof EXIF_HEADER + exif.length);
  if (!block) return error_no_memory(error);
  memcpy(mempcpy(block, EXIF_HEADER, sizeof EXIF_HEADER), exif.data, exif.length);
  *orientation = exif_orientation(block, sizeof EXIF_HEADER + exif.length);
  memory_free(block);
  return PIPELINE_OK;
}

/* An interlaced file gives each row several times. */
static pipeline_status_t read_rows(const decoding_t *decoding, spng_ctx *png, bool has_alpha,
                                   bitmap_t *out, pipeline_error_t *error) {
  const size_t row_bytes = (size_t)out->width * (has_alpha ? 4 : 3);
  int result = spng_decode_image(png, NULL, 0, has_alpha ? SPNG_FMT_RGBA8 : SPNG_FMT_RGB8,
                                 SPNG_DECODE_PROGRESSIVE | (has_alpha ? SPNG_DECODE_TRNS : 0));
  while (!result) {
    const pipeline_status_t status = decoding_check(decoding, error);
    if (status != PIPELINE_OK) return status;
    struct spng_row_info row;
    result = spng_get_row_info(png, &row);
    if (!result) result = spng_decode_row(png, out->rgb + row.row_num * row_bytes, row_bytes);
  }
  return result == SPNG_EOI ? PIPELINE_OK : png_status(result, error);
}

static pipeline_status_t read_image(decoding_t *decoding, spng_ctx *png, bitmap_t *out,
                                    int *orientation, pipeline_error_t *error) {
  enum { BUFFERED_ROWS = 3, WIDEST_PIXEL = 8 };
  struct spng_ihdr header;
  pipeline_status_t status = png_status(spng_get_ihdr(png, &header), error);
  if (status == PIPELINE_OK) status = image_check_size(header.width, header.height, error);
  if (status != PIPELINE_OK) return status;
  struct spng_trns clear_colours;
  const int found = spng_get_trns(png, &clear_colours);
  if (found && found != SPNG_ECHUNKAVAIL) return png_status(found, error);
  const bool has_alpha = !found || header.color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA ||
                         header.color_type == SPNG_COLOR_TYPE_TRUECOLOR_ALPHA;
  const bitmap_plan_t plan = {header.width, header.height, has_alpha ? 4 : 3,
                              (size_t)header.width * BUFFERED_ROWS * WIDEST_PIXEL};
  status = bitmap_create(decoding, plan, out, error);
  if (status == PIPELINE_OK) status = read_rows(decoding, png, has_alpha, out, error);
  if (!status && has_alpha) status = bitmap_flatten(decoding, out, error);
  return status ? status : read_orientation(png, orientation, error);
}

pipeline_status_t decode_png(decoding_t *decoding, const void *data, size_t bytes, bitmap_t *out,
                             int *orientation, pipeline_error_t *error) {
  struct spng_alloc allocator = {memory_take, memory_resize, memory_zeroed, memory_free};
  spng_ctx *png = spng_ctx_new2(&allocator, 0);
  if (!png) return error_no_memory(error);
  spng_set_chunk_limits(png, 64 * MIB, 256 * MIB);
  chunk_stream_t stream = {data, bytes, .next_chunk = SIGNATURE_BYTES};
  pipeline_status_t status = png_status(spng_set_png_stream(png, read_stream, &stream), error);
  if (status == PIPELINE_OK) status = read_image(decoding, png, out, orientation, error);
  spng_ctx_free(png);
  return status;
}
