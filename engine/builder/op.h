/* An operator is a row in a table. Its `lower` function is both its shape rule and its code for
 * every device: it makes the outputs from views and kernels. */
#ifndef TARN_ENGINE_BUILDER_OP_H
#define TARN_ENGINE_BUILDER_OP_H

#include "engine/builder/builder.h"

/* `in` always has at least this many entries, of which the omitted ones have no buffer. */
enum { OP_INPUT_SLOTS = 8, OP_ANY_COUNT = -1 };

/* Sets of types, with a bit for each dtype_t. Inside a model, every float is DTYPE_F32. */
enum {
  TYPES_FLOAT = 1 << DTYPE_F32,
  TYPES_NUMBER = TYPES_FLOAT | 1 << DTYPE_I64 | 1 << DTYPE_I32 | 1 << DTYPE_U8,
  TYPES_BOOL = 1 << DTYPE_BOOL,
  TYPES_ANY = TYPES_NUMBER | TYPES_BOOL,
};

/* What an operator's kernels can read and write. Each allows less than the one before. */
typedef enum op_reach {
  REACH_ANY,       /* Floats of either width, mixed as they come. */
  REACH_ONE_WIDTH, /* Floats of the compiled model's precision. */
  REACH_DEVICE,    /* The same, and it is never computed while planning. */
} op_reach_t;

typedef void op_lower_t(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out);

/* Runs at load, once the node's constant inputs are known. It may rewrite the node, or refuse it
 * with graph_refuse and return that. */
typedef pipeline_status_t op_prepare_t(graph_t *graph, node_t *node, pipeline_error_t *error);

struct op {
  const char *type;
  struct {
    int least;
    int most;     /* May be OP_ANY_COUNT. */
  } inputs;       /* How many a node may have. */
  unsigned types; /* Of its first input. */
  op_lower_t *lower;
  op_prepare_t *prepare;
  int variant; /* For a function that serves several operators. */
  int extra_outputs;
  op_reach_t reach;
  bool takes_epilogue;
  /* Each of these has a bit for each input: those whose values must be known when planning, those
   * of which only the shape or type matters, and those that fp16 would spoil. */
  uint8_t known_inputs;
  uint8_t unread_inputs;
  uint8_t exact_inputs;
  const char *limits; /* For the manual. */
};

static inline bool op_marks(uint8_t inputs, size_t input) {
  return input < OP_INPUT_SLOTS && inputs >> input & 1;
}

static inline bool node_has_wide_outputs(const node_t *node) {
  for (size_t i = 0; i < node->output_count; i++) {
    if (node->outputs[i] && !node->outputs[i]->wide) return false;
  }
  return node->op->reach == REACH_ANY;
}

#endif
