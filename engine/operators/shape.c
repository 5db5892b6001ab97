/* Operators that read or rearrange a shape. Nearly all of them give a view. */
#include "engine/operators/operators.h"

static int64_t clamp_position(int64_t position, int rank) {
  return clamp_int(position < 0 ? position + rank : position, 0, rank);
}

void lower_shape(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const shape_t *shape = &in[0].shape;
  int64_t start = clamp_position(node_int(node, "start", 0), shape->rank);
  int64_t end = clamp_position(node_int(node, "end", shape->rank), shape->rank);
  int64_t dims[MAX_RANK];
  int32_t count = 0;
  for (int64_t axis = start; axis < end; axis++) dims[count++] = shape->dims[axis];
  *out = builder_constant(builder, DTYPE_I64, &(shape_t){1, {count}}, dims);
}

void lower_size(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  (void)node;
  *out = builder_number(builder, DTYPE_I64, shape_elements(&in[0].shape));
}

/* An exporter writes a fixed batch into a Reshape's constant sizes, nearly always as the first.
 * Whether this guess is right is for rows_are_independent to say. */
static void stack_rows(const builder_t *builder, const node_t *node, tensor_t in, int free_axis,
                       shape_t *shape) {
  const value_t *sizes = node->inputs[1];
  if (builder->stacking <= 1 || !sizes || !sizes->constant || !shape->rank || !in.shape.rank) {
    return;
  }
  const int64_t stacked = (int64_t)shape->dims[0] * builder->stacking;
  const bool lacks_rows =
      free_axis < 0 ? shape_elements(shape) * builder->stacking == shape_elements(&in.shape)
                    : free_axis > 0 && stacked == in.shape.dims[0];
  if (lacks_rows) shape->dims[0] = (int32_t)stacked;
}

shape_t reshaped_shape(builder_t *builder, const node_t *node, tensor_t data, tensor_t sizes) {
  ints_t asked = builder_ints(builder, sizes);
  int64_t dims[MAX_RANK] = {0};
  int free_axis = -1;
  for (int axis = 0; axis < min_int(asked.count, MAX_RANK); axis++) {
    dims[axis] = asked.at[axis];
    if (dims[axis] == 0 && !node_int(node, "allowzero", 0) && axis < data.shape.rank) {
      dims[axis] = data.shape.dims[axis];
    } else if (dims[axis] == -1 && free_axis < 0) {
      free_axis = axis;
      dims[axis] = 1;
    }
  }
  shape_t shape = builder_shape(builder, (ints_t){asked.count, dims});
  if (builder->status) return shape;
  stack_rows(builder, node, data, free_axis, &shape);
  if (free_axis >= 0) {
    shape.dims[free_axis] =
        (int32_t)(shape_elements(&data.shape) / max_int(shape_elements(&shape), 1));
  }
  return shape;
}

void lower_reshape(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const shape_t shape = reshaped_shape(builder, node, in[0], in[1]);
  if (builder->status) return;
  *out = builder_reshape(builder, in[0], &shape);
  if (builder->status) return;
  /* Exporters merge axes only to split them again, as for attention's heads. Remembering a copy's
   * origin lets the second Reshape view the original, and then nothing reads the copy. */
  if (out->buffer != in[0].buffer) out->buffer->origin = &in[0];
  *out = tensor_at_origin(*out);
}

void lower_flatten(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const shape_t *shape = &in[0].shape;
  int64_t given = node_int(node, "axis", 1);
  int axis = given == shape->rank ? shape->rank : builder_axis(builder, given, shape->rank);
  const int64_t dims[] = {shape_span(shape, 0, axis), shape_span(shape, axis, shape->rank)};
  shape_t flat = builder_shape(builder, (ints_t){2, dims});
  *out = builder_reshape(builder, in[0], &flat);
}

void lower_squeeze(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  unsigned axes =
      builder_axes(builder, builder_list(builder, node, "axes", in[1]), in[0].shape.rank);
  *out = in[0];
  for (int axis = in[0].shape.rank - 1; axis >= 0; axis--) {
    bool single = in[0].shape.dims[axis] == 1;
    if (axes ? !(axes >> axis & 1) : !single) continue;
    if (!single) {
      builder_fail(builder, PIPELINE_BAD_INPUT, "axis %d of %s is not 1", axis,
                   shape_text(&in[0].shape).text);
    }
    *out = tensor_remove_axis(*out, axis);
  }
}

void lower_unsqueeze(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  ints_t listed = builder_list(builder, node, "axes", in[1]);
  size_t rank = in[0].shape.rank + listed.count;
  if (rank > MAX_RANK) {
    builder_fail(builder, PIPELINE_UNSUPPORTED, "it would give %zu axes, and the limit is %d", rank,
                 MAX_RANK);
    return;
  }
  unsigned axes = builder_axes(builder, listed, (int)rank);
  *out = in[0];
  for (int axis = 0; axis < (int)rank; axis++) {
    if (axes >> axis & 1) *out = tensor_insert_axis(*out, axis);
  }
}

void lower_transpose(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int rank = in[0].shape.rank;
  ints_t given = node_ints(node, "perm");
  if (given.count && builder_axes(builder, given, rank) != (1U << rank) - 1) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "its order does not fit %s",
                 shape_text(&in[0].shape).text);
    return;
  }
  if (builder->status) return;
  int order[MAX_RANK] = {0};
  for (int axis = 0; axis < rank; axis++) {
    order[axis] = given.count ? builder_axis(builder, given.at[axis], rank) : rank - 1 - axis;
  }
  *out = tensor_permute(in[0], order);
}

/* With `batches`, the first axis becomes the matrices' rows. With `matrices` they are then
 * transposed. */
void lower_turn_matrices(builder_t *builder, const node_t *node, const tensor_t *in,
                         tensor_t *out) {
  (void)builder;
  const int last = in[0].shape.rank - 1;
  *out = in[0];
  if (last > 0 && node_int(node, "batches", 0)) *out = tensor_move_axis(*out, 0, last - 1);
  if (last > 0 && node_int(node, "matrices", 0)) *out = tensor_move_axis(*out, last - 1, last);
}

/* Adds last axes of 1, until the first input starts at `axis` of the second when broadcast. */
void lower_align(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int rank = in[1].shape.rank;
  *out = in[0];
  if (out->shape.rank >= rank) return;
  const int axis = builder_axis(builder, node_int(node, "axis", 0), rank);
  while (out->shape.rank < rank - axis) *out = tensor_insert_axis(*out, out->shape.rank);
}

static tensor_t expand(builder_t *builder, tensor_t tensor, tensor_t dims) {
  tensor_t both[] = {tensor, {.shape = builder_shape(builder, builder_ints(builder, dims))}};
  shape_t shape = builder_common_shape(builder, both, 2);
  tensor_broadcast(tensor, &shape, &tensor);
  return tensor;
}

void lower_expand(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  (void)node;
  *out = expand(builder, in[0], in[1]);
}

void lower_constant_of_shape(builder_t *builder, const node_t *node, const tensor_t *in,
                             tensor_t *out) {
  const attribute_t *attribute = node_attribute(node, "value");
  const value_t *value = attribute ? attribute->tensor : NULL;
  if (value && (!value->constant || shape_elements(&value->shape) != 1)) {
    builder_fail(builder, PIPELINE_BAD_MODEL, "its value must have one element");
    return;
  }
  tensor_t fill = value ? builder_constant(builder, value->dtype, &(shape_t){0}, value->data)
                        : builder_scalar(builder, 0);
  *out = expand(builder, fill, in[0]);
}
