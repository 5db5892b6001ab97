/* Operators on quantised tensors, computed in floats.
 *
 * A product's operands are their integers less their zero points, over 256. Those are exact in any
 * precision, their sums are exact in fp32 up to 2^24, and they cannot overflow fp16. So the result
 * is rounded from the same number as in the standard. */
#include "engine/operators/expansions/expansions.h"

enum { INTEGERS, SCALE, ZERO_POINT };

#define OPERAND_UNIT 256.0f
#define PRODUCT_UNIT (OPERAND_UNIT * OPERAND_UNIT)

static value_t *write_operand(writer_t *writer, value_t *integers, value_t *zero, int64_t axis) {
  value_t *operand =
      WRITE(writer, "DequantizeLinear", integers, write_float(writer, 1 / OPERAND_UNIT), zero);
  return with_int(writer, operand, "axis", axis);
}

static value_t *by_rows(writer_t *writer, value_t *parameter) {
  return parameter ? WRITE(writer, OP_BY_ROWS, parameter) : NULL;
}

/* An int32 bias, in the units of a product. */
static value_t *write_bias(writer_t *writer, value_t *bias) {
  return bias ? WRITE(writer, "DequantizeLinear", bias, write_float(writer, 1 / PRODUCT_UNIT))
              : NULL;
}

static value_t *write_product(writer_t *writer, value_t *a, value_t *a_zero, value_t *b,
                              value_t *b_zero) {
  value_t *left = write_operand(writer, a, by_rows(writer, a_zero), -1);
  return WRITE(writer, "MatMul", left, write_operand(writer, b, b_zero, -1));
}

static value_t *write_convolution(writer_t *writer, const node_t *node, value_t *const *x,
                                  value_t *const *weights, value_t *bias) {
  value_t *image = write_operand(writer, x[INTEGERS], x[ZERO_POINT], 1);
  value_t *filter = write_operand(writer, weights[INTEGERS], weights[ZERO_POINT], 0);
  return with_attributes_of(writer, WRITE(writer, "Conv", image, filter, write_bias(writer, bias)),
                            node);
}

/* A product times the scales of its operands. Those are too small for fp16, so they are kept from
 * being folded into anything. */
static value_t *write_rescaled(writer_t *writer, value_t *product, value_t *scales) {
  return WRITE(writer, OP_RESCALE, product, write_scaled(writer, scales, PRODUCT_UNIT));
}

/* `result` is the scale and the zero point to give the product. */
static value_t *write_requantized(writer_t *writer, value_t *product, value_t *scales,
                                  value_t *const *result, int64_t axis) {
  value_t *factor = write_scaled(writer, WRITE(writer, "Div", scales, result[0]), PRODUCT_UNIT);
  return with_int(writer, WRITE(writer, OP_REQUANTIZE, product, factor, result[1]), "axis", axis);
}

static value_t *scales_of(writer_t *writer, value_t *const *a, value_t *const *b) {
  return WRITE(writer, "Mul", by_rows(writer, a[SCALE]), b[SCALE]);
}

value_t *write_float_product(writer_t *writer, value_t *const *a, value_t *const *b) {
  value_t *product = write_product(writer, a[INTEGERS], a[ZERO_POINT], b[INTEGERS], b[ZERO_POINT]);
  return write_rescaled(writer, product, scales_of(writer, a, b));
}

/* ---- Products with a quantised result -------------------------------------------------------- */

value_t *expand_linear_conv(writer_t *writer, const node_t *node, value_t *const *in) {
  if (node_int(node, "channels_last", 0)) return write_refusal(writer, node, "channels_last");
  value_t *product = write_convolution(writer, node, in, in + 3, in[8]);
  return write_requantized(writer, product, scales_of(writer, in, in + 3), in + 6, 1);
}

value_t *expand_linear_matmul(writer_t *writer, const node_t *node, value_t *const *in) {
  (void)node;
  value_t *product = write_product(writer, in[0], in[2], in[3], in[5]);
  value_t *const result[] = {by_rows(writer, in[6]), by_rows(writer, in[7])};
  return write_requantized(writer, product, scales_of(writer, in, in + 3), result, -1);
}

value_t *expand_quantized_gemm(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *left = write_operand(writer, in[0], in[2], 0);
  value_t *right = write_operand(writer, in[3], in[5], !node_int(node, "transB", 0));
  value_t *product = WRITE(writer, "Gemm", left, right, write_bias(writer, in[6]));
  with_float(writer, with_attributes_of(writer, product, node), "alpha", 1);
  value_t *scales =
      write_scaled(writer, scales_of(writer, in, in + 3), node_float(node, "alpha", 1));
  return in[7] ? write_requantized(writer, product, scales, in + 7, -1)
               : write_rescaled(writer, product, scales);
}

