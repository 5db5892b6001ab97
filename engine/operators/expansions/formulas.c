/* Standard operators that are short formulas of others. */
#include "engine/operators/expansions/expansions.h"

static value_t *attribute_like(writer_t *writer, const node_t *node, const char *name,
                               float fallback, value_t *like) {
  return WRITE(writer, "CastLike", write_float(writer, node_float(node, name, fallback)), like);
}

value_t *expand_selu(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *elu = WRITE(writer, "Elu", in[0]);
  with_float(writer, elu, "alpha", node_float(node, "alpha", 1.67326319f));
  return write_scaled(writer, elu, node_float(node, "gamma", 1.05070102f));
}

value_t *expand_celu(writer_t *writer, const node_t *node, value_t *const *in) {
  const float alpha = node_float(node, "alpha", 1);
  value_t *curve =
      write_scaled(writer, WRITE(writer, "Expm1", write_scaled(writer, in[0], 1 / alpha)), alpha);
  return WRITE(writer, "Where", WRITE(writer, "Less", in[0], write_float(writer, 0)), curve, in[0]);
}

value_t *expand_softsign(writer_t *writer, const node_t *node, value_t *const *in) {
  (void)node;
  value_t *divisor = WRITE(writer, "Add", WRITE(writer, "Abs", in[0]), write_float(writer, 1));
  return WRITE(writer, "Div", in[0], divisor);
}

value_t *expand_thresholded_relu(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *passes =
      WRITE(writer, "Greater", in[0], write_float(writer, node_float(node, "alpha", 1)));
  return WRITE(writer, "Where", passes, in[0], write_float(writer, 0));
}

value_t *expand_shrink(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *x = write_cast(writer, in[0], DTYPE_F32);
  value_t *limit = write_float(writer, node_float(node, "lambd", 0.5f));
  value_t *shift = write_scaled(writer, WRITE(writer, "Sign", x), node_float(node, "bias", 0));
  value_t *shrunk = WRITE(writer, "Where", WRITE(writer, "Greater", WRITE(writer, "Abs", x), limit),
                          WRITE(writer, "Sub", x, shift), write_float(writer, 0));
  return WRITE(writer, "CastLike", shrunk, in[0]);
}

/* ONNX Runtime's QuickGelu is this too. Fusion makes one activation of it if alpha is 1. */
value_t *expand_swish(writer_t *writer, const node_t *node, value_t *const *in) {
  const float alpha = node_float(node, "alpha", node_is(node, RUNTIME "QuickGelu") ? 1.702f : 1);
  value_t *swish =
      WRITE(writer, "Mul", in[0], WRITE(writer, "Sigmoid", write_scaled(writer, in[0], alpha)));
  return in[1] ? WRITE(writer, "Mul", swish, in[1]) : swish;
}

value_t *expand_gated_gelu(writer_t *writer, const node_t *node, value_t *const *in) {
  return WRITE(writer, "Mul", with_attributes_of(writer, WRITE(writer, "Gelu", in[0]), node),
               in[1]);
}

value_t *expand_bitwise_not(writer_t *writer, const node_t *node, value_t *const *in) {
  (void)node;
  return WRITE(writer, "BitwiseXor", in[0],
               WRITE(writer, "CastLike", write_int(writer, -1), in[0]));
}

value_t *expand_mean_variance_norm(writer_t *writer, const node_t *node, value_t *const *in) {
  const ints_t given = node_ints(node, "axes");
  value_t *axes = write_ints(writer, given.at ? given : INTS(0, 2, 3));
  value_t *centred = WRITE(writer, "Sub", in[0], WRITE(writer, "ReduceMean", in[0], axes));
  value_t *variance = WRITE(writer, "ReduceMean", WRITE(writer, "Mul", centred, centred), axes);
  value_t *epsilon = attribute_like(writer, node, "epsilon", 1e-9f, in[0]);
  return WRITE(writer, "Div", centred,
               WRITE(writer, "Add", WRITE(writer, "Sqrt", variance), epsilon));
}
