#include "engine/graph/flow.h"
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
        .variant = (indexing)
#define EXPANDED(name, least, most, allowed, function) \
  name, .inputs = {least, most}, .types = (allowed), .expand = (function)
#define LINEAR_FORM(name, operands)                                                        \
  EXPANDED(RUNTIME "QLinear" name, 2, 3 * (operands) + 2, TYPES_BYTE, expand_linear_form), \
      .variant = (operands)
#define QUANTIZE(name, allowed, function, op)                                                   \
  name, .inputs = {2, 3}, .types = (allowed), .lower = (function), .prepare = prepare_quantize, \
        .variant = (op), EXACT
#define RECURRENT(name, most, states, cell)                                                    \
  name, .inputs = {3, most}, .types = TYPES_FLOAT, .lower = lower_recurrent,                   \
        .prepare = prepare_recurrent, .variant = (cell), .extra_outputs = (states), ON_DEVICE, \
        .known_inputs = INPUT(4),                                                              \
        .limits = "Sigmoid, Tanh, Relu and HardSigmoid, alike in both directions"
#define ASSIGNMENT(name)                                                            \
  name, .inputs = {0, OP_ANY_COUNT}, .types = TYPES_ANY, .lower = lower_assignment, \
        .extra_outputs = OP_ANY_COUNT
#define ON_HOST(name, least, most, step)                                                       \
  name, .inputs = {least, most}, .types = TYPES_ANY, .variant = (step), .between_plans = true, \
        .is_read_back = true

/* What several rows have in common. */
#define FOURIER ON_DEVICE, .exact_inputs = (INPUT(0) | INPUT(2)), .limits = "Up to 16,384 points"
#define OLD_ATTENTION .limits = "No `do_rotary` or `past_present_share_buffer`"
#define SKIP_NORM .extra_outputs = 3, .limits = "Not the mean or the variance"
#define WINDOWED ON_DEVICE, .limits = "Up to three dimensions"