/* ---- Products with an int32 result ----------------------------------------------------------- */

static value_t *write_centred(writer_t *writer, value_t *integers, value_t *zero, int64_t axis) {
  value_t *centred = WRITE(writer, "DequantizeLinear", integers, write_float(writer, 1), zero);
  return write_cast(writer, with_int(writer, centred, "axis", axis), DTYPE_I32);
}

/* This is exact and slow. Models nearly always rescale the result, which expand_rescaling sees. */
value_t *expand_integer_product(writer_t *writer, const node_t *node, value_t *const *in) {
  const bool convolves = node_is(node, "ConvInteger");
  value_t *left = write_centred(writer, in[0], convolves ? in[2] : by_rows(writer, in[2]), 1);
  value_t *right = write_centred(writer, in[1], in[3], convolves ? 0 : -1);
  return with_attributes_of(
      writer, WRITE(writer, convolves ? OP_INTEGER_CONV : "MatMul", left, right), node);
}

static bool is_integer_product(const node_t *node) {
  return (node_is(node, "MatMulInteger") || node_is(node, "ConvInteger")) && node_input(node, 0) &&
         node_input(node, 1);
}

/* The MatMulInteger or ConvInteger that `value` is a cast of, or NULL. Sets `*bias` to what is
 * added before the cast, or NULL. */
static const node_t *integer_product_behind(const value_t *value, value_t **bias) {
  const node_t *cast = value->producer;
  *bias = NULL;
  if (!node_is(cast, "Cast") || casts_to_integers(cast) || !node_input(cast, 0)) return NULL;
  const node_t *source = cast->inputs[0]->producer;
  if (node_is(source, "Add") && node_input(source, 0) && node_input(source, 1)) {
    const int side = !is_integer_product(source->inputs[0]->producer);
    *bias = source->inputs[!side];
    source = source->inputs[side]->producer;
  }
  return is_integer_product(source) ? source : NULL;
}

/* For a Mul. */
value_t *expand_rescaling(writer_t *writer, const node_t *node, value_t *const *in) {
  (void)node;
  value_t *bias = NULL;
  const int side = !integer_product_behind(in[0], &bias);
  const node_t *source = integer_product_behind(in[side], &bias);
  if (!source) return NULL;
  value_t *const a[] = {source->inputs[0], NULL, node_input(source, 2)};
  value_t *const b[] = {source->inputs[1], NULL, node_input(source, 3)};
  value_t *product =
      node_is(source, "ConvInteger")
          ? write_convolution(writer, source, a, b, NULL)
          : write_product(writer, a[INTEGERS], a[ZERO_POINT], b[INTEGERS], b[ZERO_POINT]);
  return write_rescaled(writer, write_sum(writer, product, write_bias(writer, bias)), in[!side]);
}

/* ---- Products with a float result ------------------------------------------------------------ */

value_t *expand_product_to_float(writer_t *writer, const node_t *node, value_t *const *in) {
  (void)node;
  value_t *const a[] = {in[0], in[2], in[4]};
  value_t *const b[] = {in[1], in[3], in[5]};
  return write_sum(writer, write_float_product(writer, a, b), in[6]);
}

static void write_dynamic(writer_t *writer, value_t *x, value_t **quantized) {
  for (int i = 0; i < QUANTIZED_PARTS; i++) quantized[i] = write_value(writer);
  write_ports(writer, "DynamicQuantizeLinear", &x, 1, quantized, QUANTIZED_PARTS);
}

value_t *expand_dynamic_matmul(writer_t *writer, const node_t *node, value_t *const *in) {
  (void)node;
  value_t *a[QUANTIZED_PARTS];
  write_dynamic(writer, in[0], a);
  return write_sum(writer, write_float_product(writer, a, in + 1), in[4]);
}

value_t *expand_block_matmul(writer_t *writer, const node_t *node, value_t *const *in) {
  if (in[4]) return write_refusal(writer, node, "g_idx");
  if (node_int(node, "weight_prepacked", 0)) {
    return write_refusal(writer, node, "prepacked weights");
  }
  value_t *weights =
      with_attributes_of(writer, write_node(writer, OP_BLOCK_WEIGHTS, in + 1, 3), node);
  return write_sum(writer, WRITE(writer, "MatMul", in[0], weights), in[5]);
}

/* Its weights are directions, inputs, gates. `parameters` is their scale and zero point, for each
 * direction or for each gate too. */
static value_t *write_lstm_weights(writer_t *writer, value_t *weights, value_t *const *parameters) {
  value_t *shape = write_ints(writer, INTS(0, 1, -1));
  value_t *floats =
      WRITE(writer, "DequantizeLinear", weights, WRITE(writer, "Reshape", parameters[0], shape),
            WRITE(writer, "Reshape", parameters[1], shape));
  return with_ints(writer, WRITE(writer, "Transpose", floats), "perm", INTS(0, 2, 1));
}

