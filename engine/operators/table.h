/* The table of operators, in which a node finds its own by name. */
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

/* In alphabetical order, ending with a row of no type. */
extern const op_t standard_ops[];

/* A standard ONNX operator, or NULL. */
const op_t *op_find(const char *type);
/* Makes `node` one of any operator in the table, and leaves the rest of it. */
void op_assign(node_t *node, const char *type);

#endif
