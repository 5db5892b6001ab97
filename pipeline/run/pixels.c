#include "pipeline/run/pixels.h"

#include "base/numbers.h"
#include "pipeline/image/image.h"
#include "pipeline/run/tensors.h"

static bool is_nv12(pipeline_pixel_format_t format) {
  return format == PIPELINE_PIXELS_NV12_BT601 || format == PIPELINE_PIXELS_NV12_BT709;
}

pipeline_status_t pixels_read(pipeline_input_t *input, pixels_t *pixels, pipeline_error_t *error) {
  static const pixels_t formats[] = {
      [PIPELINE_PIXELS_RGB] = {.pixel_bytes = 3, .channel_offsets = {0, 1, 2}},
      [PIPELINE_PIXELS_BGR] = {.pixel_bytes = 3, .channel_offsets = {2, 1, 0}},
      [PIPELINE_PIXELS_RGBX] = {.pixel_bytes = 4, .channel_offsets = {0, 1, 2}},
      [PIPELINE_PIXELS_BGRX] = {.pixel_bytes = 4, .channel_offsets = {2, 1, 0}},
      [PIPELINE_PIXELS_GRAY] = {.pixel_bytes = 1},
      [PIPELINE_PIXELS_NV12_BT601] = {.pixel_bytes = 1},
      [PIPELINE_PIXELS_NV12_BT709] = {.pixel_bytes = 1},
  };
  if (input->kind != PIPELINE_INPUT_PIXELS || (unsigned)input->format >= COUNT_OF(formats)) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "input '%s' must be an encoded image on the host, or pixels of a known format",
                     input->name);
  }
  pipeline_status_t status = image_check_size(input->width, input->height, error);
  if (status != PIPELINE_OK) return status;
  const bool nv12 = is_nv12(input->format);
  if (nv12 && (input->width | input->height) & 1) {
    return error_set(error, PIPELINE_BAD_INPUT, "input '%s' is %dx%d, but NV12 needs even sides",
                     input->name, input->width, input->height);
  }
  *pixels = formats[input->format];
  const size_t packed = (size_t)input->width * pixels->pixel_bytes;
  const size_t stride = input->stride ? input->stride : packed;
  const size_t span = stride * (input->height + (nv12 ? input->height / 2 : 0) - 1) + packed;
  if (stride < packed || stride > INT32_MAX || input->bytes < span) {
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

static pipeline_status_t convert_nv12(seat_t *seat, pipeline_pixel_format_t format,
                                      pixels_t *pixels, pipeline_error_t *error) {
  static const luma_weights_t bt601 = {0.299f, 0.114f};
  static const luma_weights_t bt709 = {0.2126f, 0.0722f};
  const shape_t shape = {3, {pixels->height, pixels->width, SAMPLE_CHANNELS}};
  kernel_t kernel = {
      KERNEL_FORMULA, .in = {{(void *)pixels->data, DTYPE_U8, shape, {pixels->row_bytes, 1, 0}}},
      .formula = {FORMULA_NV12, .luma = format == PIPELINE_PIXELS_NV12_BT601 ? bt601 : bt709}};
  const pipeline_status_t status = view_claim(seat, DTYPE_U8, &shape, &kernel.out, error);
  if (status != PIPELINE_OK) return status;
  *pixels =
      (pixels_t){kernel.out.data, pixels->width, pixels->height, pixels->width * SAMPLE_CHANNELS,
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
  return is_nv12(input->format) ? convert_nv12(seat, input->format, on_device, error) : PIPELINE_OK;
}
