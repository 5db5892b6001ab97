/* Arithmetic, activations, casts and batch norm. */
#include "engine/import.h"
#include "engine/operators/operators.h"

bool epilogue_is_identity(const epilogue_t *epilogue) {
  return epilogue->activation == ACTIVATION_NONE && !epilogue->affine;
}

static bool has_integer_form(map_op_t op) {
  return op == MAP_ABS || op == MAP_NEGATE || (op >= MAP_ADD && op <= MAP_DIVIDE) ||
         op == MAP_MAXIMUM || op == MAP_MINIMUM;
}

static void check_types(builder_t *builder, const node_t *node, const tensor_t *in) {
  map_op_t op = node->op->variant;
  if (!has_integer_form(op) || !epilogue_is_identity(&node->epilogue)) {
    builder_expect_float(builder, in[0], 0, MAX_RANK);
  }
  for (size_t i = 1; i < node->input_count && op != MAP_POWER; i++) {
    if (in[i].buffer->dtype == in[0].buffer->dtype) continue;
    builder_fail(builder, PIPELINE_BAD_MODEL, "it mixes %s and %s", dtype_name(in[0].buffer->dtype),
                 dtype_name(in[i].buffer->dtype));
  }
}

void lower_map(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  map_op_t op = node->op->variant;
  check_types(builder, node, in);
  *out = map_input_count(op) == 1 ? builder_map(builder, op, in, &node->epilogue) : in[0];
  for (size_t i = 1; i < node->input_count; i++) {
    *out = builder_map(builder, op, (tensor_t[]){*out, in[i]}, &node->epilogue);
  }
}

pipeline_status_t prepare_identity(graph_t *graph, node_t *node, pipeline_error_t *error) {
  const value_t *training = node_input(node, 2);
  if (training && !(training->constant && shape_elements(&training->shape) == 1 &&
                    *(const uint8_t *)training->data == 0)) {
    return graph_refuse(graph, error, "Dropout in training mode");
  }
  node->outputs[0]->replacement = node->inputs[0];
  return PIPELINE_OK;
}

static bool read_clip_bound(const node_t *node, size_t input, float *bound) {
  return !node_input(node, input) || value_as_scalar(node->inputs[input], bound);
}

pipeline_status_t prepare_activation(graph_t *graph, node_t *node, pipeline_error_t *error) {
  epilogue_t epilogue = {.activation = node->op->variant};
  if (node_is(node, "Relu")) {
    epilogue.beta = INFINITY;
  } else if (node_is(node, "Clip")) {
    epilogue.alpha = node_float(node, "min", -INFINITY);
    epilogue.beta = node_float(node, "max", INFINITY);
    if (!read_clip_bound(node, 1, &epilogue.alpha) || !read_clip_bound(node, 2, &epilogue.beta)) {
      return graph_refuse(graph, error, "Clip with bounds that are not float constants");
    }
  } else if (node_is(node, "LeakyRelu")) {
    epilogue.alpha = node_float(node, "alpha", 0.01f);
  } else if (node_is(node, "HardSigmoid") || node_is(node, "HardSwish")) {
    epilogue.alpha = node_float(node, "alpha", node_is(node, "HardSwish") ? 1.0f / 6 : 0.2f);
    epilogue.beta = node_float(node, "beta", 0.5f);
  } else if (!node_text_is(node, "approximate", "none", "none")) {
    return graph_refuse(graph, error, "Gelu with the tanh approximation");
  }
  op_assign(node, OP_ACTIVATION);
  node->epilogue = epilogue;
  node->input_count = 1;
  return PIPELINE_OK;
}

void lower_activation(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  builder_expect_float(builder, in[0], 0, MAX_RANK);
  *out = builder_map(builder, MAP_COPY, in, &node->epilogue);
}

pipeline_status_t prepare_cast(graph_t *graph, node_t *node, pipeline_error_t *error) {
  dtype_t dtype;
  int64_t code = node_int(node, "to", 0);
  if (dtype_from_onnx(code, &dtype)) return PIPELINE_OK;
  return graph_refuse(graph, error, "Cast to ONNX type %lld", (long long)code);
}

/* The session's precision, not the model, decides how wide floats are. */
void lower_cast(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  dtype_t dtype = DTYPE_F32;
  dtype_from_onnx(node_int(node, "to", 0), &dtype);
  if (dtype == DTYPE_F16) dtype = DTYPE_F32;
  *out = in[0];
  if (dtype == in[0].buffer->dtype) return;
  *out = builder_new_like(builder, dtype, &in[0].shape, in[0]);
  builder_copy(builder, *out, in[0]);
}

/* Becomes a scale and a shift for each channel. */
pipeline_status_t prepare_batch_norm(graph_t *graph, node_t *node, pipeline_error_t *error) {
  enum { GAIN = 1, OFFSET, MEAN, VARIANCE };
  const shape_t *shape = &node->inputs[GAIN]->shape;
  const float *given[VARIANCE + 1] = {0};
  for (int i = GAIN; i <= VARIANCE; i++) {
    const value_t *input = node->inputs[i];
    if (!value_is_float_constant(input) || shape->rank != 1 || !shape_equal(&input->shape, shape) ||
        node_int(node, "training_mode", 0)) {
      return graph_refuse(graph, error, "BatchNormalization without constant channel statistics");
    }
    given[i] = input->data;
  }
  void *scales = NULL;
  void *shifts = NULL;
  node->inputs[1] = graph_add_constant(graph, node->name, DTYPE_F32, shape, &scales);
  node->inputs[2] = graph_add_constant(graph, node->name, DTYPE_F32, shape, &shifts);
  if (!node->inputs[1] || !node->inputs[2]) return error_no_memory(error);
  double epsilon = node_float(node, "epsilon", 1e-5f);
  for (int32_t c = 0; c < shape->dims[0]; c++) {
    double scale = given[GAIN][c] / sqrt(given[VARIANCE][c] + epsilon);
    ((float *)scales)[c] = (float)scale;
    ((float *)shifts)[c] = (float)(given[OFFSET][c] - given[MEAN][c] * scale);
  }
  op_assign(node, OP_AFFINE);
  node->input_count = 3;
  return PIPELINE_OK;
}

void lower_affine(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  if (!builder_expect_float(builder, in[0], 2, MAX_RANK)) return;
  tensor_t operands[] = {in[0], in[1], in[2]};
  for (int axis = 2; axis < in[0].shape.rank; axis++) {
    operands[1] = tensor_insert_axis(operands[1], 1);
    operands[2] = tensor_insert_axis(operands[2], 1);
  }
  *out = builder_map(builder, MAP_MULTIPLY_ADD, operands, &node->epilogue);
}
