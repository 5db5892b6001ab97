/* Random numbers. They depend only on a node's seed and on the turn of the loops round it, so a run
 * can be repeated. */
#include "engine/operators/operators.h"

/* The inputs are a tensor whose shape to take, in place of the attribute's, and the turn. */
void lower_noise(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const bool normal = node_int(node, "normal", 0);
  const float low = node_float(node, "low", 0);
  const noise_t noise = {
      (uint64_t)node_int(node, "stream", 0),
      normal,
      normal ? node_float(node, "scale", 1) : node_float(node, "high", 1) - low,
      normal ? node_float(node, "mean", 0) : low,
  };
  const shape_t shape =
      in[0].buffer ? in[0].shape : builder_shape(builder, node_ints(node, "shape"));
  *out = builder_new(builder, DTYPE_F32, &shape, PACKING_DENSE);
  builder_emit(builder, (kernel_t){KERNEL_FORMULA, .formula = {FORMULA_NOISE, .noise = noise}},
               *out, &in[1], 1);
}
