#include "engine/operators/operators.h"

#define INPUT(number) (1 << (number))
#define ON_DEVICE .reach = REACH_DEVICE
#define ONE_WIDTH .reach = REACH_ONE_WIDTH
#define EPILOGUE .takes_epilogue = true
#define EXACT .exact_inputs = (INPUT(0) | INPUT(1))

/* Each of these starts the row of one family of operators. */
#define ACTIVATION(name, allowed, kind) \
  name, .inputs = {1, 1}, .types = (allowed), .prepare = prepare_activation, .variant = (kind)
#define MAP(name, least, most, allowed, op) \
  name, .inputs = {least, most}, .types = (allowed), .lower = lower_map, .variant = (op)
#define UNARY(name, allowed, op) MAP(name, 1, 1, allowed, op), EPILOGUE
#define BINARY(name, op) MAP(name, 2, 2, TYPES_NUMBER, op), EPILOGUE
#define VARIADIC(name, op) MAP(name, 1, OP_ANY_COUNT, TYPES_NUMBER, op)
#define TEST(name, count, allowed, op) \
  name, .inputs = {count, count}, .types = (allowed), .lower = lower_test, .variant = (op)
#define REDUCE(name, allowed, reduction)                                                     \
  name, .inputs = {1, 2}, .types = (allowed), .lower = lower_reduce, .variant = (reduction), \
        .known_inputs = INPUT(1)
#define GATHER(name, indexing) \
  name, .inputs = {2, 2}, .types = TYPES_ANY, .lower = lower_gather, .variant = (indexing)
#define SCATTER(name, indexing)                                                                   \
  name, .inputs = {3, 3}, .types = TYPES_ANY, .lower = lower_scatter, .prepare = prepare_scatter, \
        .variant = (indexing), .limits = "No reduction"
#define WINDOWED ON_DEVICE, .limits = "Up to three dimensions"