const op_t standard_ops[] = {
    {UNARY("Abs", TYPES_NUMBER, MAP_ABS)},
    {UNARY("Acos", TYPES_FLOAT, MAP_ACOS), EXACT},
    {UNARY("Acosh", TYPES_FLOAT, MAP_ACOSH), EXACT},
    {BINARY("Add", MAP_ADD)},
    {EXPANDED("Affine", 1, 1, TYPES_FLOAT, expand_affine)},
    {TEST("And", 2, TYPES_BOOL, MAP_MINIMUM)},
    {"ArgMax", .inputs = {1, 1}, .types = TYPES_NUMBER, .lower = lower_arg_extreme,
     .variant = true},
    {"ArgMin", .inputs = {1, 1}, .types = TYPES_NUMBER, .lower = lower_arg_extreme,
     .variant = false},
    {UNARY("Asin", TYPES_FLOAT, MAP_ASIN), EXACT},
    {UNARY("Asinh", TYPES_FLOAT, MAP_ASINH), EXACT},
    {UNARY("Atan", TYPES_FLOAT, MAP_ATAN), EXACT},
    {UNARY("Atanh", TYPES_FLOAT, MAP_ATANH), EXACT},
    {"Attention", .inputs = {3, 7}, .types = TYPES_FLOAT, .lower = lower_attention,
     .extra_outputs = 3, ON_DEVICE},
    {"AveragePool", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_pool,
     .prepare = prepare_pool, .variant = POOLING_AVERAGE, ON_DEVICE,
     .limits = "Up to three dimensions; in three, not with all of `dilations`, `ceil_mode` and "
               "`count_include_pad`"},
    {"BatchNormalization", .inputs = {5, 5}, .types = TYPES_FLOAT, .lower = lower_batch_norm,
     .prepare = prepare_batch_norm, .limits = "Not in training mode"},
    {EXPANDED("Bernoulli", 1, 1, TYPES_FLOAT, expand_bernoulli)},
    {"BitShift", .inputs = {2, 2}, .types = TYPES_INTEGER, .lower = lower_shift},
    {MAP("BitwiseAnd", 2, 2, TYPES_INTEGER, MAP_BIT_AND)},
    {EXPANDED("BitwiseNot", 1, 1, TYPES_INTEGER, expand_bitwise_not)},
    {MAP("BitwiseOr", 2, 2, TYPES_INTEGER, MAP_BIT_OR)},
    {MAP("BitwiseXor", 2, 2, TYPES_INTEGER, MAP_BIT_XOR)},
    {"Cast", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_cast, .prepare = prepare_cast},
    {"CastLike", .inputs = {2, 2}, .types = TYPES_ANY, .lower = lower_cast,
     .unread_inputs = INPUT(1)},
    {UNARY("Ceil", TYPES_FLOAT, MAP_CEIL), EXACT},
    {EXPANDED("Celu", 1, 1, TYPES_FLOAT, expand_celu)},
    {"Clip", .inputs = {1, 3}, .types = TYPES_NUMBER, .lower = lower_clip,
     .prepare = prepare_activation, .variant = ACTIVATION_CLIP},
    {EXPANDED("Compress", 2, 2, TYPES_ANY, expand_compress)},
    {"Concat", .inputs = {1, OP_ANY_COUNT}, .types = TYPES_ANY, .lower = lower_concat},
    {ON_HOST("ConcatFromSequence", 1, 1, HOST_CONCAT)},
    {"Constant", .types = TYPES_ANY, .prepare = prepare_constant, .limits = "Not sparse"},
    {"ConstantOfShape", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_constant_of_shape,
     .known_inputs = INPUT(0)},
    {"Conv", .inputs = {2, 3}, .types = TYPES_FLOAT, .lower = lower_conv, .prepare = prepare_conv,
     EPILOGUE, WINDOWED},
    {EXPANDED("ConvInteger", 2, 4, TYPES_BYTE, expand_integer_product),
     .limits = "Up to three dimensions"},
    {"ConvTranspose", .inputs = {2, 3}, .types = TYPES_FLOAT, .lower = lower_conv_transpose,
     .prepare = prepare_conv_transpose, EPILOGUE, WINDOWED},
    {UNARY("Cos", TYPES_FLOAT, MAP_COS), EXACT},
    {UNARY("Cosh", TYPES_FLOAT, MAP_COSH), EXACT},
    {EXPANDED("Crop", 1, 1, TYPES_ANY, expand_crop)},
    {"CumSum", .inputs = {2, 2}, .types = TYPES_NUMBER, .lower = lower_cum_sum,
     .known_inputs = INPUT(1)},
    {"DFT", .inputs = {1, 3}, .types = TYPES_FLOAT, .lower = lower_dft, FOURIER,
     .known_inputs = INPUT(1) | INPUT(2)},
    {"DeformConv", .inputs = {3, 5}, .types = TYPES_FLOAT, .lower = lower_deform_conv,
     .exact_inputs = INPUT(2), WINDOWED},
    {"DepthToSpace", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_blocks,
     .prepare = prepare_blocks, .variant = true},
    {QUANTIZE("DequantizeLinear", TYPES_INTEGER, lower_dequantize, MAP_DEQUANTIZE)},
    {BINARY("Div", MAP_DIVIDE)},
    {"Dropout", .inputs = {1, 3}, .types = TYPES_FLOAT, .lower = lower_dropout,
     .prepare = prepare_identity, .extra_outputs = 1, .known_inputs = INPUT(1) | INPUT(2),
     .limits = "Not in training mode"},
    {"DynamicQuantizeLinear", .inputs = {1, 1}, .types = TYPES_FLOAT,
     .lower = lower_dynamic_quantize, .extra_outputs = 2, EXACT},
    {"Einsum", .inputs = {1, OP_ANY_COUNT}, .types = TYPES_NUMBER, .lower = lower_einsum,
     ON_DEVICE},
    {"Elu", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_elu, EPILOGUE},
    {TEST("Equal", 2, TYPES_ANY, MAP_EQUAL)},
    {UNARY("Erf", TYPES_FLOAT, MAP_ERF)},
    {UNARY("Exp", TYPES_FLOAT, MAP_EXP)},
    {"Expand", .inputs = {2, 2}, .types = TYPES_ANY, .lower = lower_expand,
     .known_inputs = INPUT(1)},
    {UNARY("Expm1", TYPES_FLOAT, MAP_EXPM1), EXACT},
    {"EyeLike", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_eye_like,
     .prepare = prepare_typed, .unread_inputs = INPUT(0)},
    {"Flatten", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_flatten},
    {UNARY("Floor", TYPES_FLOAT, MAP_FLOOR), EXACT},
    {RECURRENT("GRU", 6, 1, CELL_GRU)},
    {GATHER("Gather", INDEXING_AXIS)},
    {GATHER("GatherElements", INDEXING_ELEMENTS)},
    {GATHER("GatherND", INDEXING_TUPLES)},
    {EXPANDED("GeGLU", 2, 2, TYPES_FLOAT, expand_gated_gelu)},
    {ACTIVATION("Gelu", TYPES_FLOAT, ACTIVATION_GELU)},
    {"Gemm", .inputs = {2, 3}, .types = TYPES_NUMBER, .lower = lower_gemm,
     .prepare = prepare_matmul, ON_DEVICE},
    {"GlobalAveragePool", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_global_pool,
     .variant = REDUCTION_MEAN, ON_DEVICE},
    {"GlobalLpPool", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_lp_pool,
     .variant = true},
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
    {"Hardmax", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_hardmax, EXACT},
    {"Identity", .inputs = {1, 1}, .types = TYPES_ANY, .prepare = prepare_identity},
    {"If", .inputs = {1, 1}, .types = TYPES_BOOL, .lower = lower_assignment,
     .known_inputs = INPUT(0)},
    {EXPANDED("ImageScaler", 1, 1, TYPES_FLOAT, expand_image_scaler)},
    {"InstanceNormalization", .inputs = {3, 3}, .types = TYPES_FLOAT, .lower = lower_group_norm,
     EPILOGUE, ONE_WIDTH},
    {"IsInf", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_is_inf},
    {TEST("IsNaN", 1, TYPES_FLOAT, MAP_IS_NAN)},
    {"LRN", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_local_norm},
    {RECURRENT("LSTM", 8, 2, CELL_LSTM)},
    {"LayerNormalization", .inputs = {2, 3}, .types = TYPES_FLOAT, .lower = lower_layer_norm,
     .prepare = prepare_layer_norm, .extra_outputs = 2, ONE_WIDTH},
    {ACTIVATION("LeakyRelu", TYPES_FLOAT, ACTIVATION_LEAKY_RELU)},
    {TEST("Less", 2, TYPES_NUMBER, MAP_LESS)},
    {TEST("LessOrEqual", 2, TYPES_NUMBER, MAP_LESS_OR_EQUAL)},
    {UNARY("Log", TYPES_FLOAT, MAP_LOG), EXACT},
    {"LogSoftmax", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_softmax, ONE_WIDTH},
    {ASSIGNMENT("Loop"), .prepare = prepare_loop},
    {"LpNormalization", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_lp_norm},
    {"LpPool", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_lp_pool,
     .prepare = prepare_pool, .limits = "Up to three dimensions"},
    {"MatMul", .inputs = {2, 2}, .types = TYPES_NUMBER, .lower = lower_matmul,
     .prepare = prepare_matmul, ON_DEVICE},
    {EXPANDED("MatMulInteger", 2, 4, TYPES_BYTE, expand_integer_product)},
    {VARIADIC("Max", MAP_MAXIMUM)},
    {"MaxPool", .inputs = {1, 1}, .types = TYPES_FLOAT | TYPES_BYTE, .lower = lower_pool,
     .prepare = prepare_pool, .variant = POOLING_MAX, .extra_outputs = 1, WINDOWED},
    {"MaxUnpool", .inputs = {2, 3}, .types = TYPES_FLOAT, .lower = lower_unpool,
     .known_inputs = INPUT(2)},
    {"Mean", .inputs = {1, OP_ANY_COUNT}, .types = TYPES_FLOAT, .lower = lower_mean,
     .variant = MAP_ADD},
    {EXPANDED("MeanVarianceNormalization", 1, 1, TYPES_FLOAT, expand_mean_variance_norm)},
    /* ONNX Runtime saves these two in a model that it has optimised for a GPU. */
    {"MemcpyFromHost", .inputs = {1, 1}, .types = TYPES_ANY, .prepare = prepare_identity},
    {"MemcpyToHost", .inputs = {1, 1}, .types = TYPES_ANY, .prepare = prepare_identity},
    {VARIADIC("Min", MAP_MINIMUM)},
    {ACTIVATION("Mish", TYPES_FLOAT, ACTIVATION_MISH)},
    {"Mod", .inputs = {2, 2}, .types = TYPES_NUMBER, .lower = lower_mod, EXACT},
    {BINARY("Mul", MAP_MULTIPLY), .expand = expand_rescaling},
    {EXPANDED("Multinomial", 1, 1, TYPES_FLOAT, expand_multinomial)},
    {UNARY("Neg", TYPES_NUMBER, MAP_NEGATE)},
    {EXPANDED("NonMaxSuppression", 2, 5, TYPES_FLOAT, expand_suppression),
     .known_inputs = INPUT(2) | INPUT(3) | INPUT(4)},
    {EXPANDED("NonZero", 1, 1, TYPES_ANY, expand_non_zero)},
    {TEST("Not", 1, TYPES_BOOL, MAP_IS_ZERO)},
    {"OneHot", .inputs = {3, 3}, .types = TYPES_NUMBER, .lower = lower_one_hot,
     .known_inputs = INPUT(1), .exact_inputs = INPUT(0)},
    {TEST("Or", 2, TYPES_BOOL, MAP_MAXIMUM)},
    {BINARY("PRelu", MAP_PRELU)},
    {"Pad", .inputs = {1, 4}, .types = TYPES_ANY, .lower = lower_pad, .prepare = prepare_pad,
     .known_inputs = INPUT(1) | INPUT(3)},
    {"Pow", .inputs = {2, 2}, .types = TYPES_NUMBER, .lower = lower_pow, EPILOGUE},
    {EXPANDED("QLinearConv", 8, 9, TYPES_BYTE, expand_linear_conv),
     .limits = "Up to three dimensions"},
    {EXPANDED("QLinearMatMul", 8, 8, TYPES_BYTE, expand_linear_matmul)},
    {QUANTIZE("QuantizeLinear", TYPES_NUMBER, lower_quantize, MAP_QUANTIZE)},
    {"RMSNormalization", .inputs = {2, 2}, .types = TYPES_FLOAT, .lower = lower_rms_norm},
    {RECURRENT("RNN", 6, 1, CELL_PLAIN)},
    {EXPANDED("RandomNormal", 0, 0, TYPES_FLOAT, expand_random), .variant = true},
    {EXPANDED("RandomNormalLike", 1, 1, TYPES_ANY, expand_random), .variant = true},
    {EXPANDED("RandomUniform", 0, 0, TYPES_FLOAT, expand_random)},
    {EXPANDED("RandomUniformLike", 1, 1, TYPES_ANY, expand_random)},
    {"Range", .inputs = {3, 3}, .types = TYPES_NUMBER, .lower = lower_range,
     .known_inputs = INPUT(0) | INPUT(1) | INPUT(2)},
    {UNARY("Reciprocal", TYPES_FLOAT, MAP_RECIPROCAL), EXACT},
    {REDUCE("ReduceL1", TYPES_NUMBER, REDUCTION_L1)},
    {REDUCE("ReduceL2", TYPES_NUMBER, REDUCTION_L2)},
    {REDUCE("ReduceLogSum", TYPES_FLOAT, REDUCTION_LOG_SUM)},
    {REDUCE("ReduceLogSumExp", TYPES_FLOAT, REDUCTION_LOG_SUM_EXP)},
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
    {"ReverseSequence", .inputs = {2, 2}, .types = TYPES_ANY, .lower = lower_reverse_sequence},
    {"RoiAlign", .inputs = {3, 3}, .types = TYPES_FLOAT, .lower = lower_roi_align,
     .prepare = prepare_roi_align, ON_DEVICE, .exact_inputs = INPUT(1),
     .limits = "Up to 256 samples along a side of a bin"},
    {"RotaryEmbedding", .inputs = {3, 4}, .types = TYPES_FLOAT, .lower = lower_rotary},
    {UNARY("Round", TYPES_FLOAT, MAP_ROUND), EXACT},
    {"STFT", .inputs = {2, 4}, .types = TYPES_FLOAT, .lower = lower_stft, FOURIER,
     .known_inputs = INPUT(1) | INPUT(3)},
    {"Scan", .inputs = {0, INT32_MAX}, .types = TYPES_ANY, .extra_outputs = OP_ANY_COUNT,
     .prepare = prepare_scan, .limits = "In opset 8, no `sequence_lens`"},
    {SCATTER("Scatter", INDEXING_ELEMENTS)},
    {SCATTER("ScatterElements", INDEXING_ELEMENTS)},
    {SCATTER("ScatterND", INDEXING_TUPLES)},
    {EXPANDED("Selu", 1, 1, TYPES_FLOAT, expand_selu)},
    {ON_HOST("SequenceAt", 2, 2, HOST_SEQUENCE_AT)},
    {ON_HOST("SequenceConstruct", 1, OP_ANY_COUNT, HOST_SEQUENCE_CONSTRUCT)},
    {ON_HOST("SequenceEmpty", 0, 0, HOST_SEQUENCE_CONSTRUCT)},
    {ON_HOST("SequenceErase", 1, 2, HOST_SEQUENCE_ERASE)},
    {ON_HOST("SequenceInsert", 2, 3, HOST_SEQUENCE_INSERT)},
    {ON_HOST("SequenceLength", 1, 1, HOST_SEQUENCE_LENGTH)},
    {"Shape", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_shape,
     .unread_inputs = INPUT(0)},
    {EXPANDED("Shrink", 1, 1, TYPES_NUMBER, expand_shrink)},
    {ACTIVATION("Sigmoid", TYPES_FLOAT, ACTIVATION_SIGMOID)},
    {UNARY("Sign", TYPES_NUMBER, MAP_SIGN)},
    {"SimplifiedLayerNormalization", .inputs = {2, 2}, .types = TYPES_FLOAT,
     .lower = lower_rms_norm},
    {UNARY("Sin", TYPES_FLOAT, MAP_SIN), EXACT},
    {UNARY("Sinh", TYPES_FLOAT, MAP_SINH), EXACT},
    {"Size", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_size, .unread_inputs = INPUT(0)},
    {"Slice", .inputs = {1, 5}, .types = TYPES_ANY, .lower = lower_slice,
     .known_inputs = INPUT(1) | INPUT(2) | INPUT(3) | INPUT(4)},
    {"Softmax", .inputs = {1, 1}, .types = TYPES_FLOAT, .lower = lower_softmax, ONE_WIDTH},
    {UNARY("Softplus", TYPES_FLOAT, MAP_SOFTPLUS)},
    {EXPANDED("Softsign", 1, 1, TYPES_FLOAT, expand_softsign)},
    {"SpaceToDepth", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_blocks,
     .prepare = prepare_blocks, .variant = false},
    {"Split", .inputs = {1, 2}, .types = TYPES_ANY, .lower = lower_split,
     .extra_outputs = OP_ANY_COUNT, .known_inputs = INPUT(1)},
    {ON_HOST("SplitToSequence", 1, 2, HOST_SPLIT)},
    {UNARY("Sqrt", TYPES_FLOAT, MAP_SQRT), EXACT},
    {"Squeeze", .inputs = {1, 2}, .types = TYPES_ANY, .lower = lower_squeeze,
     .known_inputs = INPUT(1)},
    {BINARY("Sub", MAP_SUBTRACT)},
    {VARIADIC("Sum", MAP_ADD)},
    {EXPANDED("SwiGLU", 2, 2, TYPES_FLOAT, expand_swish)},
    {EXPANDED("Swish", 1, 1, TYPES_FLOAT, expand_swish)},
    {UNARY("Tan", TYPES_FLOAT, MAP_TAN), EXACT},
    {UNARY("Tanh", TYPES_FLOAT, MAP_TANH)},
    {EXPANDED("ThresholdedRelu", 1, 1, TYPES_FLOAT, expand_thresholded_relu)},
    {"Tile", .inputs = {2, 2}, .types = TYPES_ANY, .lower = lower_tile, .known_inputs = INPUT(1)},
    {"TopK", .inputs = {1, 2}, .types = TYPES_NUMBER, .lower = lower_top_k, .extra_outputs = 1,
     .known_inputs = INPUT(1)},
    {"Transpose", .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_transpose},
    {"Trilu", .inputs = {1, 2}, .types = TYPES_ANY, .lower = lower_trilu},
    {EXPANDED("Unique", 1, 1, TYPES_ANY, expand_unique), .extra_outputs = 3},
    {"Unsqueeze", .inputs = {1, 2}, .types = TYPES_ANY, .lower = lower_unsqueeze,
     .known_inputs = INPUT(1)},
    {"Upsample", .inputs = {1, 2}, .types = TYPES_ANY, .lower = lower_resize,
     .prepare = prepare_resize, ON_DEVICE, .known_inputs = INPUT(1)},
    {"Where", .inputs = {3, 3}, .types = TYPES_ANY, .lower = lower_where},
    {TEST("Xor", 2, TYPES_BOOL, MAP_UNEQUAL)},
    {0},
};