value_t *expand_dynamic_lstm(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *x[QUANTIZED_PARTS];
  write_dynamic(writer, in[0], x);
  value_t *inputs[] = {NULL, NULL, NULL, in[3], in[4], in[5], in[6], in[7]};
  inputs[0] = write_node(writer, "DequantizeLinear", x, QUANTIZED_PARTS);
  inputs[1] = write_lstm_weights(writer, in[1], in + 8);
  inputs[2] = write_lstm_weights(writer, in[2], in + 10);
  value_t *const results[] = {write_value(writer), write_value(writer), write_value(writer)};
  write_ports(writer, "LSTM", inputs, COUNT_OF(inputs), results, COUNT_OF(results));
  with_int(writer, with_attributes_of(writer, results[0], node), "rounds_hidden", 1);
  write_output(writer, node, 1, results[1]);
  write_output(writer, node, 2, results[2]);
  return results[0];
}

/* ---- Other operators, between a DequantizeLinear and a QuantizeLinear ------------------------ */

static value_t *write_floats_of(writer_t *writer, value_t *const *quantized) {
  return write_node(writer, "DequantizeLinear", quantized, QUANTIZED_PARTS);
}

/* `result` is a scale and a zero point. With no zero point, the type is that of `like`. */
static value_t *write_quantized(writer_t *writer, value_t *x, value_t *const *result,
                                value_t *like) {
  value_t *zero = result[1] ? result[1] : WRITE(writer, "CastLike", write_int(writer, 0), like);
  return WRITE(writer, "QuantizeLinear", x, result[0], zero);
}

/* The variant is the number of quantised operands. The operator is named after "QLinear". */
value_t *expand_linear_form(writer_t *writer, const node_t *node, value_t *const *in) {
  const size_t count = node->op->variant;
  const char *type = node->type + strlen(RUNTIME "QLinear");
  if (node_int(node, "channels_last", 0)) return write_refusal(writer, node, "channels_last");
  if (node_is(node, RUNTIME "QLinearSoftmax") && node_int(node, "axis", -1) != -1 &&
      (node_int(node, "opset", 0) < 13) != softmax_flattens(writer->graph)) {
    return write_refusal(writer, node, "another opset than the model's");
  }
  value_t *operands[2] = {0};
  for (size_t i = 0; i < count; i++) {
    operands[i] = write_floats_of(writer, in + QUANTIZED_PARTS * i);
  }
  value_t *result = with_attributes_of(writer, write_node(writer, type, operands, count), node);
  with_int(writer, result, "axis", node_int(node, "axis", -1));
  return write_quantized(writer, result, in + QUANTIZED_PARTS * count, in[0]);
}

/* The terms are in the result's units, and the zero point is added before rounding, as in ONNX
 * Runtime. That matters where scales are 2 to 1, as in a GELU, since every sum is then a tie. */
value_t *expand_linear_add(writer_t *writer, const node_t *node, value_t *const *in) {
  (void)node;
  value_t *const *result = in + (size_t)2 * QUANTIZED_PARTS;
  value_t *one = write_float(writer, 1);
  value_t *sum = result[1] ? WRITE(writer, "DequantizeLinear", result[1], one) : NULL;
  for (value_t *const *term = in; term < result; term += QUANTIZED_PARTS) {
    value_t *ratio = WRITE(writer, "Div", term[SCALE], result[0]);
    sum = write_sum(
        writer, WRITE(writer, "DequantizeLinear", term[INTEGERS], ratio, term[ZERO_POINT]), sum);
  }
  return write_quantized(writer, sum, (value_t *[]){one, NULL}, in[0]);
}

value_t *expand_linear_where(writer_t *writer, const node_t *node, value_t *const *in) {
  (void)node;
  value_t *first = write_floats_of(writer, in + 1);
  value_t *chosen = WRITE(writer, "Where", in[0], first, write_floats_of(writer, in + 4));
  return write_quantized(writer, chosen, in + 7, in[1]);
}

value_t *expand_linear_concat(writer_t *writer, const node_t *node, value_t *const *in) {
  const size_t count = (node->input_count - 2) / QUANTIZED_PARTS;
  value_t **parts = arena_zeroed(&writer->graph->arena, count, sizeof(value_t *));
  if (!writer_have_memory(writer, parts)) return NULL;
  for (size_t i = 0; i < count; i++) {
    parts[i] = write_floats_of(writer, node->inputs + 2 + QUANTIZED_PARTS * i);
  }
  value_t *joined = with_attributes_of(writer, write_node(writer, "Concat", parts, count), node);
  return write_quantized(writer, joined, in, in[2]);
}
