/* Arithmetic, tests and casts. */
#include "engine/onnx/import.h"
#include "engine/operators/operators.h"

tensor_t map_without_repeats(builder_t *builder, map_op_t op, const tensor_t *in,
                             const epilogue_t *epilogue) {
  const int count = map_input_count(op);
  const shape_t shape = builder_common_shape(builder, in, count);
  tensor_t once[MAP_INPUTS];
  for (int i = 0; i < count; i++) {
    once[i] = in[i];
    for (int axis = 0; axis < in[i].shape.rank && !builder->status; axis++) {
      if (in[i].shape.dims[axis] > 1 && !in[i].strides[axis]) once[i].shape.dims[axis] = 1;
    }
  }
  tensor_t out = builder_map(builder, op, once, epilogue);
  if (!builder->status && !shape_equal(&out.shape, &shape)) tensor_broadcast(out, &shape, &out);
  return out;
}

/* ReLU is the only activation that a valid model can apply to integers. */
tensor_t map_with_epilogue(builder_t *builder, map_op_t op, const tensor_t *in,
                           const epilogue_t *epilogue) {
  const dtype_t dtype = in[0].buffer->dtype;
  if (dtype == DTYPE_F32) return map_without_repeats(builder, op, in, epilogue);
  const tensor_t out = map_without_repeats(builder, op, in, NULL);
  if (epilogue_is_identity(epilogue)) return out;
  if (!epilogue_is_relu(epilogue) || epilogue->affine) {
    builder_expect_float(builder, out, 0, MAX_RANK);
  }
  return builder_binary(builder, MAP_MAXIMUM, out, builder_number(builder, dtype, 0));
}

void lower_map(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const map_op_t op = node->op->variant;
  if (!builder_expect_same_type(builder, in, node->input_count)) return;
  *out = map_input_count(op) == 1 ? map_with_epilogue(builder, op, in, &node->epilogue) : in[0];
  for (size_t i = 1; i < node->input_count; i++) {
    *out = map_with_epilogue(builder, op, (tensor_t[]){*out, in[i]}, &node->epilogue);
  }
}

void lower_mean(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  lower_map(builder, node, in, out);
  if (!builder->status) *out = builder_affine(builder, *out, 1 / (float)node->input_count, 0);
}

void lower_mod(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  builder_expect_same_type(builder, in, 2);
  *out = builder_map(builder, node_int(node, "fmod", 0) ? MAP_REMAINDER : MAP_MODULO, in, NULL);
}

void lower_shift(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const bool left = node_text_is(node, "direction", "", "LEFT");
  builder_expect_same_type(builder, in, 2);
  *out = builder_map(builder, left ? MAP_SHIFT_LEFT : MAP_SHIFT_RIGHT, in, NULL);
}

/* The exponent may be of another type than the base. */
void lower_pow(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const dtype_t dtype = in[0].buffer->dtype;
  float exponent = 0;
  if (value_as_scalar(node->inputs[1], &exponent) && exponent == 2) {
    shape_t shape = builder_common_shape(builder, in, 2);
    tensor_t base = in[0];
    tensor_broadcast(base, &shape, &base);
    *out = map_with_epilogue(builder, MAP_MULTIPLY, (tensor_t[]){base, base}, &node->epilogue);
  } else if (dtype == DTYPE_F32 || in[1].buffer->dtype != DTYPE_F32) {
    *out = map_with_epilogue(builder, MAP_POWER, in, &node->epilogue);
  } else {
    builder->wide = true;
    const tensor_t power =
        builder_binary(builder, MAP_POWER, builder_cast(builder, in[0], DTYPE_F32), in[1]);
    const tensor_t whole = builder_cast(builder, power, dtype);
    *out = map_with_epilogue(builder, MAP_COPY, &whole, &node->epilogue);
  }
}

void lower_test(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  builder_expect_same_type(builder, in, node->input_count);
  *out = builder_test(builder, node->op->variant, in);
}

void lower_is_inf(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const bool positive = node_int(node, "detect_positive", 1);
  const bool negative = node_int(node, "detect_negative", 1);
  const tensor_t operands[] = {
      positive && negative ? builder_unary(builder, MAP_ABS, in[0]) : in[0],
      builder_scalar(builder, positive   ? INFINITY
                              : negative ? -INFINITY
                                         : NAN),
  };
  *out = builder_test(builder, MAP_EQUAL, operands);
}

void lower_where(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  (void)node;
  builder_expect_same_type(builder, in + 1, 2);
  *out = map_without_repeats(builder, MAP_SELECT, (tensor_t[]){in[1], in[2], in[0]}, NULL);
}

pipeline_status_t prepare_cast(graph_t *graph, node_t *node, pipeline_error_t *error) {
  dtype_t dtype;
  int64_t code = node_int(node, "to", 0);
  if (inner_dtype_from_onnx(code, &dtype)) return PIPELINE_OK;
  return graph_refuse(graph, error, "Cast to %s", onnx_type_name(code));
}

/* For an operator whose optional `dtype` gives its output's type. */
pipeline_status_t prepare_typed(graph_t *graph, node_t *node, pipeline_error_t *error) {
  dtype_t dtype;
  const int64_t code = node_int(node, "dtype", 0);
  if (!code || inner_dtype_from_onnx(code, &dtype)) return PIPELINE_OK;
  return graph_refuse(graph, error, "%s of %s", node->type, onnx_type_name(code));
}

static dtype_t cast_type(const node_t *node) {
  dtype_t dtype = DTYPE_F32;
  inner_dtype_from_onnx(node_int(node, "to", 0), &dtype);
  return dtype;
}

bool casts_to_integers(const node_t *node) {
  return node_is(node, "Cast") && cast_type(node) != DTYPE_F32;
}

/* The compiled model's precision, not the Cast, decides how wide floats are. */
void lower_cast(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  *out = builder_cast(builder, in[0], in[1].buffer ? in[1].buffer->dtype : cast_type(node));
}
