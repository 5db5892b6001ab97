/* Turns nodes into launches, for one set of input shapes.
 *
 * A node whose inputs are all known on the host, and whose output is small, is computed there and
 * then by the host's kernels. That one rule resolves shape arithmetic and folds constants.
 *
 * The first failure sticks. After it, emitting does nothing and the functions here still return
 * tensors of the shape asked for, so an operator checks `status` only before it relies on a value
 * that it has read. */
#ifndef TARN_ENGINE_BUILDER_BUILDER_H
#define TARN_ENGINE_BUILDER_BUILDER_H

#include "engine/builder/tensor.h"
#include "engine/graph/graph.h"
#include "kernels/backend.h"

/* The output, the inputs, and the workspace. */
enum { LAUNCH_OPERANDS = KERNEL_INPUTS + 2 };

typedef struct launch {
  kernel_t kernel;
  /* For each operand in scratch, its block, and the kernel's pointer is an offset. Else -1. */
  int32_t blocks[LAUNCH_OPERANDS];
  const node_t *node; /* That it was made for; NULL for the making of results. */
  bool is_concat;     /* It is a copy into a part of its output that nothing else writes. */
} launch_t;

typedef struct builder {
  const graph_t *graph;
  launcher_t *launcher; /* NULL while folding constants, when only host work is kept. */
  char *weights;
  dtype_t float_type;
  bool tf32;
  int64_t host_limit; /* In elements. */
  arena_t *literals;  /* Outlives the launches. */

  arena_t arena;
  launch_t *launches;
  size_t launch_count;
  size_t launch_capacity;
  size_t *block_bytes;
  size_t block_count;
  size_t block_capacity;

  const node_t *node; /* The one being lowered. */
  bool inputs_on_host;
  bool wide;      /* New floats are fp32 whatever the precision. */
  tensor_t fault; /* See builder_fault_word. */
  buffer_t placeholder;
  pipeline_status_t status;
  pipeline_error_t *error;
} builder_t;

void builder_clear(builder_t *builder);
PRINTF_LIKE(3)
void builder_fail(builder_t *builder, pipeline_status_t status, const char *format, ...);
/* Returns `succeeded`, and fails the builder as out of memory if it is false. */
static inline bool builder_have_memory(builder_t *builder, bool succeeded) {
  if (!succeeded && !builder->status) builder->status = error_no_memory(builder->error);
  return succeeded;
}

/* Lowers a node, and returns its outputs unless that fails. `computed` has the tensor of each value
 * that is not constant, by its index. */
tensor_t *builder_run(builder_t *builder, const node_t *node, const tensor_t *computed);
tensor_t builder_value(builder_t *builder, const value_t *value, const tensor_t *computed);

/* ---- For operators: reading parameters. A bad one fails the builder and gives 0 or nothing. ---
 */

/* Counts a negative axis from the end. */
int builder_axis(builder_t *builder, int64_t axis, int rank);
/* A bit for each axis. */
unsigned builder_axes(builder_t *builder, ints_t axes, int rank);
int32_t builder_dim(builder_t *builder, int64_t dim);
shape_t builder_shape(builder_t *builder, ints_t dims);
/* The elements of a tensor that is known on the host; not given if the tensor is omitted. */
ints_t builder_ints(builder_t *builder, tensor_t tensor);
const float *builder_floats(builder_t *builder, tensor_t tensor);
/* A list that older opsets give as an attribute and newer ones as an input. */
ints_t builder_list(builder_t *builder, const node_t *node, const char *attribute, tensor_t input);
/* Fails the builder, and returns false, unless `tensor` is a float of such a rank. */
bool builder_expect_float(builder_t *builder, tensor_t tensor, int least_rank, int most_rank);
bool builder_expect_rank(builder_t *builder, tensor_t tensor, int least_rank, int most_rank);
/* Omitted tensors are passed over. */
bool builder_expect_same_type(builder_t *builder, const tensor_t *tensors, size_t count);
/* The one element of a tensor that is known on the host. */
int64_t builder_int(builder_t *builder, tensor_t tensor);
float builder_float(builder_t *builder, tensor_t tensor);

