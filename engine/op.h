/* An operator is a row in a table. Its `lower` function is both its shape rule and its code for
 * every device: it makes the outputs from views and kernels. */
#ifndef TARN_ENGINE_OP_H
#define TARN_ENGINE_OP_H

#include "engine/builder.h"

/* `in` always has at least this many entries, of which the omitted ones have no buffer. */
enum { OP_INPUT_SLOTS = 5, OP_ANY_COUNT = -1 };

typedef void op_lower_t(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out);

/* Runs at load, once the node's constant inputs are known. It may rewrite the node, or refuse it
 * with graph_refuse and return that. */
typedef pipeline_status_t op_prepare_t(graph_t *graph, node_t *node, pipeline_error_t *error);

struct op {
  const char *type;
  int least_inputs;
  int most_inputs;
  op_lower_t *lower;
  op_prepare_t *prepare;
  int variant; /* For a function that serves several operators. */
  bool takes_epilogue;
  bool device_only; /* It is never computed while planning. */
  bool many_outputs;
};

/* Operators that only fusion makes have a space in their names, which no ONNX name has. */
#define OP_ACTIVATION "Fused activation"
#define OP_AFFINE "Fused affine"
#define OP_ATTENTION "Fused attention"
#define OP_DENSE "Fused dense"
#define OP_GATE "Fused gate"
#define OP_LAYER_NORM "Fused layer norm"

/* A standard ONNX operator, or NULL. */
const op_t *op_find(const char *type);
/* Makes `node` one of any operator in the table, and leaves the rest of it. */
void op_assign(node_t *node, const char *type);

#endif
