/* Activations, which become epilogues wherever their parameters are constant. */
#include "engine/operators/operators.h"

static bool read_clip_bound(const node_t *node, size_t input, float *bound) {
  return !node_input(node, input) || value_as_scalar(node->inputs[input], bound);
}

pipeline_status_t prepare_activation(graph_t *graph, node_t *node, pipeline_error_t *error) {
  (void)graph;
  (void)error;
  epilogue_t epilogue = {.activation = node->op->variant};
  if (node_is(node, "Relu")) {
    epilogue.beta = INFINITY;
  } else if (node_is(node, "Clip")) {
    epilogue.alpha = node_float(node, "min", -INFINITY);
    epilogue.beta = node_float(node, "max", INFINITY);
    if (!read_clip_bound(node, 1, &epilogue.alpha) || !read_clip_bound(node, 2, &epilogue.beta)) {
      return PIPELINE_OK;
    }
    /* A Clip with no bounds becomes the identity, which suits integers too. */
    if (epilogue.alpha == -INFINITY && epilogue.beta == INFINITY) epilogue = (epilogue_t){0};
  } else if (node_is(node, "LeakyRelu")) {
    epilogue.alpha = node_float(node, "alpha", 0.01f);
  } else if (node_is(node, "HardSigmoid") || node_is(node, "HardSwish")) {
    epilogue.alpha = node_float(node, "alpha", node_is(node, "HardSwish") ? 1.0f / 6 : 0.2f);
    epilogue.beta = node_float(node, "beta", 0.5f);
  } else if (node_text_is(node, "approximate", "none", "tanh")) {
    epilogue.activation = ACTIVATION_GELU_TANH;
  }
  op_assign(node, OP_ACTIVATION);
  node->epilogue = epilogue;
  node->input_count = 1;
  return PIPELINE_OK;
}

void lower_activation(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  *out = map_with_epilogue(builder, MAP_COPY, in, &node->epilogue);
}

void lower_clip(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  builder_expect_same_type(builder, in, node->input_count);
  *out = in[0];
  if (in[1].buffer) *out = builder_binary(builder, MAP_MAXIMUM, *out, in[1]);
  if (in[2].buffer) *out = builder_binary(builder, MAP_MINIMUM, *out, in[2]);
}

void lower_elu(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const tensor_t operands[] = {in[0], builder_scalar(builder, node_float(node, "alpha", 1))};
  *out = builder_map(builder, MAP_ELU, operands, &node->epilogue);
}
