#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* These need <stdio.h> before them, and this order. */
#include <jpeglib.h>

#include <jerror.h>

#include "base/numbers.h"
#include "pipeline/image/image.h"

/* Each scan is a pass over the image, so a small file with thousands would take minutes. */
enum { SCAN_LIMIT = 256 };

typedef struct decoder {
  struct jpeg_decompress_struct jpeg;
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  decoding_t *decoding;
  jmp_buf escape;
  bool reached_end;
  /* For arithmetic coding: the source as it is at the end marker, and the zeros read before that.
   */
  struct jpeg_source_mgr at_end_marker;
  size_t implied_zeros;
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
      code == JWRN_ARITH_BAD_CODE ||
      (code == JWRN_JPEG_EOF && (decoder->jpeg.progressive_mode || decoder->jpeg.arith_code))) {
    on_error(jpeg);
  }
}

/* libjpeg calls this for each row that it gives, and for each row of blocks in a scan. */
static void on_progress(j_common_ptr jpeg) {
  decoder_t *decoder = (decoder_t *)jpeg;
  decoder->status = decoder->jpeg.input_scan_number <= SCAN_LIMIT
                        ? decoding_check(decoder->decoding, decoder->error)
                        : error_set(decoder->error, PIPELINE_BAD_INPUT,
                                    "the JPEG has more than the limit of %d scans", SCAN_LIMIT);
  if (decoder->status != PIPELINE_OK) longjmp(decoder->escape, 1);
}

/* An arithmetic coder leaves out the zero bytes that would end a scan, and the decoder supplies as
 * many as it needs, so a file that was cut and then given an end marker decodes to noise. In a
 * whole file those zeros stand for a blank end, which costs a few bytes and then next to nothing.
 */
static size_t most_implied_zeros(const struct jpeg_decompress_struct *jpeg) {
  enum { FOR_ADAPTING = 32, PIXELS_FOR_EACH_MORE = 1 << 19 };
  return FOR_ADAPTING + (size_t)jpeg->image_width * jpeg->image_height / PIXELS_FOR_EACH_MORE;
}

static boolean supply_zero(j_decompress_ptr jpeg) {
  static const JOCTET zero = 0;
  decoder_t *decoder = (decoder_t *)jpeg;
  const bool is_scan_done = jpeg->input_iMCU_row == jpeg->total_iMCU_rows;
  /* A scan that only adds low bits may rightly end in many zeros, and little is lost if it is cut.
   */
  const bool is_refinement = jpeg->progressive_mode && jpeg->Ah != 0;
  if (is_scan_done || is_refinement) {
    *jpeg->src = decoder->at_end_marker;
    return TRUE;
  }
  if (++decoder->implied_zeros > most_implied_zeros(jpeg)) {
    decoder->reached_end = true;
    on_error((j_common_ptr)jpeg);
  }
  jpeg->src->next_input_byte = &zero;
  jpeg->src->bytes_in_buffer = 1;
  return TRUE;
}

/* Hides the end marker until the last scan is done, so that supply_zero can count the zeros. */
static void count_implied_zeros(decoder_t *decoder) {
  struct jpeg_source_mgr *source = decoder->jpeg.src;
  const JOCTET *end = memmem(source->next_input_byte, source->bytes_in_buffer, "\xff\xd9", 2);
  if (!end) return;
  while (end > source->next_input_byte && end[-1] == 0xff) end--; /* A marker may be padded. */
  const size_t before_end = end - source->next_input_byte;
  decoder->at_end_marker = *source;
  decoder->at_end_marker.next_input_byte = end;
  decoder->at_end_marker.bytes_in_buffer -= before_end;
  source->bytes_in_buffer = before_end;
  source->fill_input_buffer = supply_zero;
}

/* Whether some scan gave each coefficient of each component. libjpeg takes the others for zero. */
static bool has_all_scans(const struct jpeg_decompress_struct *jpeg) {
  for (int c = 0; c < jpeg->num_components; c++) {
    if (!jpeg->comp_info[c].quant_table) return false; /* A component's first scan sets it. */
    for (int k = 0; jpeg->progressive_mode && k < DCTSIZE2; k++) {
      if (jpeg->coef_bits[c][k] < 0) return false;
    }
  }
  return true;
}

/* What libjpeg allocates: a few rows of blocks, and for a file of several scans all its
 * coefficients. */
static size_t working_bytes(struct jpeg_decompress_struct *jpeg) {
  enum { BUFFERED_BLOCK_ROWS = 2 };
  const bool keeps_all = jpeg_has_multiple_scans(jpeg);
  size_t blocks = 0;
  for (int c = 0; c < jpeg->num_components; c++) {
    const jpeg_component_info *component = &jpeg->comp_info[c];
    const size_t rows = (size_t)BUFFERED_BLOCK_ROWS * jpeg->max_v_samp_factor +
                        (keeps_all ? component->height_in_blocks : 0);
    blocks += rows * round_up(component->width_in_blocks, component->h_samp_factor);
  }
  return blocks * sizeof(JBLOCK);
}

static pipeline_status_t read_image(decoder_t *decoder, bitmap_t *out, int *orientation) {
  struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
  jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(jpeg, TRUE);
  for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker && !*orientation;
       marker = marker->next) {
    *orientation = exif_orientation(marker->data, marker->data_length);
  }
  const bitmap_plan_t plan = {jpeg->image_width, jpeg->image_height, 3, working_bytes(jpeg),
                              *orientation};
  const pipeline_status_t status = bitmap_create(decoder->decoding, plan, out, decoder->error);
  if (status != PIPELINE_OK) return status;
  const size_t row_bytes = (size_t)jpeg->image_width * 3;
  const bool inked = jpeg->num_components == 4;
  jpeg->out_color_space = inked ? JCS_CMYK : JCS_RGB;
  JSAMPARRAY inks =
      jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->image_width * 4, 1);
  if (jpeg->arith_code) count_implied_zeros(decoder);
  jpeg_start_decompress(jpeg); /* Where there are several scans, it reads them all. */
  if (!has_all_scans(jpeg)) {
    return error_set(decoder->error, PIPELINE_BAD_INPUT,
                     "the JPEG is cut short: it lacks some of its scans");
  }
  while (jpeg->output_scanline < jpeg->output_height) {
    JSAMPROW row = out->rgb + jpeg->output_scanline * row_bytes;
    jpeg_read_scanlines(jpeg, inked ? inks : &row, 1);
    /* Adobe's files, which are nearly all that use CMYK, hold the inks inverted. */
    for (size_t x = 0; inked && x < jpeg->image_width; x++) {
      rgb_from_inks(inks[0] + 4 * x, jpeg->saw_Adobe_marker, row + 3 * x);
    }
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

pipeline_status_t decode_jpeg(decoding_t *decoding, const void *data, size_t bytes, bitmap_t *out,
                              int *orientation, pipeline_error_t *error) {
  decoder_t decoder = {
      .progress = {.progress_monitor = on_progress}, .decoding = decoding, .error = error};
  decoder.jpeg.err = jpeg_std_error(&decoder.errors);
  decoder.errors.error_exit = on_error;
  decoder.errors.emit_message = on_message;
  read_guarded(&decoder, data, bytes, out, orientation);
  jpeg_destroy_decompress(&decoder.jpeg);
  return decoder.status;
}
