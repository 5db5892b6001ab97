/* The builder's layout changes and elementwise work, all of which are maps. */
#include "base/numbers.h"
#include "engine/builder/builder.h"

tensor_t builder_new_channels_last(builder_t *builder, dtype_t dtype, const shape_t *shape) {
  int last = shape->rank - 1;
  shape_t moved = tensor_move_axis((tensor_t){.shape = *shape}, 1, last).shape;
  return tensor_move_axis(builder_new(builder, dtype, &moved, PACKING_ALIGNED), last, 1);
}

tensor_t builder_new_like(builder_t *builder, dtype_t dtype, const shape_t *shape, tensor_t like) {
  bool channels_last = like.shape.rank == shape->rank && tensor_is_channels_last(&like);
  if (channels_last && !builder->inputs_on_host) {
    return builder_new_channels_last(builder, dtype, shape);
  }
  return builder_new(builder, dtype, shape, PACKING_DENSE);
}

tensor_t builder_new_filled(builder_t *builder, dtype_t dtype, const shape_t *shape, float value) {
  tensor_t out = builder_new(builder, dtype, shape, PACKING_DENSE);
  builder_copy(builder, out, builder_scalar(builder, value));
  return out;
}

tensor_t builder_positions(builder_t *builder, const shape_t *shape) {
  tensor_t out = builder_new(builder, DTYPE_I64, shape, PACKING_DENSE);
  builder_emit(builder, (kernel_t){KERNEL_FORMULA, .formula = {FORMULA_RAMP, .ramp = {.step = 1}}},
               out, NULL, 0);
  return out;
}

tensor_t builder_cast(builder_t *builder, tensor_t tensor, dtype_t dtype) {
  if (dtype == tensor.buffer->dtype) return tensor;
  tensor_t out = builder_new_like(builder, dtype, &tensor.shape, tensor);
  builder_copy(builder, out, tensor);
  return out;
}

static shape_t rows_shape(builder_t *builder, const shape_t *shape) {
  int last = shape->rank - 1;
  return (shape_t){
      2, {builder_dim(builder, shape_span(shape, 0, last)), last < 0 ? 1 : shape->dims[last]}};
}

/* The tensor's pitch if it has this packing, else 0. */
static int64_t pitch_as(builder_t *builder, tensor_t tensor, packing_t packing) {
  shape_t shape = rows_shape(builder, &tensor.shape);
  int32_t columns = shape.dims[1];
  tensor_t rows;
  if (!tensor_reshape(tensor, &shape, &rows) || (columns > 1 && rows.strides[1] != 1)) return 0;
  int64_t multiple = packing == PACKING_ALIGNED ? CHANNEL_GROUP : 1;
  int64_t pitch = shape.dims[0] > 1 ? rows.strides[0] : round_up(columns, multiple);
  if (pitch < columns || pitch % multiple || tensor.offset % multiple) return 0;
  return packing != PACKING_DENSE || pitch == columns ? pitch : 0;
}

static tensor_t copy_as(builder_t *builder, tensor_t tensor, packing_t packing) {
  tensor_t copy = builder_new(builder, tensor.buffer->dtype, &tensor.shape, packing);
  builder_copy(builder, copy, tensor);
  return copy;
}

tensor_t builder_pack(builder_t *builder, tensor_t tensor, packing_t packing) {
  int64_t pitch = pitch_as(builder, tensor, packing);
  if (!pitch) return copy_as(builder, tensor, packing);
  return tensor_with_pitch(tensor.buffer, tensor.offset, &tensor.shape, pitch);
}

tensor_t builder_reshape(builder_t *builder, tensor_t tensor, const shape_t *shape) {
  tensor_t out = tensor_with_pitch(tensor.buffer, 0, shape, 1);
  if (shape_elements(shape) != shape_elements(&tensor.shape)) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "%s cannot be reshaped to %s",
                 shape_text(&tensor.shape).text, shape_text(shape).text);
  } else if (!tensor_reshape(tensor, shape, &out)) {
    tensor_reshape(copy_as(builder, tensor, PACKING_DENSE), shape, &out);
  }
  return out;
}

