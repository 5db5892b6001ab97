#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* These need <stdio.h> before them, and this order. */
#include <jpeglib.h>

#include <jerror.h>

#include "base/memory.h"
#include "pipeline/image/image.h"

/* Each scan is a pass over the image, so a small file with thousands would take minutes. */
enum { SCAN_LIMIT = 256 };

typedef struct decoder {
  struct jpeg_decompress_struct jpeg;
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  bool reached_end;
  pipeline_status_t status;
  pipeline_error_t *error;
} decoder_t;

static void on_error(j_common_ptr jpeg) {
  decoder_t *decoder = (decoder_t *)jpeg;
  char reason[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, reason);
  if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY) {
    decoder->status = error_no_memory(decoder->error);
  } else if (decoder->reached_end) {
    decoder->status = error_set(decoder->error, PIPELINE_BAD_INPUT, "the JPEG is cut short");
  } else {
    decoder->status =
        error_set(decoder->error, PIPELINE_BAD_INPUT, "the JPEG cannot be read: %s", reason);
  }
  longjmp(decoder->escape, 1);
}

/* libjpeg only warns of lost pixels, and fills them with grey. Its other warnings are harmless, as
 * is a file that lacks just its end marker. */
static void on_message(j_common_ptr jpeg, int level) {
  decoder_t *decoder = (decoder_t *)jpeg;
  const int code = jpeg->err->msg_code;
  if (level >= 0) return;
  decoder->reached_end |= code == JWRN_JPEG_EOF;
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC ||
      (code == JWRN_JPEG_EOF && (decoder->jpeg.progressive_mode || decoder->jpeg.arith_code))) {
    on_error(jpeg);
  }
}

static void on_progress(j_common_ptr jpeg) {
  decoder_t *decoder = (decoder_t *)jpeg;
  if (decoder->jpeg.input_scan_number <= SCAN_LIMIT) return;
  decoder->status = error_set(decoder->error, PIPELINE_BAD_INPUT,
                              "the JPEG has more than the limit of %d scans", SCAN_LIMIT);
  longjmp(decoder->escape, 1);
}

/* Adobe's files, which are nearly all that use CMYK, hold the inks inverted. */
static void rgb_from_inks(const uint8_t *inks, bool inverted, int32_t count, uint8_t *rgb) {
  const int flip = inverted ? 0 : 255;
  for (int64_t x = 0; x < count; x++) {
    for (int c = 0; c < 3; c++)
      rgb[3 * x + c] = ((inks[4 * x + c] ^ flip) * (inks[4 * x + 3] ^ flip) + 127) / 255;
  }
}

static pipeline_status_t read_image(decoder_t *decoder, bitmap_t *out, int *orientation) {
  struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
  jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(jpeg, TRUE);
  for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker && !*orientation;
       marker = marker->next) {
    *orientation = exif_orientation(marker->data, marker->data_length);
  }
  pipeline_status_t status =
      image_check_size(jpeg->image_width, jpeg->image_height, decoder->error);
  if (status != PIPELINE_OK) return status;
  const size_t row_bytes = (size_t)jpeg->image_width * 3;
  *out = (bitmap_t){memory_take(row_bytes * jpeg->image_height), (int32_t)jpeg->image_width,
                    (int32_t)jpeg->image_height};
  if (!out->rgb) return error_no_memory(decoder->error);
  const bool inked = jpeg->num_components == 4;
  jpeg->out_color_space = inked ? JCS_CMYK : JCS_RGB;
  JSAMPARRAY inks =
      jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->image_width * 4, 1);
  jpeg_start_decompress(jpeg);
  while (jpeg->output_scanline < jpeg->output_height) {
    JSAMPROW row = out->rgb + jpeg->output_scanline * row_bytes;
    jpeg_read_scanlines(jpeg, inked ? inks : &row, 1);
    if (inked) rgb_from_inks(inks[0], jpeg->saw_Adobe_marker, out->width, row);
  }
  return PIPELINE_OK;
}

/* The decoder belongs to the caller, because this function's own variables do not survive a jump.
 */
static void read_guarded(decoder_t *decoder, const void *data, size_t bytes, bitmap_t *out,
                         int *orientation) {
  if (setjmp(decoder->escape)) return;
  jpeg_create_decompress(&decoder->jpeg);
  decoder->jpeg.progress = &decoder->progress;
  jpeg_mem_src(&decoder->jpeg, data, bytes);
  decoder->status = read_image(decoder, out, orientation);
}

pipeline_status_t decode_jpeg(const void *data, size_t bytes, bitmap_t *out, int *orientation,
                              pipeline_error_t *error) {
  decoder_t decoder = {.progress = {.progress_monitor = on_progress}, .error = error};
  decoder.jpeg.err = jpeg_std_error(&decoder.errors);
  decoder.errors.error_exit = on_error;
  decoder.errors.emit_message = on_message;
  read_guarded(&decoder, data, bytes, out, orientation);
  jpeg_destroy_decompress(&decoder.jpeg);
  return decoder.status;
}
