#include "cli/video/frame.h"

#include <stdlib.h>
#include <string.h>

#include "cli/video/ffmpeg.h"

enum { RGB_BYTES = 3 };

/* How to walk the stored frame so as to read it upright. */
typedef struct orientation {
  bool by_columns; /* An upright row is a stored column. */
  bool from_right;
  bool from_bottom;
} orientation_t;

/* The matrix takes a stored (x, y) to (a x + c y, b x + d y). It is rounded to quarter turns. */
static orientation_t orientation_of(const int32_t *matrix) {
  if (!matrix) return (orientation_t){0};
  const int64_t a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
  return llabs(b) > llabs(a) ? (orientation_t){true, b < 0, c < 0}
                             : (orientation_t){false, a < 0, d < 0};
}

static bool is_upright(orientation_t orientation) {
  return !orientation.by_columns && !orientation.from_right && !orientation.from_bottom;
}

/* A video that names no matrix is taken for BT.601, as FFmpeg and OpenCV take it. */
static bool is_bt601(enum AVColorSpace space) {
  return space == AVCOL_SPC_UNSPECIFIED || space == AVCOL_SPC_BT470BG ||
         space == AVCOL_SPC_SMPTE170M;
}

static bool is_i420(const AVFrame *planes) {
  return planes->format == AV_PIX_FMT_YUV420P && planes->color_range != AVCOL_RANGE_JPEG &&
         (is_bt601(planes->colorspace) || planes->colorspace == AVCOL_SPC_BT709) &&
         planes->width % 2 == 0 && planes->height % 2 == 0 && planes->linesize[0] > 0 &&
         planes->linesize[1] > 0 && planes->linesize[1] == planes->linesize[2];
}

static pipeline_input_t i420_input(const AVFrame *planes) {
  return (pipeline_input_t){.size = sizeof(pipeline_input_t),
                            .kind = PIPELINE_INPUT_PIXELS,
                            .data = planes->data[0],
                            .bytes = (size_t)planes->linesize[0] * planes->height,
                            .width = planes->width,
                            .height = planes->height,
                            .stride = planes->linesize[0],
                            .format = is_bt601(planes->colorspace) ? PIPELINE_PIXELS_I420_BT601
                                                                   : PIPELINE_PIXELS_I420_BT709,
                            .chroma = planes->data[1],
                            .chroma_v = planes->data[2],
                            .chroma_bytes = (size_t)planes->linesize[1] * planes->height / 2,
                            .chroma_stride = planes->linesize[1]};
}

void converter_clear(converter_t *converter) {
  if (converter->scaler) swscale.sws_freeContext(converter->scaler);
  if (converter->scaled) avutil.av_frame_free(&converter->scaled);
  converter->scaler = NULL;
}

/* A video may change its size or its format at any frame. */
static pipeline_status_t fit_scaler(converter_t *converter, const AVFrame *planes,
                                    pipeline_error_t *error) {
  const int width = planes->width;
  const int height = planes->height;
  if (converter->scaler && converter->source_format == planes->format &&
      converter->scaled->width == width && converter->scaled->height == height) {
    return PIPELINE_OK;
  }
  converter_clear(converter);
  AVFrame *scaled = converter->scaled = avutil.av_frame_alloc();
  if (!scaled) return error_no_memory(error);
  scaled->width = width;
  scaled->height = height;
  scaled->format = AV_PIX_FMT_RGB24;
  if (avutil.av_frame_get_buffer(scaled, 0) < 0) return error_no_memory(error);
  converter->source_format = planes->format;
  /* Chroma is repeated, as the library does it, so that both ways give the same pixels. */
  converter->scaler =
      swscale.sws_getContext(width, height, planes->format, width, height, AV_PIX_FMT_RGB24,
                             SWS_POINT | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT, NULL, NULL, NULL);
  if (converter->scaler) return PIPELINE_OK;
  return error_set(error, PIPELINE_UNSUPPORTED, "FFmpeg cannot turn the video's pixels into RGB");
}

