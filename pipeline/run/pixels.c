#include "pipeline/run/pixels.h"

#include <math.h>

#include "base/numbers.h"
#include "pipeline/image/image.h"
#include "pipeline/run/tensors.h"

typedef struct pixel_format {
  pixels_t layout;   /* For video, that of the luma. */
  const char *video; /* "NV12" or "I420", or else NULL. */
  int chroma_planes;
  double red_share; /* In luma. */
  double blue_share;
} pixel_format_t;

static const pixel_format_t formats[] = {
    [PIPELINE_PIXELS_RGB] = {{.pixel_bytes = 3, .channel_offsets = {0, 1, 2}}},
    [PIPELINE_PIXELS_BGR] = {{.pixel_bytes = 3, .channel_offsets = {2, 1, 0}}},
    [PIPELINE_PIXELS_RGBX] = {{.pixel_bytes = 4, .channel_offsets = {0, 1, 2}}},
    [PIPELINE_PIXELS_BGRX] = {{.pixel_bytes = 4, .channel_offsets = {2, 1, 0}}},
    [PIPELINE_PIXELS_GRAY] = {{.pixel_bytes = 1}},
    [PIPELINE_PIXELS_NV12_BT601] = {{.pixel_bytes = 1}, "NV12", 1, 0.299, 0.114},
    [PIPELINE_PIXELS_NV12_BT709] = {{.pixel_bytes = 1}, "NV12", 1, 0.2126, 0.0722},
    [PIPELINE_PIXELS_I420_BT601] = {{.pixel_bytes = 1}, "I420", 2, 0.299, 0.114},
    [PIPELINE_PIXELS_I420_BT709] = {{.pixel_bytes = 1}, "I420", 2, 0.2126, 0.0722},
};

/* ---- Checking -------------------------------------------------------------------------------- */

/* The bytes from the first of `rows` rows to the end of the last, or 0 if `stride` cannot be
 * theirs. */
static size_t span_of(size_t rows, size_t row_bytes, size_t stride) {
  return stride < row_bytes || stride > INT32_MAX ? 0 : stride * (rows - 1) + row_bytes;
}

/* What is wrong with the planes that the input gives, or NULL. */
static const char *fault_in_planes(const pipeline_input_t *input, const pixel_format_t *format) {
  if (!format->video && (input->chroma || input->chroma_v)) return "only video has such planes";
  if (format->chroma_planes == 1 && input->chroma_v) return "NV12 has U and V in 'chroma' alone";
  if (format->chroma_planes == 2 && !input->chroma != !input->chroma_v) return "I420 needs both";
  return NULL;
}

/* Checks a video frame's chroma, and settles `chroma_stride`. If the planes lie apart it narrows
 * `chroma_bytes`, and otherwise it lengthens `*span`, the luma's, to that of the whole frame. */
static pipeline_status_t read_chroma(pipeline_input_t *input, const pixel_format_t *format,
                                     size_t stride, size_t *span, pipeline_error_t *error) {
  if ((input->width | input->height) & 1) {
    return error_set(error, PIPELINE_BAD_INPUT, "input '%s' is %dx%d, but %s needs even sides",
                     input->name, input->width, input->height, format->video);
  }
  const size_t planes = format->chroma_planes;
  if (!input->chroma_stride && stride % planes) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "input '%s' has an odd stride, so it needs a 'chroma_stride'", input->name);
  }
  if (!input->chroma_stride) input->chroma_stride = stride / planes;
  const size_t rows = input->height / 2;
  const size_t row_bytes = input->width / planes;
  const size_t chroma_span =
      span_of(input->chroma ? rows : planes * rows, row_bytes, input->chroma_stride);
  if (!chroma_span) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "input '%s' has a 'chroma_stride' of %zu, which cannot hold rows of %zu bytes",
                     input->name, input->chroma_stride, row_bytes);
  }
  if (input->chroma && input->chroma_bytes < chroma_span) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "input '%s' has %zu 'chroma_bytes', but %zu rows at a stride of %zu need %zu",
                     input->name, input->chroma_bytes, rows, input->chroma_stride, chroma_span);
  }
  if (input->chroma) input->chroma_bytes = chroma_span;
  if (!input->chroma) *span = stride * input->height + chroma_span;
  return PIPELINE_OK;
}

pipeline_status_t pixels_read(pipeline_input_t *input, pixels_t *pixels, pipeline_error_t *error) {
  if (input->kind != PIPELINE_INPUT_PIXELS || (unsigned)input->format >= COUNT_OF(formats)) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "input '%s' must be an encoded image on the host, or pixels of a known format",
                     input->name);
  }
  const pixel_format_t *format = &formats[input->format];
  const char *fault = fault_in_planes(input, format);
  if (fault) {
    return error_set(error, PIPELINE_BAD_INPUT, "input '%s' has a 'chroma%s', but %s", input->name,
                     input->chroma_v ? "_v" : "", fault);
  }
  pipeline_status_t status = image_check_size(input->width, input->height, error);
  if (status != PIPELINE_OK) return status;
  *pixels = format->layout;
  const size_t packed = (size_t)input->width * pixels->pixel_bytes;
  const size_t stride = input->stride ? input->stride : packed;
  size_t span = span_of(input->height, packed, stride);
  if (span && format->video) status = read_chroma(input, format, stride, &span, error);
  if (status != PIPELINE_OK) return status;
  if (!span || input->bytes < span) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "input '%s' has %zu bytes and a stride of %zu, which cannot hold %dx%d pixels",
                     input->name, input->bytes, stride, input->width, input->height);
  }
  pixels->width = input->width;
  pixels->height = input->height;
  pixels->row_bytes = (int32_t)stride;
  input->bytes = span;
  return PIPELINE_OK;
}

