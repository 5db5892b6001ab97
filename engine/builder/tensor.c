#include "engine/builder/tensor.h"

#include <string.h>

#include "base/numbers.h"

tensor_t tensor_with_pitch(buffer_t *buffer, int32_t offset, const shape_t *shape, int64_t pitch) {
  tensor_t tensor = {buffer, offset, *shape, {0}};
  int64_t stride = 1;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    tensor.strides[axis] = (int32_t)min_int(stride, INT32_MAX);
    stride = saturating_multiply(stride, axis == shape->rank - 1 ? pitch : shape->dims[axis]);
  }
  return tensor;
}

tensor_t tensor_permute(tensor_t tensor, const int *order) {
  tensor_t out = tensor;
  for (int axis = 0; axis < tensor.shape.rank; axis++) {
    out.shape.dims[axis] = tensor.shape.dims[order[axis]];
    out.strides[axis] = tensor.strides[order[axis]];
  }
  return out;
}

tensor_t tensor_move_axis(tensor_t tensor, int from, int to) {
  int order[MAX_RANK] = {0};
  for (int axis = 0, next = 0; axis < tensor.shape.rank; axis++) {
    if (next == from) next++;
    order[axis] = axis == to ? from : next++;
  }
  return tensor_permute(tensor, order);
}

tensor_t tensor_slice(tensor_t tensor, int axis, int64_t start, int64_t count, int64_t step) {
  if (count && shape_elements(&tensor.shape)) {
    tensor.offset += (int32_t)(start * tensor.strides[axis]);
  }
  if (count > 1) tensor.strides[axis] = (int32_t)(step * tensor.strides[axis]);
  tensor.shape.dims[axis] = (int32_t)count;
  return tensor;
}

tensor_t tensor_insert_axis(tensor_t tensor, int axis) {
  int last = tensor.shape.rank++;
  tensor.shape.dims[last] = 1;
  tensor.strides[last] = 0;
  return tensor_move_axis(tensor, last, axis);
}

tensor_t tensor_remove_axis(tensor_t tensor, int axis) {
  tensor = tensor_move_axis(tensor, axis, tensor.shape.rank - 1);
  tensor.shape.rank--;
  return tensor;
}

tensor_t tensor_at(tensor_t tensor, int axis, int64_t position) {
  return tensor_remove_axis(tensor_slice(tensor, axis, position, 1, 1), axis);
}

bool tensor_broadcast(tensor_t tensor, const shape_t *shape, tensor_t *out) {
  int added = shape->rank - tensor.shape.rank;
  if (added < 0) return false;
  *out = (tensor_t){tensor.buffer, tensor.offset, *shape, {0}};
  for (int axis = 0; axis < tensor.shape.rank; axis++) {
    if (tensor.shape.dims[axis] == 1) continue;
    if (tensor.shape.dims[axis] != shape->dims[axis + added]) return false;
    out->strides[axis + added] = tensor.strides[axis];
  }
  return true;
}

/* Works from the last axis to the first. `run` is how many elements are left of a group of old axes
 * that are evenly spaced. */
bool tensor_reshape(tensor_t tensor, const shape_t *shape, tensor_t *out) {
  *out = tensor_with_pitch(tensor.buffer, tensor.offset, shape,
                           shape->rank ? shape->dims[shape->rank - 1] : 1);
  if (!shape_elements(shape)) return true;
  int old = tensor.shape.rank;
  int64_t run = 1;
  int64_t stride = 1;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    while (run % shape->dims[axis]) {
      if (tensor.shape.dims[--old] == 1) continue;
      if (run == 1) stride = tensor.strides[old];
      if (tensor.strides[old] != stride * run) return false;
      run *= tensor.shape.dims[old];
    }
    out->strides[axis] = (int32_t)clamp_int(stride, -INT32_MAX, INT32_MAX);
    run /= shape->dims[axis];
    stride *= shape->dims[axis];
  }
  return true;
}

row_order_t tensor_row_order(const tensor_t *tensor) {
  row_order_t order = {0};
  for (int axis = 0; axis < tensor->shape.rank; axis++) {
    int slot = axis;
    const bool moves = axis < tensor->shape.rank - 1 && tensor->shape.dims[axis] > 1;
    for (; moves && slot && tensor->strides[order.to_memory[slot - 1]] < tensor->strides[axis];
         slot--) {
      order.to_memory[slot] = order.to_memory[slot - 1];
    }
    order.to_memory[slot] = axis;
  }
  for (int slot = 0; slot < tensor->shape.rank; slot++) order.back[order.to_memory[slot]] = slot;
  return order;
}

/* Each axis of `tensor` must step along one axis of the origin, and never past the end of that. */
tensor_t tensor_at_origin(tensor_t tensor) {
  const tensor_t *origin = tensor.buffer->origin;
  if (!origin || !shape_elements(&tensor.shape)) return tensor;
  const view_t copy = view_dense(NULL, DTYPE_F32, &origin->shape);
  tensor_t moved = {origin->buffer, origin->offset, tensor.shape, {0}};
  int64_t reached[MAX_RANK] = {0};
  for (int along = 0; along < origin->shape.rank; along++) {
    reached[along] = tensor.offset / copy.strides[along] % origin->shape.dims[along];
    moved.offset += (int32_t)reached[along] * origin->strides[along];
  }
  for (int axis = 0; axis < tensor.shape.rank; axis++) {
    if (tensor.shape.dims[axis] == 1) continue;
    if (tensor.strides[axis] < 1) return tensor;
    int along = 0;
    while (copy.strides[along] > tensor.strides[axis]) along++;
    const int32_t step = tensor.strides[axis] / copy.strides[along];
    reached[along] += (int64_t)step * (tensor.shape.dims[axis] - 1);
    if (tensor.strides[axis] % copy.strides[along] || reached[along] >= origin->shape.dims[along]) {
      return tensor;
    }
    moved.strides[axis] = step * origin->strides[along];
  }
  return moved;
}

bool tensor_is_channels_last(const tensor_t *tensor) {
  return tensor->shape.rank >= 3 && tensor->shape.dims[1] > 1 && tensor->strides[1] == 1;
}

bool tensors_are_same(const tensor_t *a, const tensor_t *b) {
  return a->buffer == b->buffer && a->offset == b->offset && shape_equal(&a->shape, &b->shape) &&
         memcmp(a->strides, b->strides, a->shape.rank * sizeof a->strides[0]) == 0;
}
