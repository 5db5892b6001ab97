/* Batch, instance and group normalization, which end with a scale and a shift for each channel. */
#include "engine/operators/operators.h"

enum { GAIN = 1, OFFSET, MEAN, VARIANCE };

static float epsilon_of(const node_t *node) {
  return node_float(node, "epsilon", 1e-5f);
}

/* A batch norm with constant statistics becomes OP_AFFINE: a scale and a shift for each channel. */
pipeline_status_t prepare_batch_norm(graph_t *graph, node_t *node, pipeline_error_t *error) {
  if (node_int(node, "training_mode", 0)) {
    return graph_refuse(graph, error, "BatchNormalization in training mode");
  }
  const shape_t *shape = &node->inputs[GAIN]->shape;
  const float *given[VARIANCE + 1] = {0};
  for (int i = GAIN; i <= VARIANCE; i++) {
    const value_t *input = node->inputs[i];
    if (!value_is_float_constant(input) || shape->rank != 1 || !shape_equal(&input->shape, shape)) {
      return PIPELINE_OK;
    }
    given[i] = input->data;
  }
  void *scales = NULL;
  void *shifts = NULL;
  node->inputs[GAIN] = graph_add_constant(graph, node->name, DTYPE_F32, shape, &scales);
  node->inputs[OFFSET] = graph_add_constant(graph, node->name, DTYPE_F32, shape, &shifts);
  if (!node->inputs[GAIN] || !node->inputs[OFFSET]) return error_no_memory(error);
  const double epsilon = epsilon_of(node);
  for (int32_t c = 0; c < shape->dims[0]; c++) {
    double scale = given[GAIN][c] / sqrt(given[VARIANCE][c] + epsilon);
    ((float *)scales)[c] = (float)scale;
    ((float *)shifts)[c] = (float)(given[OFFSET][c] - given[MEAN][c] * scale);
  }
  op_assign(node, OP_AFFINE);
  node->input_count = 3;
  return PIPELINE_OK;
}

/* The first axis of the scale and of the shift runs along the second of `x`. */
static void scale_channels(builder_t *builder, tensor_t out, tensor_t x, tensor_t scale,
                           tensor_t shift, const epilogue_t *epilogue) {
  tensor_t operands[] = {x, scale, shift};
  for (int i = GAIN; i <= OFFSET; i++) {
    tensor_t *factor = &operands[i];
    while (factor->shape.rank < x.shape.rank - 1) {
      *factor = tensor_insert_axis(*factor, factor->shape.rank);
    }
  }
  builder_map_into(builder, out, MAP_MULTIPLY_ADD, operands, epilogue);
}

void lower_affine(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  *out = builder_new_like(builder, DTYPE_F32, &in[0].shape, in[0]);
  scale_channels(builder, *out, in[0], in[GAIN], in[OFFSET], &node->epilogue);
}

void lower_batch_norm(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  if (!builder_expect_same_type(builder, in, node->input_count)) return;
  const bool wide = builder->wide;
  builder->wide = true;
  const tensor_t spread =
      builder_unary(builder, MAP_SQRT, builder_affine(builder, in[VARIANCE], 1, epsilon_of(node)));
  const tensor_t scale = builder_binary(builder, MAP_DIVIDE, in[GAIN], spread);
  const tensor_t shift = builder_binary(builder, MAP_SUBTRACT, in[OFFSET],
                                        builder_binary(builder, MAP_MULTIPLY, in[MEAN], scale));
  builder->wide = wide;
  lower_affine(builder, node, (tensor_t[]){in[0], scale, shift}, out);
}

/* Instance normalization has a group for each channel. Before opset 21, the gain and the offset
 * have one value for each group. */
void lower_group_norm(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const shape_t *shape = &in[0].shape;
  if (!builder_expect_rank(builder, in[0], 2, MAX_RANK) ||
      !builder_expect_same_type(builder, in, 3)) {
    return;
  }
  const int64_t groups = node_int(node, "num_groups", shape->dims[1]);
  const int64_t factors = shape_elements(&in[GAIN].shape);
  if (groups < 1 || groups > shape->dims[1] || shape->dims[1] % groups ||
      (factors != groups && factors != shape->dims[1])) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "%s cannot form %lld groups with %lld gains",
                 shape_text(shape).text, (long long)groups, (long long)factors);
    return;
  }
  const int64_t item = shape_span(shape, 1, shape->rank);
  const shape_t by_group = {3,
                            {shape->dims[0], (int32_t)groups, builder_dim(builder, item / groups)}};
  const shape_t by_factor = {
      3, {shape->dims[0], (int32_t)factors, builder_dim(builder, item / factors)}};
  const tensor_t normal =
      normalize_rows(builder, builder_reshape(builder, in[0], &by_group), epsilon_of(node));
  const tensor_t scaled = builder_reshape(builder, normal, &by_factor);
  scale_channels(builder, scaled, scaled, in[GAIN], in[OFFSET], &node->epilogue);
  *out = builder_reshape(builder, scaled, shape);
}
