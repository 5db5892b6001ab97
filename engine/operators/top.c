/* TopK, ArgMax and ArgMin. */
#include "engine/operators/operators.h"

tensor_t best_positions(builder_t *builder, tensor_t lines, int64_t count, bool largest_first) {
  shape_t shape = lines.shape;
  int32_t *length = &shape.dims[shape.rank - 1];
  if (count < 0 || count > *length) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "it cannot pick %lld of %d elements",
                 (long long)count, *length);
  }
  *length = builder->status ? 0 : (int32_t)count;
  const tensor_t positions = builder_new(builder, DTYPE_I64, &shape, PACKING_DENSE);
  builder_emit(builder, (kernel_t){KERNEL_TOP, .largest_first = largest_first}, positions, &lines,
               1);
  return positions;
}

void lower_top_k(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int last = in[0].shape.rank - 1;
  const int axis = builder_axis(builder, node_int(node, "axis", -1), last + 1);
  const int64_t count = in[1].buffer ? builder_int(builder, in[1]) : node_int(node, "k", -1);
  if (builder->status) return;
  const tensor_t lines = tensor_move_axis(in[0], axis, last);
  const tensor_t positions = best_positions(builder, lines, count, node_int(node, "largest", 1));
  out[0] = tensor_move_axis(gather_along_last_axis(builder, lines, positions), last, axis);
  if (node->output_count > 1) out[1] = tensor_move_axis(positions, last, axis);
}

/* The variant is true for ArgMax. */
void lower_arg_extreme(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int last = in[0].shape.rank - 1;
  const int axis = builder_axis(builder, node_int(node, "axis", 0), last + 1);
  if (builder->status) return;
  const int32_t length = in[0].shape.dims[axis];
  const bool backwards = node_int(node, "select_last_index", 0);
  tensor_t lines = tensor_move_axis(in[0], axis, last);
  if (backwards) lines = tensor_slice(lines, last, length - 1, length, -1);
  *out = best_positions(builder, lines, 1, node->op->variant);
  if (backwards) {
    *out =
        builder_binary(builder, MAP_SUBTRACT, builder_number(builder, DTYPE_I64, length - 1), *out);
  }
  *out = node_int(node, "keepdims", 1) ? tensor_move_axis(*out, last, axis)
                                       : tensor_remove_axis(*out, last);
}
