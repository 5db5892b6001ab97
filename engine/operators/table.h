/* The table of operators, in which a node finds its own by name. All that the passes, the builder
 * and the manual know of an operator's traits is in its row, so that they cannot disagree. */
#ifndef TARN_ENGINE_OPERATORS_TABLE_H
#define TARN_ENGINE_OPERATORS_TABLE_H

#include "engine/builder/op.h"

/* Operators that only fusion makes have a space in their names, which no ONNX name has. */
#define OP_ACTIVATION "Fused activation"
#define OP_AFFINE "Fused affine"
#define OP_ATTENTION "Fused attention"
#define OP_DENSE "Fused dense"
#define OP_GATE "Fused gate"
#define OP_LAYER_NORM "Fused layer norm"

/* The supported ONNX operators, in alphabetical order, ending with a row whose `type` is NULL. */
extern const op_t standard_ops[];

/* The row of the standard ONNX operator named `type`, or NULL if it is not supported. */
const op_t *op_find(const char *type);
/* Sets the node's `op` and `type` to those of a standard or fused operator, and changes nothing
 * else. `type` must last as long as the graph. */
void op_assign(node_t *node, const char *type);

#endif
