/* The random operators, in terms of OP_NOISE. */
#include "engine/operators/expansions/expansions.h"

/* A node with no seed has one from its place in the graph. */
static value_t *write_noise(writer_t *writer, const node_t *node, value_t *like, bool normal) {
  const float seed = node_float(node, "seed", 0);
  uint32_t bits = 0;
  memcpy(&bits, &seed, sizeof bits);
  const int64_t stream = node_attribute(node, "seed") ? bits : -1 - (node - writer->graph->nodes);
  value_t *noise = with_attributes_of(writer, WRITE(writer, OP_NOISE, like, node->turn), node);
  return with_int(writer, with_int(writer, noise, "stream", stream), "normal", normal);
}

/* The variant is true for the normal ones. */
value_t *expand_random(writer_t *writer, const node_t *node, value_t *const *in) {
  return write_noise(writer, node, in[0], node->op->variant);
}

value_t *expand_bernoulli(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *drawn = WRITE(writer, "Less", write_noise(writer, node, in[0], false), in[0]);
  const int64_t type = node_int(node, "dtype", onnx_code_of(DTYPE_F32));
  return with_int(writer, WRITE(writer, "Cast", drawn), "to", type);
}

/* A sample is the number of classes whose running total a uniform number is past. */
value_t *expand_multinomial(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *chances = with_int(writer, WRITE(writer, "Softmax", in[0]), "axis", -1);
  value_t *totals =
      WRITE(writer, "CumSum", write_slice(writer, chances, 1, 0, -1), write_int(writer, 1));
  value_t *samples = WRITE(writer, "Expand", write_slice(writer, in[0], 1, 0, 1),
                           write_ints(writer, INTS(1, node_int(node, "sample_size", 1))));
  value_t *drawn = write_new_axis(writer, write_noise(writer, node, samples, false), 2);
  value_t *passed =
      WRITE(writer, "Cast", WRITE(writer, "Less", write_new_axis(writer, totals, 1), drawn));
  with_int(writer, passed, "to", node_int(node, "dtype", onnx_code_of(DTYPE_I32)));
  return with_int(writer, WRITE(writer, "ReduceSum", passed, write_ints(writer, INTS(2))),
                  "keepdims", 0);
}