tensor_t builder_rows(builder_t *builder, tensor_t tensor, packing_t packing) {
  shape_t shape = rows_shape(builder, &tensor.shape);
  tensor_t rows = builder_reshape(builder, builder_pack(builder, tensor, packing), &shape);
  return builder_pack(builder, rows, packing);
}

shape_t builder_common_shape(builder_t *builder, const tensor_t *in, size_t count) {
  shape_t common = {0};
  for (size_t i = 0; i < count; i++) common.rank = (int32_t)max_int(common.rank, in[i].shape.rank);
  for (int axis = 0; axis < common.rank; axis++) common.dims[axis] = 1;
  for (size_t i = 0; i < count; i++) {
    int32_t *dims = common.dims + common.rank - in[i].shape.rank;
    for (int axis = 0; axis < in[i].shape.rank; axis++) {
      if (dims[axis] == 1) dims[axis] = in[i].shape.dims[axis];
      if (in[i].shape.dims[axis] == 1 || in[i].shape.dims[axis] == dims[axis]) continue;
      builder_fail(builder, PIPELINE_BAD_INPUT, "shapes %s and %s do not broadcast",
                   shape_text(&in[0].shape).text, shape_text(&in[i].shape).text);
    }
  }
  if (shape_elements(&common) > INT32_MAX) builder_dim(builder, shape_elements(&common));
  return common;
}

void builder_map_into(builder_t *builder, tensor_t out, map_op_t op, const tensor_t *in,
                      const epilogue_t *epilogue) {
  kernel_t kernel = {.kind = KERNEL_MAP, .map = {.op = op}};
  if (epilogue) kernel.epilogue = *epilogue;
  tensor_t operands[MAP_INPUTS] = {{0}};
  for (int i = 0; i < map_input_count(op); i++) {
    if (tensor_broadcast(in[i], &out.shape, &operands[i])) continue;
    builder_fail(builder, PIPELINE_BAD_INPUT, "%s does not broadcast to %s",
                 shape_text(&in[i].shape).text, shape_text(&out.shape).text);
  }
  builder_emit(builder, kernel, out, operands, map_input_count(op));
}

static tensor_t map_as(builder_t *builder, dtype_t dtype, map_op_t op, const tensor_t *in,
                       const epilogue_t *epilogue) {
  int count = map_input_count(op);
  shape_t shape = builder_common_shape(builder, in, count);
  const tensor_t *largest = &in[0];
  for (int i = 1; i < count; i++) {
    if (shape_elements(&in[i].shape) > shape_elements(&largest->shape)) largest = &in[i];
  }
  tensor_t out = builder_new_like(builder, dtype, &shape, *largest);
  builder_map_into(builder, out, op, in, epilogue);
  return out;
}

tensor_t builder_map(builder_t *builder, map_op_t op, const tensor_t *in,
                     const epilogue_t *epilogue) {
  return map_as(builder, in[0].buffer->dtype, op, in, epilogue);
}

tensor_t builder_unary(builder_t *builder, map_op_t op, tensor_t a) {
  return builder_map(builder, op, &a, NULL);
}

tensor_t builder_binary(builder_t *builder, map_op_t op, tensor_t a, tensor_t b) {
  return builder_map(builder, op, (tensor_t[]){a, b}, NULL);
}

tensor_t builder_test(builder_t *builder, map_op_t op, const tensor_t *in) {
  return map_as(builder, DTYPE_BOOL, op, in, NULL);
}

tensor_t builder_affine(builder_t *builder, tensor_t a, float scale, float shift) {
  if (scale == 1 && shift == 0) return a;
  return builder_map(builder, MAP_COPY, &a,
                     &(epilogue_t){.affine = true, .scale = scale, .shift = shift});
}

void builder_copy(builder_t *builder, tensor_t to, tensor_t from) {
  builder_map_into(builder, to, MAP_COPY, &from, NULL);
}

void builder_concat(builder_t *builder, tensor_t to, tensor_t from) {
  const size_t before = builder->launch_count;
  builder_copy(builder, to, from);
  if (builder->launch_count > before) builder->launches[builder->launch_count - 1].is_concat = true;
}
