#include "engine/operators/operators.h"

#define ACTIVATION(type, inputs, kind) \
  { type, 1, inputs, NULL, prepare_activation, kind }
#define UNARY(type, op) \
  { type, 1, 1, lower_map, NULL, op, .takes_epilogue = true }
#define BINARY(type, op) \
  { type, 2, 2, lower_map, NULL, op, .takes_epilogue = true }
#define REDUCE(type, reduction) \
  { type, 1, 2, lower_reduce, NULL, reduction, .device_only = true }

static const op_t standard_ops[] = {
    UNARY("Abs", MAP_ABS),
    BINARY("Add", MAP_ADD),
    {"AveragePool", 1, 1, lower_pool, prepare_pool, POOLING_AVERAGE, .device_only = true},
    {"BatchNormalization", 5, 5, NULL, prepare_batch_norm},
    {"Cast", 1, 1, lower_cast, prepare_cast},
    ACTIVATION("Clip", 3, ACTIVATION_CLIP),
    {"Concat", 1, OP_ANY_COUNT, lower_concat},
    {"ConstantOfShape", 1, 1, lower_constant_of_shape},
    {"Conv", 2, 3, lower_conv, prepare_conv, .takes_epilogue = true, .device_only = true},
    {"ConvTranspose", 2, 3, lower_conv_transpose, prepare_conv_transpose, .takes_epilogue = true,
     .device_only = true},
    BINARY("Div", MAP_DIVIDE),
    {"Dropout", 1, 3, NULL, prepare_identity},
    UNARY("Erf", MAP_ERF),
    UNARY("Exp", MAP_EXP),
    {"Expand", 2, 2, lower_expand},
    {"Flatten", 1, 1, lower_flatten},
    UNARY("Floor", MAP_FLOOR),
    {"Gather", 2, 2, lower_gather, prepare_gather},
    ACTIVATION("Gelu", 1, ACTIVATION_GELU),
    {"Gemm", 2, 3, lower_gemm, prepare_matmul, .device_only = true},
    {"GlobalAveragePool", 1, 1, lower_global_pool, NULL, REDUCTION_MEAN, .device_only = true},
    {"GlobalMaxPool", 1, 1, lower_global_pool, NULL, REDUCTION_MAX, .device_only = true},
    ACTIVATION("HardSigmoid", 1, ACTIVATION_HARD_SIGMOID),
    ACTIVATION("HardSwish", 1, ACTIVATION_HARD_SWISH),
    {"Identity", 1, 1, NULL, prepare_identity},
    {"LayerNormalization", 2, 3, lower_layer_norm, prepare_layer_norm},
    ACTIVATION("LeakyRelu", 1, ACTIVATION_LEAKY_RELU),
    {"MatMul", 2, 2, lower_matmul, prepare_matmul, .device_only = true},
    {"Max", 1, OP_ANY_COUNT, lower_map, NULL, MAP_MAXIMUM},
    {"MaxPool", 1, 1, lower_pool, prepare_pool, POOLING_MAX, .device_only = true},
    {"Min", 1, OP_ANY_COUNT, lower_map, NULL, MAP_MINIMUM},
    BINARY("Mul", MAP_MULTIPLY),
    UNARY("Neg", MAP_NEGATE),
    BINARY("PRelu", MAP_PRELU),
    {"Pad", 1, 3, lower_pad, prepare_pad},
    BINARY("Pow", MAP_POWER),
    REDUCE("ReduceMax", REDUCTION_MAX),
    REDUCE("ReduceMean", REDUCTION_MEAN),
    REDUCE("ReduceMin", REDUCTION_MIN),
    REDUCE("ReduceSum", REDUCTION_SUM),
    ACTIVATION("Relu", 1, ACTIVATION_CLIP),
    {"Reshape", 2, 2, lower_reshape},
    {"Resize", 1, 4, lower_resize, prepare_resize, .device_only = true},
    {"Shape", 1, 1, lower_shape},
    ACTIVATION("Sigmoid", 1, ACTIVATION_SIGMOID),
    {"Slice", 1, 5, lower_slice},
    {"Softmax", 1, 1, lower_softmax},
    {"Split", 1, 2, lower_split, .many_outputs = true},
    UNARY("Sqrt", MAP_SQRT),
    {"Squeeze", 1, 2, lower_squeeze},
    BINARY("Sub", MAP_SUBTRACT),
    UNARY("Tanh", MAP_TANH),
    {"Transpose", 1, 1, lower_transpose},
    {"Unsqueeze", 1, 2, lower_unsqueeze},
    {"Upsample", 1, 2, lower_resize, prepare_resize, .device_only = true},
};

static const op_t fused_ops[] = {
    {OP_ACTIVATION, .lower = lower_activation, .takes_epilogue = true},
    {OP_AFFINE, .lower = lower_affine, .takes_epilogue = true},
    {OP_ATTENTION, .lower = lower_attention, .device_only = true},
    {OP_DENSE, .lower = lower_dense, .takes_epilogue = true, .device_only = true},
    {OP_GATE, .lower = lower_gate, .takes_epilogue = true, .device_only = true},
    {OP_LAYER_NORM, .lower = lower_layer_norm},
};

static const op_t *find_in(const op_t *ops, size_t count, const char *type) {
  for (size_t i = 0; i < count; i++) {
    if (strcmp(ops[i].type, type) == 0) return &ops[i];
  }
  return NULL;
}

const op_t *op_find(const char *type) {
  return find_in(standard_ops, COUNT_OF(standard_ops), type);
}

void op_assign(node_t *node, const char *type) {
  const op_t *fused = find_in(fused_ops, COUNT_OF(fused_ops), type);
  node->op = fused ? fused : op_find(type);
  node->type = type;
}
