/* Operators that are written in terms of others, at load. What they become is folded and fused like
 * the rest of the graph, so a quantised convolution, say, runs on the usual kernels. */
#ifndef TARN_ENGINE_OPERATORS_EXPANSIONS_EXPANSIONS_H
#define TARN_ENGINE_OPERATORS_EXPANSIONS_EXPANSIONS_H

#include "engine/onnx/import.h"
#include "engine/operators/operators.h"

/* Makes `value` the node's output number `index`, if it has that one. */
void write_output(writer_t *writer, const node_t *node, size_t index, value_t *value);
/* Records that the node is not supported with this feature, and returns NULL. */
value_t *write_refusal(writer_t *writer, const node_t *node, const char *feature);

static inline value_t *write_cast(writer_t *writer, value_t *x, dtype_t dtype) {
  return with_int(writer, WRITE(writer, "Cast", x), "to", onnx_code_of(dtype));
}

/* `b` may be omitted. */
static inline value_t *write_sum(writer_t *writer, value_t *a, value_t *b) {
  return b ? WRITE(writer, "Add", a, b) : a;
}

static inline value_t *write_scaled(writer_t *writer, value_t *x, float factor) {
  return factor == 1 ? x : WRITE(writer, "Mul", x, write_float(writer, factor));
}

static inline value_t *write_slice(writer_t *writer, value_t *x, int64_t axis, int64_t start,
                                   int64_t end) {
  return WRITE(writer, "Slice", x, write_ints(writer, INTS(start)), write_ints(writer, INTS(end)),
               write_ints(writer, INTS(axis)));
}

static inline value_t *write_new_axis(writer_t *writer, value_t *x, int64_t axis) {
  return with_ints(writer, WRITE(writer, "Unsqueeze", x), "axes", INTS(axis));
}

static inline value_t *write_concat(writer_t *writer, value_t *a, value_t *b, int64_t axis) {
  return with_int(writer, WRITE(writer, "Concat", a, b), "axis", axis);
}

/* A quantised tensor is three values in a row: its integers, their scale and their zero point. */
enum { QUANTIZED_PARTS = 3 };

/* The product of two quantised matrices, as floats. */
value_t *write_float_product(writer_t *writer, value_t *const *a, value_t *const *b);

#endif