/* ---- Converting video ------------------------------------------------------------------------ */

static int32_t fixed_point(double number) {
  return (int32_t)lround(number * (1 << YUV_FRACTION_BITS));
}

/* Limited range has 219 levels of luma, and 112 of chroma on each side of grey. */
static yuv_matrix_t matrix_of(const pixel_format_t *format) {
  const double red = 255.0 / 112 * (1 - format->red_share);
  const double blue = 255.0 / 112 * (1 - format->blue_share);
  const double green_share = 1 - format->red_share - format->blue_share;
  return (yuv_matrix_t){.luma = fixed_point(255.0 / 219),
                        .v_to_red = fixed_point(red),
                        .u_to_green = fixed_point(-blue * format->blue_share / green_share),
                        .v_to_green = fixed_point(-red * format->red_share / green_share),
                        .u_to_blue = fixed_point(blue)};
}

/* Gives the device's address of a plane that lies apart, which is uploaded if need be. */
static pipeline_status_t plane_on_device(seat_t *seat, const pipeline_input_t *input,
                                         const void *plane, const void **out,
                                         pipeline_error_t *error) {
  *out = plane;
  if (input->memory == PIPELINE_MEMORY_DEVICE) return PIPELINE_OK;
  const pipeline_status_t status = bytes_to_device(seat, plane, input->chroma_bytes, out, error);
  return status ? error_prefix(error, status, "input '%s'", input->name) : status;
}

/* Makes views of Y, U and V on the device. */
static pipeline_status_t find_planes(seat_t *seat, const pipeline_input_t *input,
                                     const pixels_t *luma, view_t *planes,
                                     pipeline_error_t *error) {
  const bool by_turns = formats[input->format].chroma_planes == 1;
  const shape_t halved = {2, {luma->height / 2, luma->width / 2}};
  const void *u = NULL;
  const void *v = NULL;
  pipeline_status_t status = PIPELINE_OK;
  if (input->chroma) status = plane_on_device(seat, input, input->chroma, &u, error);
  if (input->chroma_v && !status) status = plane_on_device(seat, input, input->chroma_v, &v, error);
  if (status != PIPELINE_OK) return status;
  if (!u) u = luma->data + (size_t)luma->row_bytes * luma->height;
  if (!v) v = (const uint8_t *)u + (by_turns ? 1 : input->chroma_stride * halved.dims[0]);
  planes[0] = (view_t){
      (void *)luma->data, DTYPE_U8, {2, {luma->height, luma->width}}, {luma->row_bytes, 1}};
  planes[1] =
      (view_t){(void *)u, DTYPE_U8, halved, {(int32_t)input->chroma_stride, by_turns ? 2 : 1}};
  planes[2] = planes[1];
  planes[2].data = (void *)v;
  return PIPELINE_OK;
}

/* Replaces `pixels`, the luma, with RGB whose rows are padded to whole patches. */
static pipeline_status_t convert_video(seat_t *seat, const pipeline_input_t *input,
                                       pixels_t *pixels, pipeline_error_t *error) {
  kernel_t kernel = {KERNEL_FORMULA,
                     .formula = {FORMULA_YUV, .yuv = matrix_of(&formats[input->format])}};
  const int32_t patches = (int32_t)divide_up(pixels->width, YUV_PATCH_WIDTH);
  const int32_t row_words = patches * YUV_PATCH_WORDS;
  view_t words;
  pipeline_status_t status = find_planes(seat, input, pixels, kernel.in, error);
  if (status == PIPELINE_OK) {
    status = view_claim(seat, DTYPE_I32, &(shape_t){2, {pixels->height, row_words}}, &words, error);
  }
  if (status != PIPELINE_OK) return status;
  kernel.out = (view_t){
      words.data, DTYPE_I32, {2, {pixels->height / 2, patches}}, {2 * row_words, YUV_PATCH_WORDS}};
  *pixels = (pixels_t){words.data,      pixels->width,
                       pixels->height,  row_words * (int32_t)sizeof(int32_t),
                       SAMPLE_CHANNELS, {0, 1, 2}};
  return kernel_launch(&seat->launcher, &kernel, error);
}

pipeline_status_t pixels_enter(seat_t *seat, const pipeline_input_t *input, const pixels_t *read,
                               const void *device, pixels_t *on_device, cell_t *out,
                               pipeline_error_t *error) {
  const point_t size = {read->width, read->height};
  *on_device = *read;
  on_device->data = device;
  *out = (cell_t){KIND_IMAGE,
                  .image = {on_device, transform_scaling(size, (point_t){0, 0}), size.x, size.y}};
  return formats[input->format].video ? convert_video(seat, input, on_device, error) : PIPELINE_OK;
}