const op_t runtime_ops[] = {
    {EXPANDED(RUNTIME "Attention", 2, 6, TYPES_FLOAT, expand_attention), .extra_outputs = 1,
     OLD_ATTENTION},
    {EXPANDED(RUNTIME "BiasGelu", 2, 2, TYPES_FLOAT, expand_bias_gelu)},
    {QUANTIZE(RUNTIME "DequantizeLinear", TYPES_INTEGER, lower_dequantize, MAP_DEQUANTIZE)},
    {EXPANDED(RUNTIME "DynamicQuantizeLSTM", 3, 12, TYPES_FLOAT, expand_dynamic_lstm),
     .extra_outputs = 2, .known_inputs = INPUT(4),
     .limits = "Each row's hidden values are quantised by their own range"},
    {EXPANDED(RUNTIME "DynamicQuantizeMatMul", 3, 5, TYPES_FLOAT, expand_dynamic_matmul)},
    {EXPANDED(RUNTIME "EmbedLayerNormalization", 1, 9, TYPES_INTEGER, expand_embed_norm),
     .extra_outputs = 2},
    {EXPANDED(RUNTIME "FastGelu", 1, 2, TYPES_FLOAT, expand_bias_gelu), .variant = true},
    {EXPANDED(RUNTIME "FusedConv", 2, 4, TYPES_FLOAT, expand_fused_conv)},
    {EXPANDED(RUNTIME "FusedGemm", 2, 3, TYPES_FLOAT, expand_fused_gemm)},
    {EXPANDED(RUNTIME "FusedMatMul", 2, 2, TYPES_FLOAT, expand_fused_matmul)},
    {EXPANDED(RUNTIME "Gelu", 1, 1, TYPES_FLOAT, expand_bias_gelu)},
    {RUNTIME "GroupQueryAttention", .inputs = {1, 11}, .types = TYPES_FLOAT,
     .lower = lower_group_attention, .prepare = prepare_group_attention, .extra_outputs = 2,
     ON_DEVICE, .known_inputs = INPUT(6),
     .limits = "Causal, with a cache of floats and a plain softmax"},
    {EXPANDED(RUNTIME "MatMulIntegerToFloat", 4, 7, TYPES_BYTE, expand_product_to_float)},
    {EXPANDED(RUNTIME "MatMulNBits", 3, 6, TYPES_FLOAT, expand_block_matmul),
     .limits = "2, 4 or 8 bits; no `g_idx`"},
    {RUNTIME "MultiHeadAttention", .inputs = {3, 8}, .types = TYPES_FLOAT,
     .lower = lower_multi_head_attention, .extra_outputs = 2, ON_DEVICE,
     .limits = "Keys and values as inputs of their own"},
    {EXPANDED(RUNTIME "QAttention", 5, 9, TYPES_BYTE, expand_quantized_attention),
     .extra_outputs = 1, OLD_ATTENTION},
    {EXPANDED(RUNTIME "QEmbedLayerNormalization", 1, 18, TYPES_INTEGER, expand_embed_norm),
     .variant = true, .extra_outputs = 1},
    {EXPANDED(RUNTIME "QGemm", 5, 9, TYPES_BYTE, expand_quantized_gemm)},
    {EXPANDED(RUNTIME "QLinearAdd", 2, 8, TYPES_BYTE, expand_linear_add)},
    {LINEAR_FORM("AveragePool", 1), .limits = "Channels first"},
    {EXPANDED(RUNTIME "QLinearConcat", 5, OP_ANY_COUNT, TYPES_FLOAT, expand_linear_concat)},
    {EXPANDED(RUNTIME "QLinearConv", 8, 9, TYPES_BYTE, expand_linear_conv),
     .limits = "Channels first"},
    {LINEAR_FORM("GlobalAveragePool", 1), .limits = "Channels first"},
    {LINEAR_FORM("LeakyRelu", 1)},
    {LINEAR_FORM("Mul", 2)},
    {LINEAR_FORM("ReduceMean", 1)},
    {LINEAR_FORM("Sigmoid", 1)},
    {LINEAR_FORM("Softmax", 1)},
    {EXPANDED(RUNTIME "QLinearWhere", 9, 9, TYPES_BOOL, expand_linear_where)},
    {QUANTIZE(RUNTIME "QuantizeLinear", TYPES_NUMBER, lower_quantize, MAP_QUANTIZE)},
    {EXPANDED(RUNTIME "QuickGelu", 1, 1, TYPES_FLOAT, expand_swish)},
    {RUNTIME "RotaryEmbedding", .inputs = {4, 4}, .types = TYPES_FLOAT,
     .lower = lower_runtime_rotary},
    {EXPANDED(RUNTIME "SkipLayerNormalization", 3, 5, TYPES_FLOAT, expand_skip_norm), SKIP_NORM},
    {EXPANDED(RUNTIME "SkipSimplifiedLayerNormalization", 3, 4, TYPES_FLOAT, expand_skip_norm),
     .variant = true, SKIP_NORM},
    {0},
};

