#include "engine/operators/operators.h"

#define INPUT(number) (1 << (number))
#define ON_DEVICE .reach = REACH_DEVICE
#define ONE_WIDTH .reach = REACH_ONE_WIDTH
#define EPILOGUE .takes_epilogue = true
#define EXACT .exact_inputs = (INPUT(0) | INPUT(1))

/* Each starts a row. */
#define ACTIVATION(type, types, kind) type, 1, 1, types, NULL, prepare_activation, kind
#define UNARY(type, types, op) type, 1, 1, types, lower_map, NULL, op, EPILOGUE
#define BINARY(type, op) type, 2, 2, TYPES_NUMBER, lower_map, NULL, op, EPILOGUE
#define VARIADIC(type, op) type, 1, OP_ANY_COUNT, TYPES_NUMBER, lower_map, NULL, op
#define TEST(type, inputs, types, op) type, inputs, inputs, types, lower_test, NULL, op
#define REDUCE(type, types, reduction) \
  type, 1, 2, types, lower_reduce, NULL, reduction, .known_inputs = INPUT(1)
#define GATHER(type, indexing) type, 2, 2, TYPES_ANY, lower_gather, NULL, indexing
#define SCATTER(type, indexing) \
  type, 3, 3, TYPES_ANY, lower_scatter, prepare_scatter, indexing, .limits = "No reduction"
#define WINDOWED ON_DEVICE, .limits = "Up to three dimensions"

