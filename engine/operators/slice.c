/* Operators that take tensors apart, which are views, and those that put them together. */
#include "engine/operators/operators.h"

static tensor_t slice_axis(tensor_t tensor, int axis, int64_t start, int64_t end, int64_t step) {
  const int64_t extent = tensor.shape.dims[axis];
  if (start < 0) start += extent;
  if (end < 0) end += extent;
  step = clamp_int(step, -INT32_MAX, INT32_MAX);
  start = clamp_int(start, 0, step > 0 ? extent : extent - 1);
  end = step > 0 ? clamp_int(end, 0, extent) : clamp_int(end, -1, extent - 1);
  int64_t distance = step > 0 ? end - start : start - end;
  int64_t count = extent && distance > 0 ? divide_up(distance, step > 0 ? step : -step) : 0;
  return tensor_slice(tensor, axis, start, count, step);
}

void lower_slice(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  ints_t starts = builder_list(builder, node, "starts", in[1]);
  ints_t ends = builder_list(builder, node, "ends", in[2]);
  ints_t axes = builder_list(builder, node, "axes", in[3]);
  ints_t steps = builder_ints(builder, in[4]);
  if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
      (steps.count && steps.count != starts.count)) {
    builder_fail(builder, PIPELINE_BAD_MODEL, "its starts, ends, axes and steps differ in length");
  }
  *out = in[0];
  for (size_t i = 0; i < starts.count && !builder->status; i++) {
    int axis = builder_axis(builder, axes.count ? axes.at[i] : (int64_t)i, in[0].shape.rank);
    int64_t step = steps.count ? steps.at[i] : 1;
    if (!step) builder_fail(builder, PIPELINE_BAD_MODEL, "it has a step of 0");
    if (step && !builder->status) *out = slice_axis(*out, axis, starts.at[i], ends.at[i], step);
  }
}

void lower_split(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  int axis = builder_axis(builder, node_int(node, "axis", 0), in[0].shape.rank);
  ints_t sizes = builder_list(builder, node, "split", in[1]);
  if (builder->status) return;
  const int64_t extent = in[0].shape.dims[axis];
  const int64_t even = divide_up(extent, (int64_t)node->output_count);
  bool fits = !sizes.count || sizes.count == node->output_count;
  int64_t start = 0;
  for (size_t i = 0; i < node->output_count && fits; i++) {
    int64_t size = sizes.count ? sizes.at[i] : min_int(even, extent - start);
    fits = size >= 0 && size <= extent - start;
    if (!fits) break;
    out[i] = tensor_slice(in[0], axis, start, size, 1);
    start += size;
  }
  if (fits && start == extent) return;
  builder_fail(builder, PIPELINE_BAD_INPUT, "its parts do not add up to axis %d of %s", axis,
               shape_text(&in[0].shape).text);
}

/* Extends `part` over `next`, if that follows it along the axis, as the pieces of a split do. */
static bool extend_part(tensor_t *part, tensor_t next, int axis) {
  const int32_t extent = next.shape.dims[axis];
  tensor_t moved = *part;
  const int64_t offset = part->offset + (int64_t)part->shape.dims[axis] * part->strides[axis];
  moved.offset = next.offset;
  moved.shape = next.shape;
  if (offset != next.offset || !tensors_are_same(&moved, &next)) return false;
  part->shape.dims[axis] += extent;
  return true;
}

tensor_t concatenate(builder_t *builder, const tensor_t *parts, size_t count, int64_t given_axis) {
  const dtype_t dtype = parts[0].buffer->dtype;
  int axis = builder_axis(builder, given_axis, parts[0].shape.rank);
  if (count == 1) return parts[0];
  shape_t shape = parts[0].shape;
  int64_t extent = 0;
  for (size_t i = 0; i < count; i++) {
    shape.dims[axis] = parts[i].shape.dims[axis];
    extent += shape.dims[axis];
    if (shape_equal(&shape, &parts[i].shape) && parts[i].buffer->dtype == dtype) continue;
    builder_fail(builder, PIPELINE_BAD_INPUT, "%s %s and %s %s cannot be joined on axis %d",
                 dtype_name(dtype), shape_text(&parts[0].shape).text,
                 dtype_name(parts[i].buffer->dtype), shape_text(&parts[i].shape).text, axis);
  }
  shape.dims[axis] = builder_dim(builder, extent);
  const tensor_t out = builder_new_like(builder, dtype, &shape, parts[0]);
  int64_t start = 0;
  for (size_t i = 0; i < count && !builder->status;) {
    tensor_t part = parts[i++];
    while (i < count && extend_part(&part, parts[i], axis)) i++;
    builder_concat(builder, tensor_slice(out, axis, start, part.shape.dims[axis], 1), part);
    start += part.shape.dims[axis];
  }
  return out;
}

void lower_concat(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  *out = concatenate(builder, in, node->input_count, node_int(node, "axis", 0));
}
