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

/* The same goes for those that only expansions write. */
#define OP_ALIGN "Align axes"
#define OP_BLOCK_WEIGHTS "Block weights"
#define OP_BY_ROWS "By rows"
#define OP_COUNT "Count set"
#define OP_INTEGER_CONV "Integer conv"
#define OP_NOISE "Random numbers"
#define OP_POSITIONS "Set positions"
#define OP_REQUANTIZE "Quantize product"
#define OP_RESCALE "Rescale product"
#define OP_SORT_SLICES "Sort slices"
#define OP_SUPPRESS "Suppress boxes"
#define OP_TURN_MATRICES "Turn matrices"

/* What the name of an operator of ONNX Runtime's starts with. */
#define RUNTIME "com.microsoft."

/* The variants of the operators that are done between plans. */
typedef enum host_step {
  HOST_WHILE,
  HOST_CONCAT,
  HOST_SPLIT,
  HOST_SEQUENCE_AT,
  HOST_SEQUENCE_CONSTRUCT,
  HOST_SEQUENCE_ERASE,
  HOST_SEQUENCE_INSERT,
  HOST_SEQUENCE_LENGTH,
} host_step_t;

/* The supported ONNX operators, in alphabetical order, ending with a row whose `type` is NULL. */
extern const op_t standard_ops[];

/* The same for ONNX Runtime's own. */
extern const op_t runtime_ops[];

/* The row for the node's type, or NULL if that is not supported. */
const op_t *op_for(const node_t *node);
/* Sets the node's `op` and `type` to those of a standard or fused operator, and changes nothing
 * else. `type` must last as long as the graph. */
void op_assign(node_t *node, const char *type);

#endif