const op_t standard_ops[] = {
    {UNARY("Abs", TYPES_NUMBER, MAP_ABS)},
    {BINARY("Add", MAP_ADD)},
    {TEST("And", 2, TYPES_BOOL, MAP_MINIMUM)},
    {"ArgMax", 1, 1, TYPES_NUMBER, lower_arg_extreme, NULL, true},
    {"ArgMin", 1, 1, TYPES_NUMBER, lower_arg_extreme, NULL, false},
    {"AveragePool", 1, 1, TYPES_FLOAT, lower_pool, prepare_pool, POOLING_AVERAGE, ON_DEVICE,
     .limits = "Up to three dimensions; in three, not with all of `dilations`, `ceil_mode` and "
               "`count_include_pad`"},
    {"BatchNormalization", 5, 5, TYPES_FLOAT, lower_batch_norm, prepare_batch_norm,
     .limits = "Not in training mode"},
    {"Cast", 1, 1, TYPES_ANY, lower_cast, prepare_cast},
    {"CastLike", 2, 2, TYPES_ANY, lower_cast, .unread_inputs = INPUT(1)},
    {UNARY("Ceil", TYPES_FLOAT, MAP_CEIL), EXACT},
    {"Clip", 1, 3, TYPES_NUMBER, lower_clip, prepare_activation, ACTIVATION_CLIP},
    {"Concat", 1, OP_ANY_COUNT, TYPES_ANY, lower_concat},
    {"Constant", .types = TYPES_ANY, .prepare = prepare_constant, .limits = "Not sparse"},
    {"ConstantOfShape", 1, 1, TYPES_ANY, lower_constant_of_shape, .known_inputs = INPUT(0)},
    {"Conv", 2, 3, TYPES_FLOAT, lower_conv, prepare_conv, EPILOGUE, WINDOWED},
    {"ConvTranspose", 2, 3, TYPES_FLOAT, lower_conv_transpose, prepare_conv_transpose, EPILOGUE,
     WINDOWED},
    {UNARY("Cos", TYPES_FLOAT, MAP_COS), EXACT},
    {"CumSum", 2, 2, TYPES_NUMBER, lower_cum_sum, .known_inputs = INPUT(1)},
    {"DepthToSpace", 1, 1, TYPES_ANY, lower_blocks, prepare_blocks, true},
    {BINARY("Div", MAP_DIVIDE)},
    {"Dropout", 1, 3, TYPES_FLOAT, lower_dropout, prepare_identity, .extra_outputs = 1,
     .known_inputs = INPUT(1) | INPUT(2), .limits = "Not in training mode"},
    {"Elu", 1, 1, TYPES_FLOAT, lower_elu, EPILOGUE},
    {TEST("Equal", 2, TYPES_ANY, MAP_EQUAL)},
    {UNARY("Erf", TYPES_FLOAT, MAP_ERF)},
    {UNARY("Exp", TYPES_FLOAT, MAP_EXP)},
    {"Expand", 2, 2, TYPES_ANY, lower_expand, .known_inputs = INPUT(1)},
    {"Flatten", 1, 1, TYPES_ANY, lower_flatten},
    {UNARY("Floor", TYPES_FLOAT, MAP_FLOOR), EXACT},
    {GATHER("Gather", INDEXING_AXIS)},
    {GATHER("GatherElements", INDEXING_ELEMENTS)},
    {GATHER("GatherND", INDEXING_TUPLES)},
    {ACTIVATION("Gelu", TYPES_FLOAT, ACTIVATION_GELU)},
    {"Gemm", 2, 3, TYPES_NUMBER, lower_gemm, prepare_matmul, ON_DEVICE},
    {"GlobalAveragePool", 1, 1, TYPES_FLOAT, lower_global_pool, NULL, REDUCTION_MEAN, ON_DEVICE},
    {"GlobalMaxPool", 1, 1, TYPES_FLOAT, lower_global_pool, NULL, REDUCTION_MAX, ON_DEVICE},
    {TEST("Greater", 2, TYPES_NUMBER, MAP_GREATER)},
    {TEST("GreaterOrEqual", 2, TYPES_NUMBER, MAP_GREATER_OR_EQUAL)},
    {"GridSample", 2, 2, TYPES_ANY, lower_grid_sample, prepare_grid_sample,
     .exact_inputs = INPUT(1), .limits = "Up to three dimensions"},
    {"GroupNormalization", 3, 3, TYPES_FLOAT, lower_group_norm, EPILOGUE, ONE_WIDTH},
    {ACTIVATION("HardSigmoid", TYPES_FLOAT, ACTIVATION_HARD_SIGMOID)},
    {ACTIVATION("HardSwish", TYPES_FLOAT, ACTIVATION_HARD_SWISH)},
    {"Identity", 1, 1, TYPES_ANY, NULL, prepare_identity},
    {"InstanceNormalization", 3, 3, TYPES_FLOAT, lower_group_norm, EPILOGUE, ONE_WIDTH},
    {"IsInf", 1, 1, TYPES_FLOAT, lower_is_inf},
    {TEST("IsNaN", 1, TYPES_FLOAT, MAP_IS_NAN)},
    {"LSTM", 3, 8, TYPES_FLOAT, lower_lstm, prepare_lstm, .extra_outputs = 2, ON_DEVICE,
     .known_inputs = INPUT(4), .limits = "The default activations"},
    {"LayerNormalization", 2, 3, TYPES_FLOAT, lower_layer_norm, prepare_layer_norm,
     .extra_outputs = 2, ONE_WIDTH},
    {ACTIVATION("LeakyRelu", TYPES_FLOAT, ACTIVATION_LEAKY_RELU)},
    {TEST("Less", 2, TYPES_NUMBER, MAP_LESS)},
    {TEST("LessOrEqual", 2, TYPES_NUMBER, MAP_LESS_OR_EQUAL)},
    {UNARY("Log", TYPES_FLOAT, MAP_LOG), EXACT},
    {"LogSoftmax", 1, 1, TYPES_FLOAT, lower_softmax, ONE_WIDTH},
    {"LpNormalization", 1, 1, TYPES_FLOAT, lower_lp_norm},
    {"MatMul", 2, 2, TYPES_NUMBER, lower_matmul, prepare_matmul, ON_DEVICE},
    {VARIADIC("Max", MAP_MAXIMUM)},
    {"MaxPool", 1, 1, TYPES_FLOAT | 1 << DTYPE_U8, lower_pool, prepare_pool, POOLING_MAX,
     .extra_outputs = 1, WINDOWED},
    {"Mean", 1, OP_ANY_COUNT, TYPES_FLOAT, lower_mean, NULL, MAP_ADD},
    {VARIADIC("Min", MAP_MINIMUM)},
    {ACTIVATION("Mish", TYPES_FLOAT, ACTIVATION_MISH)},
    {"Mod", 2, 2, TYPES_NUMBER, lower_mod, EXACT},
    {BINARY("Mul", MAP_MULTIPLY)},
    {UNARY("Neg", TYPES_NUMBER, MAP_NEGATE)},
    {TEST("Not", 1, TYPES_BOOL, MAP_IS_ZERO)},
    {TEST("Or", 2, TYPES_BOOL, MAP_MAXIMUM)},
    {BINARY("PRelu", MAP_PRELU)},
    {"Pad", 1, 4, TYPES_ANY, lower_pad, prepare_pad, .known_inputs = INPUT(1) | INPUT(3)},
    {"Pow", 2, 2, TYPES_NUMBER, lower_pow, EPILOGUE},
    {"Range", 3, 3, TYPES_NUMBER, lower_range, .known_inputs = INPUT(0) | INPUT(1) | INPUT(2)},
    {UNARY("Reciprocal", TYPES_FLOAT, MAP_RECIPROCAL), EXACT},
    {REDUCE("ReduceL1", TYPES_NUMBER, REDUCTION_L1)},
    {REDUCE("ReduceL2", TYPES_NUMBER, REDUCTION_L2)},
    {REDUCE("ReduceMax", TYPES_ANY, REDUCTION_MAX)},
    {REDUCE("ReduceMean", TYPES_NUMBER, REDUCTION_MEAN)},
    {REDUCE("ReduceMin", TYPES_ANY, REDUCTION_MIN)},
    {REDUCE("ReduceProd", TYPES_NUMBER, REDUCTION_PRODUCT)},
    {REDUCE("ReduceSum", TYPES_NUMBER, REDUCTION_SUM)},
    {REDUCE("ReduceSumSquare", TYPES_NUMBER, REDUCTION_SQUARES)},
    {ACTIVATION("Relu", TYPES_NUMBER, ACTIVATION_CLIP)},
    {"Reshape", 2, 2, TYPES_ANY, lower_reshape, .known_inputs = INPUT(1)},
    {"Resize", 1, 4, TYPES_ANY, lower_resize, prepare_resize, ON_DEVICE,
     .known_inputs = INPUT(1) | INPUT(2) | INPUT(3),
     .limits = "With `align_corners`, scales that are an input of the model must give whole sizes"},
    {UNARY("Round", TYPES_FLOAT, MAP_ROUND), EXACT},
    {SCATTER("ScatterElements", INDEXING_ELEMENTS)},
    {SCATTER("ScatterND", INDEXING_TUPLES)},
    {"Shape", 1, 1, TYPES_ANY, lower_shape, .unread_inputs = INPUT(0)},
    {ACTIVATION("Sigmoid", TYPES_FLOAT, ACTIVATION_SIGMOID)},
    {UNARY("Sign", TYPES_NUMBER, MAP_SIGN)},
    {UNARY("Sin", TYPES_FLOAT, MAP_SIN), EXACT},
    {"Size", 1, 1, TYPES_ANY, lower_size, .unread_inputs = INPUT(0)},
    {"Slice", 1, 5, TYPES_ANY, lower_slice,
     .known_inputs = INPUT(1) | INPUT(2) | INPUT(3) | INPUT(4)},
    {"Softmax", 1, 1, TYPES_FLOAT, lower_softmax, ONE_WIDTH},
    {UNARY("Softplus", TYPES_FLOAT, MAP_SOFTPLUS)},
    {"SpaceToDepth", 1, 1, TYPES_ANY, lower_blocks, prepare_blocks, false},
    {"Split", 1, 2, TYPES_ANY, lower_split, .extra_outputs = OP_ANY_COUNT,
     .known_inputs = INPUT(1)},
    {UNARY("Sqrt", TYPES_FLOAT, MAP_SQRT), EXACT},
    {"Squeeze", 1, 2, TYPES_ANY, lower_squeeze, .known_inputs = INPUT(1)},
    {BINARY("Sub", MAP_SUBTRACT)},
    {VARIADIC("Sum", MAP_ADD)},
    {ACTIVATION("Swish", TYPES_FLOAT, ACTIVATION_SWISH), .limits = "An alpha of 1"},
    {UNARY("Tanh", TYPES_FLOAT, MAP_TANH)},
    {"Tile", 2, 2, TYPES_ANY, lower_tile, .known_inputs = INPUT(1)},
    {"TopK", 1, 2, TYPES_NUMBER, lower_top_k, .extra_outputs = 1, .known_inputs = INPUT(1)},
    {"Transpose", 1, 1, TYPES_ANY, lower_transpose},
    {"Trilu", 1, 2, TYPES_ANY, lower_trilu},
    {"Unsqueeze", 1, 2, TYPES_ANY, lower_unsqueeze, .known_inputs = INPUT(1)},
    {"Upsample", 1, 2, TYPES_ANY, lower_resize, prepare_resize, ON_DEVICE,
     .known_inputs = INPUT(1)},
    {"Where", 3, 3, TYPES_ANY, lower_where},
    {TEST("Xor", 2, TYPES_BOOL, MAP_UNEQUAL)},
    {0},
};

static const op_t fused_ops[] = {
    {OP_ACTIVATION, .types = TYPES_NUMBER, lower_activation, EPILOGUE},
    {OP_AFFINE, .types = TYPES_FLOAT, lower_affine, EPILOGUE},
    {OP_ATTENTION, .types = TYPES_FLOAT, lower_attention, ON_DEVICE},
    {OP_DENSE, .types = TYPES_FLOAT, lower_dense, EPILOGUE, ON_DEVICE},
    {OP_GATE, .types = TYPES_FLOAT, lower_gate, ON_DEVICE},
    {OP_LAYER_NORM, .types = TYPES_FLOAT, lower_layer_norm, ONE_WIDTH},
    {0},
};

static const op_t *find_in(const op_t *ops, const char *type) {
  while (ops->type && strcmp(ops->type, type) != 0) ops++;
  return ops->type ? ops : NULL;
}

const op_t *op_find(const char *type) {
  return find_in(standard_ops, type);
}

void op_assign(node_t *node, const char *type) {
  const op_t *fused = find_in(fused_ops, type);
  node->op = fused ? fused : op_find(type);
  node->type = type;
}
