#include "kernels/filter.h"

#include "base/numbers.h"
#include "kernels/shared/element.h"

bool filter_is_depthwise(const filter_shape_t *shape) {
  return shape->groups > 1 && shape->inputs == 1 && shape->outputs == 1;
}

filter_format_t filter_format_depthwise(const filter_shape_t *shape) {
  return (filter_format_t){KERNEL_DEPTHWISE, (int32_t)round_up(shape->groups, CHANNEL_GROUP), 1};
}

static filter_shape_t as_packed(const filter_shape_t *shape, const filter_format_t *format) {
  filter_shape_t packed = *shape;
  if (format->kernel == KERNEL_DEPTHWISE || format->bundle) {
    packed.outputs *= shape->groups;
    packed.groups = 1;
  }
  return packed;
}

static int64_t panels_in_group(const filter_shape_t *packed, const filter_format_t *format) {
  return divide_up(round_up(packed->outputs, max_int(format->output_multiple, 1)), format->panel);
}

int64_t filter_panel_count(const filter_shape_t *shape, const filter_format_t *format) {
  const filter_shape_t packed = as_packed(shape, format);
  return packed.groups * panels_in_group(&packed, format);
}

static int32_t padded_inputs(const filter_shape_t *shape, const filter_format_t *format) {
  return format->bundle ? format->bundle : (int32_t)round_up(shape->inputs, format->input_multiple);
}

int64_t filter_panel_elements(const filter_shape_t *shape, const filter_format_t *format) {
  return (int64_t)padded_inputs(shape, format) * shape->size[0] * shape->size[1] * format->panel;
}

static void pack_output(const filter_packer_t *packer, int32_t output, int32_t first,
                        void *packed) {
  const filter_shape_t *shape = &packer->shape;
  const int32_t step = packer->format.panel;
  const int32_t bundle = packer->format.bundle;
  const int32_t tap_elements = padded_inputs(shape, &packer->format) * step;
  if (bundle) first += output / shape->outputs * shape->inputs % bundle * step;
  const dtype_t dtype = packer->dtype;
  for (int32_t tap = 0; tap < shape->size[0] * shape->size[1]; tap++) {
    packer->read(packer->source, output, tap / shape->size[1], tap % shape->size[1], packer->line);
    for (int32_t input = 0; input < shape->inputs; input++) {
      store_float(packed, dtype, first + tap * tap_elements + input * step, packer->line[input]);
    }
  }
}

void filter_pack(const filter_packer_t *packer, int64_t first, int64_t count, void *packed) {
  const filter_shape_t filter = as_packed(&packer->shape, &packer->format);
  const int32_t width = packer->format.panel;
  const int64_t in_group = panels_in_group(&filter, &packer->format);
  const int64_t elements = filter_panel_elements(&packer->shape, &packer->format);
  for (int64_t panel = first; panel < first + count; panel++) {
    const int64_t start = panel % in_group * width;
    for (int64_t i = 0; i < min_int(width, filter.outputs - start); i++) {
      pack_output(packer, (int32_t)(panel / in_group * filter.outputs + start + i),
                  (int32_t)((panel - first) * elements + i), packed);
    }
  }
}