/* Converts the colours, into `converter->scaled`. */
static pipeline_status_t scale(converter_t *converter, const AVFrame *planes,
                               pipeline_error_t *error) {
  enum { UNCHANGED = 1 << 16 };
  const pipeline_status_t status = fit_scaler(converter, planes, error);
  if (status != PIPELINE_OK) return status;
  const int *matrix = swscale.sws_getCoefficients(planes->colorspace);
  /* Grey that states no range is nearly always full. */
  const bool is_full = planes->color_range == AVCOL_RANGE_JPEG ||
                       (planes->color_range == AVCOL_RANGE_UNSPECIFIED && !planes->data[1]);
  swscale.sws_setColorspaceDetails(converter->scaler, matrix, is_full, matrix, true, 0, UNCHANGED,
                                   UNCHANGED);
  const int rows =
      swscale.sws_scale(converter->scaler, (const uint8_t *const *)planes->data, planes->linesize,
                        0, planes->height, converter->scaled->data, converter->scaled->linesize);
  if (rows == planes->height) return PIPELINE_OK;
  return error_set(error, PIPELINE_UNSUPPORTED, "FFmpeg cannot turn the video's pixels into RGB");
}

static void copy_upright(const AVFrame *from, orientation_t orientation, pipeline_input_t *rgb) {
  const ptrdiff_t across = orientation.from_right ? -RGB_BYTES : RGB_BYTES;
  const ptrdiff_t down = orientation.from_bottom ? -from->linesize[0] : from->linesize[0];
  const uint8_t *corner = from->data[0] -
                          (orientation.from_right ? across * (from->width - 1) : 0) -
                          (orientation.from_bottom ? down * (from->height - 1) : 0);
  const ptrdiff_t next_pixel = orientation.by_columns ? down : across;
  const ptrdiff_t next_row = orientation.by_columns ? across : down;
  const int32_t width = rgb->width;
  uint8_t *to = (uint8_t *)rgb->data;
  for (int32_t y = 0; y < rgb->height; y++) {
    const uint8_t *row = corner + y * next_row;
    for (int32_t x = 0; x < width; x++, to += RGB_BYTES) {
      memcpy(to, row + x * next_pixel, RGB_BYTES);
    }
  }
}

static pipeline_status_t make_rgb(frame_t *frame, converter_t *converter, orientation_t orientation,
                                  pipeline_error_t *error) {
  const AVFrame *planes = frame->planes;
  const pipeline_status_t status = scale(converter, planes, error);
  if (status != PIPELINE_OK) return status;
  const size_t bytes = (size_t)planes->width * planes->height * RGB_BYTES;
  frame->rgb = (pipeline_input_t){.size = sizeof frame->rgb,
                                  .kind = PIPELINE_INPUT_PIXELS,
                                  .data = malloc(bytes),
                                  .bytes = bytes,
                                  .width = orientation.by_columns ? planes->height : planes->width,
                                  .height = orientation.by_columns ? planes->width : planes->height,
                                  .format = PIPELINE_PIXELS_RGB};
  if (!frame->rgb.data) return error_no_memory(error);
  copy_upright(converter->scaled, orientation, &frame->rgb);
  return PIPELINE_OK;
}

pipeline_status_t frame_convert(frame_t *frame, converter_t *converter, pipeline_error_t *error) {
  const orientation_t orientation = orientation_of(converter->display_matrix);
  if (is_upright(orientation) && is_i420(frame->planes)) {
    frame->input = i420_input(frame->planes);
    return converter->wants_rgb ? make_rgb(frame, converter, orientation, error) : PIPELINE_OK;
  }
  const pipeline_status_t status = make_rgb(frame, converter, orientation, error);
  frame->input = frame->rgb;
  avutil.av_frame_free(&frame->planes);
  return status;
}

void frame_free(frame_t *frame) {
  if (!frame) return;
  if (frame->planes) avutil.av_frame_free(&frame->planes);
  free((void *)frame->rgb.data);
  free(frame);
}
