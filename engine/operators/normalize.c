/* Softmax, layer and RMS norms, and the argmax of each row. */
#include "engine/operators/operators.h"

/* Runs a row kernel over axes `first` to `end` - 1 of `in[0]`, taken together. */
static tensor_t over_axes(builder_t *builder, kernel_t kernel, const tensor_t *in, int first,
                          int end) {
  enum { WORTH_ALIGNING = 32 };
  const int rank = in[0].shape.rank;
  tensor_t moved = in[0];
  for (int axis = first; axis < end; axis++) moved = tensor_move_axis(moved, first, rank - 1);
  const int split = rank - (end - first);
  const shape_t shape = {2,
                         {builder_dim(builder, shape_span(&moved.shape, 0, split)),
                          builder_dim(builder, shape_span(&moved.shape, split, rank))}};
  tensor_t operands[] = {
      builder_rows(builder, builder_reshape(builder, moved, &shape), PACKING_ROWS), in[1], in[2]};
  const bool aligns = end - first == 1 && shape.dims[1] > WORTH_ALIGNING;
  tensor_t out = builder_new(builder, DTYPE_F32, &shape, aligns ? PACKING_ALIGNED : PACKING_DENSE);
  builder_emit(builder, kernel, out, operands, COUNT_OF(operands));
  out = builder_reshape(builder, out, &moved.shape);
  for (int axis = first; axis < end; axis++) out = tensor_move_axis(out, rank - 1, first);
  return out;
}

static int64_t softmax_axis(const builder_t *builder, const node_t *softmax) {
  return node_int(softmax, "axis", softmax_flattens(builder->graph) ? 1 : -1);
}

bool softmax_is_over_last_axis(const builder_t *builder, const node_t *softmax, int rank) {
  int64_t axis = softmax_axis(builder, softmax);
  return axis == -1 || axis == rank - 1;
}

tensor_t softmax_of(builder_t *builder, const node_t *softmax, tensor_t in) {
  int axis = builder_axis(builder, softmax_axis(builder, softmax), in.shape.rank);
  if (!builder_expect_float(builder, in, 1, MAX_RANK)) return in;
  int end = softmax_flattens(builder->graph) ? in.shape.rank : axis + 1;
  const kernel_t kernel = {KERNEL_SOFTMAX, .logarithm = node_is(softmax, "LogSoftmax")};
  return over_axes(builder, kernel, (tensor_t[3]){in}, axis, end);
}

tensor_t softmax_of_rows(builder_t *builder, tensor_t in) {
  return over_axes(builder, (kernel_t){KERNEL_SOFTMAX}, (tensor_t[3]){in}, in.shape.rank - 1,
                   in.shape.rank);
}

void lower_softmax(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  *out = softmax_of(builder, node, in[0]);
}

pipeline_status_t prepare_layer_norm(graph_t *graph, node_t *node, pipeline_error_t *error) {
  (void)graph;
  (void)error;
  node->scalar = node_float(node, "epsilon", 1e-5f);
  return PIPELINE_OK;
}

/* True if `factor` is omitted, or has one float for each element of the last axis. */
static bool runs_along_last_axis(const tensor_t *factor, const shape_t *shape) {
  if (!factor->buffer) return true;
  return factor->buffer->dtype == DTYPE_F32 && factor->shape.rank == 1 &&
         factor->shape.dims[0] == shape->dims[shape->rank - 1] && factor->strides[0] == 1;
}

tensor_t normalize_rows(builder_t *builder, tensor_t in, float epsilon) {
  const kernel_t kernel = {KERNEL_LAYER_NORM, .epsilon = epsilon};
  return over_axes(builder, kernel, (tensor_t[3]){in}, in.shape.rank - 1, in.shape.rank);
}

