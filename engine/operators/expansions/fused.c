/* The operators that ONNX Runtime's optimisers make of several. They are taken apart, and Tarn's
 * own passes then fuse what its kernels can. */
#include "engine/operators/expansions/expansions.h"

/* `factors` is the activation's first and second attribute, as far as they are given. */
static value_t *write_activation(writer_t *writer, const node_t *node, value_t *x,
                                 floats_t factors) {
  static const char *const types[] = {"Identity",  "Relu",        "Sigmoid",         "Tanh",
                                      "LeakyRelu", "HardSigmoid", "HardSwish",       "Elu",
                                      "Softplus",  "Softsign",    "ThresholdedRelu", "Selu",
                                      "Clip",      NULL};
  const char *type = types[node_choice(node, "activation", types)];
  if (!type) return write_refusal(writer, node, node_text(node, "activation", ""));
  const bool clips = strcmp(type, "Clip") == 0;
  const char *second = strcmp(type, "Selu") == 0 ? "gamma" : "beta";
  const char *const names[] = {clips ? "min" : "alpha", clips ? "max" : second};
  value_t *result = WRITE(writer, type, x);
  for (size_t i = 0; i < factors.count && i < 2; i++) {
    with_float(writer, result, names[i], factors.at[i]);
  }
  return result;
}

value_t *expand_fused_conv(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *sums = with_attributes_of(writer, write_node(writer, "Conv", in, 3), node);
  return write_activation(writer, node, write_sum(writer, sums, in[3]),
                          node_floats(node, "activation_params"));
}

value_t *expand_fused_gemm(writer_t *writer, const node_t *node, value_t *const *in) {
  const attribute_t *alpha = node_attribute(node, "activation_alpha");
  const attribute_t *beta = node_attribute(node, "activation_beta");
  if (!beta) beta = node_attribute(node, "activation_gamma");
  const float factors[] = {alpha ? alpha->real : 0, beta ? beta->real : 0};
  value_t *sums = with_attributes_of(writer, write_node(writer, "Gemm", in, 3), node);
  return write_activation(writer, node, sums, (floats_t){alpha ? 1 + (beta != NULL) : 0, factors});
}

static value_t *write_turned(writer_t *writer, value_t *x, bool matrices, bool batches) {
  if (!matrices && !batches) return x;
  value_t *turned = WRITE(writer, OP_TURN_MATRICES, x);
  return with_int(writer, with_int(writer, turned, "matrices", matrices), "batches", batches);
}

value_t *expand_fused_matmul(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *a =
      write_turned(writer, in[0], node_int(node, "transA", 0), node_int(node, "transBatchA", 0));
  value_t *b =
      write_turned(writer, in[1], node_int(node, "transB", 0), node_int(node, "transBatchB", 0));
  return write_scaled(writer, WRITE(writer, "MatMul", a, b), node_float(node, "alpha", 1));
}

/* The variant is true for FastGelu. */
value_t *expand_bias_gelu(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *result = WRITE(writer, "Gelu", write_sum(writer, in[0], in[1]));
  return with_attribute(writer, result,
                        (attribute_t){"approximate", .text = node->op->variant ? "tanh" : "none"});
}

static value_t *with_epsilon(writer_t *writer, value_t *norm, const node_t *node) {
  return with_float(writer, norm, "epsilon", node_float(node, "epsilon", 1e-12f));
}

/* The variant is true for the simplified form, which has no beta. */
value_t *expand_skip_norm(writer_t *writer, const node_t *node, value_t *const *in) {
  const bool simplified = node->op->variant;
  value_t *sum = WRITE(writer, "Add", write_sum(writer, in[0], in[simplified ? 3 : 4]), in[1]);
  write_output(writer, node, 3, sum);
  return with_epsilon(writer,
                      simplified ? WRITE(writer, "RMSNormalization", sum, in[2])
                                 : WRITE(writer, "LayerNormalization", sum, in[2], in[3]),
                      node);
}

/* The inputs of EmbedLayerNormalization. The quantised form has no PLACES: from there on it has a
 * scale for each input from WORD_TABLE to OFFSET, and then a zero point for each. */