static const op_t internal_ops[] = {
    {OP_ACTIVATION, .types = TYPES_NUMBER, .lower = lower_activation, EPILOGUE},
    {OP_AFFINE, .types = TYPES_FLOAT, .lower = lower_affine, EPILOGUE},
    {OP_ATTENTION, .types = TYPES_FLOAT, .lower = lower_fused_attention, ON_DEVICE,
     .known_inputs = 1 << ATTENTION_SHAPE | 1 << ATTENTION_LAST_SHAPE},
    {OP_DENSE, .types = TYPES_FLOAT, .lower = lower_dense, EPILOGUE, ON_DEVICE},
    {OP_GATE, .types = TYPES_FLOAT, .lower = lower_gate, ON_DEVICE},
    {OP_LAYER_NORM, .types = TYPES_FLOAT, .lower = lower_layer_norm, ONE_WIDTH},
    {OP_ALIGN, .inputs = {2, 2}, .types = TYPES_ANY, .lower = lower_align,
     .unread_inputs = INPUT(1)},
    {OP_BLOCK_WEIGHTS, .inputs = {2, 3}, .types = TYPES_BYTE, .lower = lower_block_weights,
     .variant = MAP_DEQUANTIZE, .exact_inputs = INPUT(1)},
    {OP_BY_ROWS, .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_by_rows},
    {OP_COUNT, .inputs = {1, 1}, .types = TYPES_BOOL, .lower = lower_count, .is_read_back = true},
    {ASSIGNMENT(OP_ELSE)},
    {ASSIGNMENT(OP_END_IF)},
    {ASSIGNMENT(OP_END_LOOP)},
    {OP_INTEGER_CONV, .inputs = {2, 2}, .types = TYPES_INTEGER, .lower = lower_conv_by_taps,
     ON_DEVICE},
    {OP_NOISE, .inputs = {0, 2}, .types = TYPES_ANY, .lower = lower_noise,
     .unread_inputs = INPUT(0)},
    {OP_POSITIONS, .inputs = {2, 2}, .types = TYPES_BOOL, .lower = lower_positions,
     .known_inputs = INPUT(1), .is_read_back = true},
    {QUANTIZE(OP_REQUANTIZE, TYPES_FLOAT, lower_quantize, MAP_REQUANTIZE)},
    {MAP(OP_RESCALE, 2, 2, TYPES_FLOAT, MAP_MULTIPLY), EPILOGUE, .exact_inputs = INPUT(1)},
    {OP_SORT_SLICES, .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_sort_slices,
     .extra_outputs = 1, EXACT},
    {OP_SUPPRESS, .inputs = {2, 5}, .types = TYPES_FLOAT, .lower = lower_suppress,
     .known_inputs = INPUT(2) | INPUT(3) | INPUT(4), EXACT},
    {OP_TURN_MATRICES, .inputs = {1, 1}, .types = TYPES_ANY, .lower = lower_turn_matrices},
    {ON_HOST(OP_WHILE, 2, 2, HOST_WHILE)},
    {0},
};

static const op_t *find_in(const op_t *ops, const char *type) {
  while (ops->type && strcmp(ops->type, type) != 0) ops++;
  return ops->type ? ops : NULL;
}

const op_t *op_for(const node_t *node) {
  const op_t *op = node->internal ? find_in(internal_ops, node->type) : NULL;
  if (!op) op = find_in(standard_ops, node->type);
  return op ? op : find_in(runtime_ops, node->type);
}

void op_assign(node_t *node, const char *type) {
  node->type = type;
  node->internal = true;
  node->op = op_for(node);
}
