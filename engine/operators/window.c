/* The geometry that convolutions and pools share. */
#include "engine/operators/operators.h"

enum { WINDOW_LIMIT = 1 << 14 };

tensor_t tensor_as_image(tensor_t tensor) {
  if (tensor.shape.rank == 3) tensor = tensor_insert_axis(tensor, 2);
  return tensor_move_axis(tensor, 1, 3);
}

tensor_t tensor_from_image(tensor_t image, int rank) {
  tensor_t tensor = tensor_move_axis(image, 3, 1);
  return rank == 3 ? tensor_remove_axis(tensor, 2) : tensor;
}

/* Reads entries `first` on into the last `axes` of a pair. */
static bool read_pair(ints_t list, size_t total, size_t first, int axes, int32_t least,
                      int32_t pair[2]) {
  pair[0] = pair[1] = least;
  if (!list.count) return true;
  if (list.count != total) return false;
  for (int i = 0; i < axes; i++) {
    int64_t value = list.at[first + i];
    if (value < least || value > WINDOW_LIMIT) return false;
    pair[2 - axes + i] = (int32_t)value;
  }
  return true;
}

pipeline_status_t window_read(const node_t *node, int rank, const int32_t size[2], window_t *out,
                              pipeline_error_t *error) {
  const size_t axes = (size_t)rank - 2;
  const ints_t pads = node_ints(node, "pads");
  *out = (window_t){.size = {size[0], size[1]}};
  if (min_int(size[0], size[1]) >= 1 && max_int(size[0], size[1]) <= WINDOW_LIMIT &&
      read_pair(node_ints(node, "strides"), axes, 0, rank - 2, 1, out->stride) &&
      read_pair(node_ints(node, "dilations"), axes, 0, rank - 2, 1, out->dilation) &&
      read_pair(pads, 2 * axes, 0, rank - 2, 0, out->pad_before) &&
      read_pair(pads, 2 * axes, axes, rank - 2, 0, out->pad_after)) {
    return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_BAD_MODEL,
                   "its window, strides, dilations or pads are malformed, or over %d",
                   WINDOW_LIMIT);
}

shape_t window_fit(builder_t *builder, const node_t *node, const shape_t *image, window_t *window) {
  const bool lower = node_text_is(node, "auto_pad", "", "SAME_LOWER");
  const bool same = lower || node_text_is(node, "auto_pad", "", "SAME_UPPER");
  shape_t out = *image;
  for (int axis = 0; axis < 2; axis++) {
    const int64_t extent = image->dims[1 + axis];
    const int64_t stride = window->stride[axis];
    const int64_t reach = (int64_t)(window->size[axis] - 1) * window->dilation[axis] + 1;
    if (same) {
      int64_t total = max_int(0, (divide_up(extent, stride) - 1) * stride + reach - extent);
      window->pad_before[axis] = (int32_t)((total + lower) / 2);
      window->pad_after[axis] = (int32_t)total - window->pad_before[axis];
    }
    int64_t room = extent + window->pad_before[axis] + window->pad_after[axis] - reach;
    if (room < 0 || !extent) {
      builder_fail(builder, PIPELINE_BAD_INPUT, "its %dx%d input is smaller than its window",
                   image->dims[1], image->dims[2]);
      return out;
    }
    int64_t steps = room / stride;
    /* A last, partial window counts only if it starts on the image. */
    if (node_int(node, "ceil_mode", 0) && room % stride) {
      steps += (steps + 1) * stride < extent + window->pad_before[axis];
    }
    out.dims[1 + axis] = builder_dim(builder, steps + 1);
  }
  return out;
}
