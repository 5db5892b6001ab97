/* Operators that compare positions along an axis with given ones: OneHot, Hardmax, EyeLike and
 * ReverseSequence. */
#include "engine/onnx/import.h"
#include "engine/operators/operators.h"

/* `chosen` ends with an axis of 1, which becomes one of `depth` bools. */
static tensor_t marks_at(builder_t *builder, tensor_t chosen, int32_t depth) {
  const tensor_t pair[] = {chosen, builder_positions(builder, &(shape_t){1, {depth}})};
  return builder_test(builder, MAP_EQUAL, pair);
}

void lower_one_hot(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int rank = in[0].shape.rank;
  const int32_t depth = builder_dim(builder, builder_int(builder, in[1]));
  const int axis = builder_axis(builder, node_int(node, "axis", -1), rank + 1);
  const tensor_t values = builder_reshape(builder, in[2], &(shape_t){1, {2}});
  if (!builder_expect_rank(builder, in[0], 0, MAX_RANK - 1)) return;
  const tensor_t given = tensor_insert_axis(builder_cast(builder, in[0], DTYPE_I64), rank);
  const tensor_t is_negative =
      builder_test(builder, MAP_LESS, (tensor_t[]){given, builder_number(builder, DTYPE_I64, 0)});
  const tensor_t from_start[] = {builder_number(builder, DTYPE_I64, depth), is_negative, given};
  const tensor_t choice[] = {
      tensor_at(values, 0, 1), tensor_at(values, 0, 0),
      marks_at(builder, builder_map(builder, MAP_MULTIPLY_ADD, from_start, NULL), depth)};
  *out = tensor_move_axis(builder_map(builder, MAP_SELECT, choice, NULL), rank, axis);
}

void lower_hardmax(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const shape_t *shape = &in[0].shape;
  const bool flattens = softmax_flattens(builder->graph);
  const int axis = builder_axis(builder, node_int(node, "axis", flattens ? 1 : -1), shape->rank);
  *out = in[0];
  if (builder->status || !shape_elements(shape)) return;
  const int end = flattens ? shape->rank : axis + 1;
  const int64_t dims[] = {shape_span(shape, 0, axis), shape_span(shape, axis, end),
                          shape_span(shape, end, shape->rank)};
  const shape_t three = builder_shape(builder, (ints_t){3, dims});
  const tensor_t lines = tensor_move_axis(builder_reshape(builder, in[0], &three), 1, 2);
  const tensor_t marks = marks_at(builder, best_positions(builder, lines, 1, true), three.dims[1]);
  *out = builder_reshape(builder, builder_cast(builder, tensor_move_axis(marks, 2, 1), DTYPE_F32),
                         shape);
}

void lower_eye_like(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int32_t *dims = in[0].shape.dims;
  dtype_t dtype = in[0].buffer->dtype;
  inner_dtype_from_onnx(node_int(node, "dtype", 0), &dtype);
  if (!builder_expect_rank(builder, in[0], 2, 2)) return;
  const tensor_t columns =
      builder_binary(builder, MAP_ADD, builder_positions(builder, &(shape_t){2, {dims[0], 1}}),
                     builder_number(builder, DTYPE_I64, node_int(node, "k", 0)));
  *out = builder_cast(builder, marks_at(builder, columns, dims[1]), dtype);
}

void lower_reverse_sequence(builder_t *builder, const node_t *node, const tensor_t *in,
                            tensor_t *out) {
  const int last = in[0].shape.rank - 1;
  const int time = builder_axis(builder, node_int(node, "time_axis", 0), 2);
  if (!builder_expect_rank(builder, in[0], 2, MAX_RANK)) return;
  const tensor_t lines = tensor_move_axis(in[0], time, last);
  shape_t by_row = lines.shape;
  for (int axis = 1; axis <= last; axis++) by_row.dims[axis] = 1;
  const tensor_t lengths =
      builder_reshape(builder, builder_cast(builder, in[1], DTYPE_I64), &by_row);
  const tensor_t times = builder_positions(builder, &(shape_t){1, {lines.shape.dims[last]}});
  const tensor_t left = builder_binary(builder, MAP_SUBTRACT, lengths, times);
  const tensor_t choice[] = {
      builder_binary(builder, MAP_SUBTRACT, left, builder_number(builder, DTYPE_I64, 1)), times,
      builder_test(builder, MAP_LESS, (tensor_t[]){times, lengths})};
  tensor_t places = builder_map(builder, MAP_SELECT, choice, NULL);
  if (builder->status) return;
  tensor_broadcast(places, &lines.shape, &places);
  *out = tensor_move_axis(gather_checked_along_last_axis(builder, lines, places), last, time);
}