const op_t standard_ops[] = {
    {UNARY("Abs", TYPES_NUMBER, MAP_ABS)},
    {BINARY("Add", MAP_ADD)},
    {TEST("And", 2, TYPES_BOOL, MAP_MINIMUM)},
    {"ArgMax", .inputs = {1, 1}, .types = TYPES_NUMBER, .lower = lower_arg_extreme,
     .variant = true},
    {"ArgMin", .inputs = {1, 1}, .types = TYPES_NUMBER, .lower = lower_arg_extreme,
     .variant = false},
    {"AveragePool", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_pool,
     .prepare = prepare_pool, .variant = POOLING_AVERAGE, ON_DEVICE,
     .limits = "Up to three dimensions; in three, not with all of `dilations`, `ceil_mode` and "
               "`count_include_pad`"},
    {"BatchNormalization", .inputs = {5, 5}, .types = TYPES_FLOAT, .lower = lower_batch_norm,
     .prepare = prepare_batch_norm, .limits = "Not in training mode"},
    {"Cast", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_cast, .prepare = prepare_cast},
    {"CastLike", .inputs = {2, 2}, .types = TYPES_ANY, .lower = lower_cast,
     .unread_inputs = INPUT(1)},
    {UNARY("Ceil", TYPES_FLOAT, MAP_CEIL), EXACT},
    {"Clip", .inputs = {1, 3}, .types = TYPES_NUMBER, .lower = lower_clip,
     .prepare = prepare_activation, .variant = ACTIVATION_CLIP},
    {"Concat", .inputs = {1, OP_ANY_COUNT}, .types = TYPES_ANY, .lower = lower_concat},
    {"Constant", .types = TYPES_ANY, .prepare = prepare_constant, .limits = "Not sparse"},
    {"ConstantOfShape", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_constant_of_shape,
     .known_inputs = INPUT(0)},
    {"Conv", .inputs = {2, 3}, .types = TYPES_FLOAT, .lower = lower_conv, .prepare = prepare_conv,
     EPILOGUE, WINDOWED},
    {"ConvTranspose", .inputs = {2, 3}, .types = TYPES_FLOAT, .lower = lower_conv_transpose,
     .prepare = prepare_conv_transpose, EPILOGUE, WINDOWED},
    {UNARY("Cos", TYPES_FLOAT, MAP_COS), EXACT},
    {"CumSum", .inputs = {2, 2}, .types = TYPES_NUMBER, .lower = lower_cum_sum,
     .known_inputs = INPUT(1)},
    {"DepthToSpace", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_blocks,
     .prepare = prepare_blocks, .variant = true},
    {BINARY("Div", MAP_DIVIDE)},
    {"Dropout", .inputs = {1, 3}, .types = TYPES_FLOAT, .lower = lower_dropout,
     .prepare = prepare_identity, .extra_outputs = 1, .known_inputs = INPUT(1) | INPUT(2),
     .limits = "Not in training mode"},
    {"Elu", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_elu, EPILOGUE},
    {TEST("Equal", 2, TYPES_ANY, MAP_EQUAL)},
    {UNARY("Erf", TYPES_FLOAT, MAP_ERF)},
    {UNARY("Exp", TYPES_FLOAT, MAP_EXP)},
    {"Expand", .inputs = {2, 2}, .types = TYPES_ANY, .lower = lower_expand,
     .known_inputs = INPUT(1)},
    {"Flatten", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_flatten},
    {UNARY("Floor", TYPES_FLOAT, MAP_FLOOR), EXACT},
    {GATHER("Gather", INDEXING_AXIS)},
    {GATHER("GatherElements", INDEXING_ELEMENTS)},
    {GATHER("GatherND", INDEXING_TUPLES)},
    {ACTIVATION("Gelu", TYPES_FLOAT, ACTIVATION_GELU)},
    {"Gemm", .inputs = {2, 3}, .types = TYPES_NUMBER, .lower = lower_gemm,
     .prepare = prepare_matmul, ON_DEVICE},
    {"GlobalAveragePool", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_global_pool,
     .variant = REDUCTION_MEAN, ON_DEVICE},
    {"GlobalMaxPool", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_global_pool,
     .variant = REDUCTION_MAX, ON_DEVICE},
    {TEST("Greater", 2, TYPES_NUMBER, MAP_GREATER)},
    {TEST("GreaterOrEqual", 2, TYPES_NUMBER, MAP_GREATER_OR_EQUAL)},
    {"GridSample", .inputs = {2, 2}, .types = TYPES_ANY, .lower = lower_grid_sample,
     .prepare = prepare_grid_sample, .exact_inputs = INPUT(1), .limits = "Up to three dimensions"},
    {"GroupNormalization", .inputs = {3, 3}, .types = TYPES_FLOAT, .lower = lower_group_norm,
     EPILOGUE, ONE_WIDTH},
    {ACTIVATION("HardSigmoid", TYPES_FLOAT, ACTIVATION_HARD_SIGMOID)},
    {ACTIVATION("HardSwish", TYPES_FLOAT, ACTIVATION_HARD_SWISH)},
    {"Identity", .inputs = {1, 1}, .types = TYPES_ANY, .prepare = prepare_identity},
    {"InstanceNormalization", .inputs = {3, 3}, .types = TYPES_FLOAT, .lower = lower_group_norm,
     EPILOGUE, ONE_WIDTH},
    {"IsInf", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_is_inf},
    {TEST("IsNaN", 1, TYPES_FLOAT, MAP_IS_NAN)},
    {"LSTM", .inputs = {3, 8}, .types = TYPES_FLOAT, .lower = lower_lstm, .prepare = prepare_lstm,
     .extra_outputs = 2, ON_DEVICE, .known_inputs = INPUT(4), .limits = "The default activations"},
    {"LayerNormalization", .inputs = {2, 3}, .types = TYPES_FLOAT, .lower = lower_layer_norm,
     .prepare = prepare_layer_norm, .extra_outputs = 2, ONE_WIDTH},
    {ACTIVATION("LeakyRelu", TYPES_FLOAT, ACTIVATION_LEAKY_RELU)},
    {TEST("Less", 2, TYPES_NUMBER, MAP_LESS)},
    {TEST("LessOrEqual", 2, TYPES_NUMBER, MAP_LESS_OR_EQUAL)},
    {UNARY("Log", TYPES_FLOAT, MAP_LOG), EXACT},
    {"LogSoftmax", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_softmax, ONE_WIDTH},
    {"LpNormalization", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_lp_norm},
    {"MatMul", .inputs = {2, 2}, .types = TYPES_NUMBER, .lower = lower_matmul,
     .prepare = prepare_matmul, ON_DEVICE},
    {VARIADIC("Max", MAP_MAXIMUM)},
    {"MaxPool", .inputs = {1, 1}, .types = TYPES_FLOAT | 1 << DTYPE_U8, .lower = lower_pool,
     .prepare = prepare_pool, .variant = POOLING_MAX, .extra_outputs = 1, WINDOWED},
    {"Mean", .inputs = {1, OP_ANY_COUNT}, .types = TYPES_FLOAT, .lower = lower_mean,
     .variant = MAP_ADD},
    {VARIADIC("Min", MAP_MINIMUM)},
    {ACTIVATION("Mish", TYPES_FLOAT, ACTIVATION_MISH)},
    {"Mod", .inputs = {2, 2}, .types = TYPES_NUMBER, .lower = lower_mod, EXACT},
    {BINARY("Mul", MAP_MULTIPLY)},
    {UNARY("Neg", TYPES_NUMBER, MAP_NEGATE)},
    {TEST("Not", 1, TYPES_BOOL, MAP_IS_ZERO)},
    {TEST("Or", 2, TYPES_BOOL, MAP_MAXIMUM)},
    {BINARY("PRelu", MAP_PRELU)},
    {"Pad", .inputs = {1, 4}, .types = TYPES_ANY, .lower = lower_pad, .prepare = prepare_pad,
     .known_inputs = INPUT(1) | INPUT(3)},
    {"Pow", .inputs = {2, 2}, .types = TYPES_NUMBER, .lower = lower_pow, EPILOGUE},
    {"Range", .inputs = {3, 3}, .types = TYPES_NUMBER, .lower = lower_range,
     .known_inputs = INPUT(0) | INPUT(1) | INPUT(2)},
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
    {"Reshape", .inputs = {2, 2}, .types = TYPES_ANY, .lower = lower_reshape,
     .known_inputs = INPUT(1)},
    {"Resize", .inputs = {1, 4}, .types = TYPES_ANY, .lower = lower_resize,
     .prepare = prepare_resize, ON_DEVICE, .known_inputs = INPUT(1) | INPUT(2) | INPUT(3),
     .limits = "With `align_corners`, scales that are an input of the model must give whole sizes"},
    {UNARY("Round", TYPES_FLOAT, MAP_ROUND), EXACT},
    {SCATTER("ScatterElements", INDEXING_ELEMENTS)},
    {SCATTER("ScatterND", INDEXING_TUPLES)},
    {"Shape", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_shape,
     .unread_inputs = INPUT(0)},
    {ACTIVATION("Sigmoid", TYPES_FLOAT, ACTIVATION_SIGMOID)},
    {UNARY("Sign", TYPES_NUMBER, MAP_SIGN)},
    {UNARY("Sin", TYPES_FLOAT, MAP_SIN), EXACT},
    {"Size", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_size, .unread_inputs = INPUT(0)},
    {"Slice", .inputs = {1, 5}, .types = TYPES_ANY, .lower = lower_slice,
     .known_inputs = INPUT(1) | INPUT(2) | INPUT(3) | INPUT(4)},
    {"Softmax", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_softmax, ONE_WIDTH},
    {UNARY("Softplus", TYPES_FLOAT, MAP_SOFTPLUS)},
    {"SpaceToDepth", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_blocks,
     .prepare = prepare_blocks, .variant = false},
    {"Split", .inputs = {1, 2}, .types = TYPES_ANY, .lower = lower_split,
     .extra_outputs = OP_ANY_COUNT, .known_inputs = INPUT(1)},
    {UNARY("Sqrt", TYPES_FLOAT, MAP_SQRT), EXACT},
    {"Squeeze", .inputs = {1, 2}, .types = TYPES_ANY, .lower = lower_squeeze,
     .known_inputs = INPUT(1)},
    {BINARY("Sub", MAP_SUBTRACT)},
    {VARIADIC("Sum", MAP_ADD)},
    {ACTIVATION("Swish", TYPES_FLOAT, ACTIVATION_SWISH), .limits = "An alpha of 1"},
    {UNARY("Tanh", TYPES_FLOAT, MAP_TANH)},
    {"Tile", .inputs = {2, 2}, .types = TYPES_ANY, .lower = lower_tile, .known_inputs = INPUT(1)},
    {"TopK", .inputs = {1, 2}, .types = TYPES_NUMBER, .lower = lower_top_k, .extra_outputs = 1,
     .known_inputs = INPUT(1)},
    {"Transpose", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_transpose},
    {"Trilu", .inputs = {1, 2}, .types = TYPES_ANY, .lower = lower_trilu},
    {"Unsqueeze", .inputs = {1, 2}, .types = TYPES_ANY, .lower = lower_unsqueeze,
     .known_inputs = INPUT(1)},
    {"Upsample", .inputs = {1, 2}, .types = TYPES_ANY, .lower = lower_resize,
     .prepare = prepare_resize, ON_DEVICE, .known_inputs = INPUT(1)},
    {"Where", .inputs = {3, 3}, .types = TYPES_ANY, .lower = lower_where},
    {TEST("Xor", 2, TYPES_BOOL, MAP_UNEQUAL)},
    {0},
};

static const op_t fused_ops[] = {
    {OP_ACTIVATION, .types = TYPES_NUMBER, .lower = lower_activation, EPILOGUE},
    {OP_AFFINE, .types = TYPES_FLOAT, .lower = lower_affine, EPILOGUE},
    {OP_ATTENTION, .types = TYPES_FLOAT, .lower = lower_attention, ON_DEVICE},
    {OP_DENSE, .types = TYPES_FLOAT, .lower = lower_dense, EPILOGUE, ON_DEVICE},
    {OP_GATE, .types = TYPES_FLOAT, .lower = lower_gate, ON_DEVICE},
    {OP_LAYER_NORM, .types = TYPES_FLOAT, .lower = lower_layer_norm, ONE_WIDTH},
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
