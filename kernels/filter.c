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
  if (format->kernel == KERNEL_DEPTHWISE) {
    packed.outputs = shape->groups;
    packed.groups = 1;
  }
  return packed;
}

int64_t filter_packed_elements(const filter_shape_t *shape, const filter_format_t *format) {
  filter_shape_t packed = as_packed(shape, format);
  return packed.groups * round_up(packed.outputs, format->panel) * packed.size[0] * packed.size[1] *
         round_up(packed.inputs, format->input_multiple);
}

void filter_pack(const filter_shape_t *shape, const filter_format_t *format, filter_reader_t *read,
                 const void *source, float *line, dtype_t dtype, void *packed) {
  const filter_shape_t filter = as_packed(shape, format);
  const int64_t taps = (int64_t)filter.size[0] * filter.size[1];
  const int64_t tap_elements = round_up(filter.inputs, format->input_multiple) * format->panel;
  const int64_t panels = divide_up(filter.outputs, format->panel);
  for (int32_t output = 0; output < filter.groups * filter.outputs; output++) {
    int32_t in_group = output % filter.outputs;
    int64_t panel = output / filter.outputs * panels + in_group / format->panel;
    for (int32_t tap = 0; tap < taps; tap++) {
      read(source, output, tap / filter.size[1], tap % filter.size[1], line);
      int64_t first = (panel * taps + tap) * tap_elements + in_group % format->panel;
      for (int32_t input = 0; input < filter.inputs; input++) {
        store_float(packed, dtype, (int32_t)first + input * format->panel, line[input]);
      }
    }
  }
}