enum { IDS, SEGMENTS, WORD_TABLE, PLACE_TABLE, SEGMENT_TABLE, GAIN, OFFSET, MASK, PLACES };

/* One of the weights as floats, or with `rows` those rows of it. */
static value_t *write_embedded(writer_t *writer, const node_t *node, size_t input, value_t *rows) {
  value_t *weights = node_input(node, input);
  if (rows) weights = WRITE(writer, "Gather", weights, rows);
  const size_t scale = PLACES + input - WORD_TABLE;
  return node->op->variant ? WRITE(writer, "DequantizeLinear", weights, node_input(node, scale),
                                   node_input(node, scale + MASK - WORD_TABLE))
                           : weights;
}

/* The variant is true for the quantised form. */
value_t *expand_embed_norm(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *places = node->op->variant ? NULL : in[PLACES];
  if (!places) {
    value_t *length =
        WRITE(writer, "Gather", WRITE(writer, "Shape", in[IDS]), write_int(writer, 1));
    places = WRITE(writer, "Range", write_int(writer, 0), length, write_int(writer, 1));
  }
  value_t *words = write_embedded(writer, node, WORD_TABLE, in[IDS]);
  value_t *sum = WRITE(writer, "Add", words, write_embedded(writer, node, PLACE_TABLE, places));
  if (in[SEGMENTS]) {
    sum = WRITE(writer, "Add", sum, write_embedded(writer, node, SEGMENT_TABLE, in[SEGMENTS]));
  }
  value_t *marks = in[MASK] ? WRITE(writer, "Equal", write_cast(writer, in[MASK], DTYPE_I64),
                                    write_int(writer, 1))
                            : WRITE(writer, "Less", in[IDS], in[IDS]);
  value_t *lengths =
      WRITE(writer, "ReduceSum", write_cast(writer, marks, DTYPE_I32), write_ints(writer, INTS(1)));
  write_output(writer, node, 1, with_int(writer, lengths, "keepdims", 0));
  write_output(writer, node, 2, sum);
  value_t *gain = write_embedded(writer, node, GAIN, NULL);
  value_t *offset = write_embedded(writer, node, OFFSET, NULL);
  return with_epsilon(writer, WRITE(writer, "LayerNormalization", sum, gain, offset), node);
}

/* `projected` has the queries, the keys and the values side by side. `past` and the second output
 * have the keys and the values on their first axis. */
static value_t *write_attention(writer_t *writer, const node_t *node, value_t *projected,
                                value_t *mask, value_t *past, value_t *bias) {
  if (node_int(node, "do_rotary", 0) || node_int(node, "past_present_share_buffer", 0)) {
    return write_refusal(writer, node, "do_rotary or past_present_share_buffer");
  }
  value_t *inputs[8] = {
      write_value(writer), write_value(writer), write_value(writer), NULL, mask, bias};
  write_ports(writer, "Split", &projected, 1, inputs, 3);
  with_ints(writer, with_int(writer, inputs[0], "axis", 2), "split",
            node_ints(node, "qkv_hidden_sizes"));
  for (int i = 0; past && i < 2; i++) {
    inputs[6 + i] = WRITE(writer, "Gather", past, write_int(writer, i));
  }
  value_t *const results[] = {write_value(writer), write_value(writer), write_value(writer)};
  write_ports(writer, RUNTIME "MultiHeadAttention", inputs, COUNT_OF(inputs), results,
              COUNT_OF(results));
  with_attributes_of(writer, results[0], node);
  value_t *keys = write_new_axis(writer, results[1], 0);
  write_output(writer, node, 1,
               write_concat(writer, keys, write_new_axis(writer, results[2], 0), 0));
  return results[0];
}

value_t *expand_attention(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *projected = write_sum(writer, WRITE(writer, "MatMul", in[0], in[1]), in[2]);
  return write_attention(writer, node, projected, in[3], in[4], in[5]);
}

value_t *expand_quantized_attention(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *const x[] = {in[0], in[3], in[6]};
  value_t *const weights[] = {in[1], in[4], in[7]};
  value_t *projected = write_sum(writer, write_float_product(writer, x, weights), in[2]);
  return write_attention(writer, node, projected, in[5], in[8], NULL);
}