/* The optional outputs: the mean, and the inverse of the standard deviation. */
static void add_statistics(builder_t *builder, const node_t *node, tensor_t in, int first,
                           tensor_t *out) {
  const unsigned axes = (1U << in.shape.rank) - (1U << first);
  builder->wide = true;
  out[1] = reduce_axes(builder, in, axes, REDUCTION_MEAN, true);
  if (node->output_count < 3) return;
  const tensor_t centred = builder_binary(builder, MAP_SUBTRACT, in, out[1]);
  const tensor_t variance = reduce_axes(
      builder, builder_binary(builder, MAP_MULTIPLY, centred, centred), axes, REDUCTION_MEAN, true);
  const tensor_t deviation =
      builder_unary(builder, MAP_SQRT, builder_affine(builder, variance, 1, node->scalar));
  out[2] = builder_unary(builder, MAP_RECIPROCAL, deviation);
}

/* The standard operator covers its axis and all that follow; the fused one, that axis alone. */
void lower_layer_norm(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int rank = in[0].shape.rank;
  const bool single_axis = node_is(node, OP_LAYER_NORM);
  int first = builder_axis(builder, node_int(node, "axis", -1), rank);
  if (!builder_expect_float(builder, in[0], 1, MAX_RANK)) return;
  if (node->output_count > 1) add_statistics(builder, node, in[0], first, out);
  builder->wide = false;
  const kernel_t kernel = {KERNEL_LAYER_NORM, .epsilon = node->scalar,
                           .factors_are_weights = (!in[1].buffer || in[1].buffer->weights) &&
                                                  (!in[2].buffer || in[2].buffer->weights)};
  if (first == rank - 1 && runs_along_last_axis(&in[1], &in[0].shape) &&
      runs_along_last_axis(&in[2], &in[0].shape)) {
    *out = over_axes(builder, kernel, in, first, rank);
    return;
  }
  *out = over_axes(builder, kernel, (tensor_t[3]){in[0]}, first, single_axis ? first + 1 : rank);
  if (in[1].buffer) *out = builder_map(builder, MAP_MULTIPLY, (tensor_t[]){*out, in[1]}, NULL);
  if (in[2].buffer) *out = builder_map(builder, MAP_ADD, (tensor_t[]){*out, in[2]}, NULL);
}

void lower_rms_norm(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int rank = in[0].shape.rank;
  const int first = builder_axis(builder, node_int(node, "axis", -1), rank);
  const bool wide = builder->wide;
  builder->wide = true;
  const tensor_t mean = reduce_axes(builder, builder_binary(builder, MAP_MULTIPLY, in[0], in[0]),
                                    (1U << rank) - (1U << first), REDUCTION_MEAN, true);
  const tensor_t root = builder_unary(
      builder, MAP_SQRT, builder_affine(builder, mean, 1, node_float(node, "epsilon", 1e-5f)));
  builder->wide = wide;
  *out = builder_binary(builder, MAP_MULTIPLY, builder_binary(builder, MAP_DIVIDE, in[0], root),
                        in[1]);
}

tensor_t emit_argmax(builder_t *builder, kernel_t argmax, tensor_t rows, shape_t shape) {
  const int32_t fields = argmax_fields(argmax.softmax_first);
  const tensor_t out =
      builder_new_fp32(builder, &(shape_t){2, {rows.shape.dims[0], fields}}, PACKING_DENSE);
  builder_emit(builder, argmax, out, &rows, 1);
  shape.dims[shape.rank - 1] = fields;
  return builder_reshape(builder, out, &shape);
}

tensor_t argmax_of(builder_t *builder, tensor_t in, bool softmax_first) {
  if (!builder_expect_float(builder, in, 1, MAX_RANK)) return in;
  const tensor_t rows = builder_rows(builder, in, PACKING_ROWS);
  if (rows.shape.dims[1] < 1 || rows.shape.dims[1] > ARGMAX_CLASS_LIMIT) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "cannot pick the best of %d classes",
                 rows.shape.dims[1]);
  }
  return emit_argmax(builder, (kernel_t){KERNEL_ARGMAX, .softmax_first = softmax_first}, rows,
                     in.shape);
}