/* ---- For operators: making tensors ------------------------------------------------------------
 */

/* How the runs of a tensor's last axis must lie. In each, they are evenly spaced. */
typedef enum packing {
  PACKING_DENSE,
  PACKING_ROWS,    /* With any gap between them. */
  PACKING_ALIGNED, /* As CHANNEL_GROUP describes. */
} packing_t;

tensor_t builder_new(builder_t *builder, dtype_t dtype, const shape_t *shape, packing_t packing);
/* With its channels, axis 1, last in memory and aligned. */
tensor_t builder_new_channels_last(builder_t *builder, dtype_t dtype, const shape_t *shape);
/* In the layout of `like`. */
tensor_t builder_new_like(builder_t *builder, dtype_t dtype, const shape_t *shape, tensor_t like);
/* In fp32 whatever the precision. */
tensor_t builder_new_fp32(builder_t *builder, const shape_t *shape, packing_t packing);
/* Packed, and holding `value` everywhere. */
tensor_t builder_new_filled(builder_t *builder, dtype_t dtype, const shape_t *shape, float value);
/* The int64 numbers from 0 on, in row-major order. */
tensor_t builder_positions(builder_t *builder, const shape_t *shape);
/* Where a kernel reports an index that is outside its axis, by writing `*code`. */
tensor_t builder_fault_word(builder_t *builder, int32_t *code);
tensor_t builder_constant(builder_t *builder, dtype_t dtype, const shape_t *shape,
                          const void *data);
tensor_t builder_scalar(builder_t *builder, float value);
/* A scalar of any type. */
tensor_t builder_number(builder_t *builder, dtype_t dtype, int64_t value);
tensor_t builder_weights(builder_t *builder, int64_t offset, dtype_t stored, const shape_t *shape);

/* These copy only if no view will do. */
tensor_t builder_cast(builder_t *builder, tensor_t tensor, dtype_t dtype);
tensor_t builder_pack(builder_t *builder, tensor_t tensor, packing_t packing);
tensor_t builder_reshape(builder_t *builder, tensor_t tensor, const shape_t *shape);
/* As two axes: all the others, then the last. */
tensor_t builder_rows(builder_t *builder, tensor_t tensor, packing_t packing);

/* ---- For operators: computing -----------------------------------------------------------------
 */

/* Fills in the kernel's operands, and launches or evaluates it. */
void builder_emit(builder_t *builder, kernel_t kernel, tensor_t out, const tensor_t *in,
                  size_t count);
/* Launches a copy of an earlier launch, with another output. */
void builder_repeat(builder_t *builder, const launch_t *launch, tensor_t out);
/* The shape that `in` broadcast to. */
shape_t builder_common_shape(builder_t *builder, const tensor_t *in, size_t count);
/* `in` broadcast to `out`. `epilogue` may be NULL. */
void builder_map_into(builder_t *builder, tensor_t out, map_op_t op, const tensor_t *in,
                      const epilogue_t *epilogue);
tensor_t builder_map(builder_t *builder, map_op_t op, const tensor_t *in,
                     const epilogue_t *epilogue);
tensor_t builder_unary(builder_t *builder, map_op_t op, tensor_t a);
tensor_t builder_binary(builder_t *builder, map_op_t op, tensor_t a, tensor_t b);
/* Gives bools. */
tensor_t builder_test(builder_t *builder, map_op_t op, const tensor_t *in);
/* a * scale + shift, of floats. */
tensor_t builder_affine(builder_t *builder, tensor_t a, float scale, float shift);
void builder_copy(builder_t *builder, tensor_t to, tensor_t from);
/* The same, where nothing else writes `to`, so that `from` may be computed there instead. */
void builder_concat(builder_t *builder, tensor_t to, tensor_t from);

/* Where a tensor lies on the device. One that is only on the host is written there first. */
view_t builder_place(builder_t *builder, tensor_t tensor, int32_t *block);

#endif
