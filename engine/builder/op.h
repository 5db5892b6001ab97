/* An operator is a row in a table. Its `lower` function is both its shape rule and its code for
 * every device: it makes the outputs from views and kernels. */
#ifndef TARN_ENGINE_BUILDER_OP_H
#define TARN_ENGINE_BUILDER_OP_H

#include "engine/builder/builder.h"
#include "engine/graph/writer.h"

/* An operator's `in` has at least OP_INPUT_SLOTS entries, so that it can look at optional inputs
 * without counting them. An omitted input has no buffer. */
enum { OP_INPUT_SLOTS = 12, OP_ANY_COUNT = -1 };

/* Sets of types, with a bit for each dtype_t. Inside a model, every float is DTYPE_F32. */
enum {
  TYPES_FLOAT = 1 << DTYPE_F32,
  TYPES_BYTE = 1 << DTYPE_U8 | 1 << DTYPE_I8,
  TYPES_INTEGER = TYPES_BYTE | 1 << DTYPE_I64 | 1 << DTYPE_I32 | 1 << DTYPE_I16 | 1 << DTYPE_U16,
  TYPES_NUMBER = TYPES_FLOAT | TYPES_INTEGER,
  TYPES_BOOL = 1 << DTYPE_BOOL,
  TYPES_ANY = TYPES_NUMBER | TYPES_BOOL,
};

/* Which floats an operator's kernels can read and write, and where they can run. Each value allows
 * less than the one before. */
typedef enum op_reach {
  REACH_ANY,       /* Floats of either width, mixed as they come. */
  REACH_ONE_WIDTH, /* Only floats of the compiled model's precision. */
  REACH_DEVICE,    /* Only floats of that precision, and never on the host while planning. */
} op_reach_t;

/* Sets a tensor in `out` for each of the node's outputs, or fails the builder. */
typedef void op_lower_t(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out);

/* An operator's optional hook at load, which runs once the node's constant inputs are known. It may
 * rewrite the node, or refuse it by returning the result of graph_refuse. */
typedef pipeline_status_t op_prepare_t(graph_t *graph, node_t *node, pipeline_error_t *error);

/* An operator's optional hook for writing a node as others, before anything is folded. `in` has the
 * node's first OP_INPUT_SLOTS inputs. It returns the value of the first output, and gives any
 * others with write_output; or it returns NULL, and the node stays. */
typedef value_t *op_expand_t(writer_t *writer, const node_t *node, value_t *const *in);

struct op {
  const char *type;
  struct {
    int least;
    int most;     /* May be OP_ANY_COUNT. */
  } inputs;       /* How many inputs a node may have. */
  unsigned types; /* The TYPES_ set that the first input's type must be in. */
  op_lower_t *lower;
  op_prepare_t *prepare;
  op_expand_t *expand;
  int variant;       /* Tells apart the operators that share a `lower` or `prepare` function. */
  int extra_outputs; /* How many outputs may follow the first, or OP_ANY_COUNT. */
  op_reach_t reach;
  bool takes_epilogue; /* Whether `lower` applies the node's epilogue, so that fusion may set it. */
  /* Masks with a bit for each input. The elements of a known input are needed when planning; only
   * the shape or type of an unread input matters; and an exact input would be spoiled by fp16. */
  uint16_t known_inputs;
  uint16_t unread_inputs;
  uint16_t exact_inputs;
  /* Whether no plan holds the node, which the host does between two. It has no `lower`. */
  bool between_plans;
  /* Whether its output is meant to be read back from the device. Though that decides shapes, its
   * inputs do not, and so plans do not differ by their elements. */
  bool is_read_back;
  /* What is not supported, as the manual's table of operators says it. May be NULL. */
  const char *limits;
};

/* Whether one of an operator's masks of inputs has the bit for `input`. */
static inline bool op_marks(uint16_t inputs, size_t input) {
  return input < OP_INPUT_SLOTS && inputs >> input & 1;
}

/* Whether the node computes in fp32 at any precision: all its outputs are wide, and its operator
 * can write them so. */
static inline bool node_has_wide_outputs(const node_t *node) {
  for (size_t i = 0; i < node->output_count; i++) {
    if (node->outputs[i] && !node->outputs[i]->wide) return false;
  }
  return node->op->reach == REACH_ANY;
}

#endif
