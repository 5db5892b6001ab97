/* The builder turns nodes into kernel launches, for one set of input shapes. A node whose inputs
 * are all known on the host, and whose output is small, is computed at once by the host's kernels
 * instead: that one rule resolves shape arithmetic and folds constants. The first failure stays in
 * `status`. After it nothing is emitted, but tensors of the shape asked for are still returned, so
 * an operator checks `status` only before it relies on a value that it has read. */
#ifndef TARN_ENGINE_BUILDER_BUILDER_H
#define TARN_ENGINE_BUILDER_BUILDER_H

#include "engine/builder/tensor.h"
#include "engine/graph/graph.h"
#include "kernels/backend.h"

/* A launch's operands are, in order, its output, its inputs and its workspace. A convolution's
 * first input is its image, and its last its residual. */
enum { OUTPUT, FIRST_INPUT, RESIDUAL = KERNEL_INPUTS, WORKSPACE, LAUNCH_OPERANDS };

typedef struct launch {
  kernel_t kernel;
  /* For each operand, the number of its block of scratch, or -1 if it is not in scratch. The
   * kernel's pointer to an operand in scratch is an offset within that block. */
  int32_t blocks[LAUNCH_OPERANDS];
  const node_t *node; /* The node that the launch computes; NULL for work on the model's results. */
  bool is_concat;     /* Whether the launch is a copy made by builder_concat. */
  bool joins_previous; /* Whether it is made together with the one before; see plan/siblings.h. */
  bool is_shape_only;  /* Whether it writes the same in every run; see plan/shape_only.h. */
} launch_t;

static inline bool launch_writes(const launch_t *launch, int operand) {
  return operand == OUTPUT || operand == FIRST_INPUT + kernel_updated_input(&launch->kernel);
}

/* The block that the launch writes besides its output, or else that of its output. */
static inline int32_t launch_updated_block(const launch_t *launch) {
  return launch->blocks[FIRST_INPUT + kernel_updated_input(&launch->kernel)];
}

/* Leaves a launch with no operands, so that the plan drops it. */
static inline void launch_cancel(launch_t *launch) {
  for (int k = 0; k < LAUNCH_OPERANDS; k++) launch->blocks[k] = -1;
}

typedef struct builder {
  const graph_t *graph;
  launcher_t *launcher; /* NULL while folding constants, when only host work is kept. */
  char *weights;        /* The device address of the model's weights. */
  dtype_t float_type;   /* The type in which the device stores floats that are not wide. */
  bool tf32;
  bool in_company;    /* For each kernel; see kernel_t. */
  int64_t host_limit; /* The most elements that a tensor computed on the host may have. */
  /* If over 1, the inputs have this many times the fixed batch that the model was exported with. */
  int32_t stacking;
  /* Holds the host data that launches write to the device, so it must outlive them. */
  arena_t *literals;

  arena_t arena;
  launch_t *launches;
  size_t launch_count;
  size_t launch_capacity;
  size_t *block_bytes; /* The size of each block of scratch, by its number. */
  size_t block_count;
  size_t block_capacity;

  const node_t *node;  /* The node that is being lowered. */
  bool inputs_on_host; /* Whether the node's small tensors are computed on the host. */
  bool wide;           /* New floats are fp32 whatever the precision. */
  tensor_t fault;      /* See builder_fault_word. */
  tensor_t
      aligned_bias[2];  /* The latest bias of an attention, and the form that its kernel read. */
  buffer_t placeholder; /* Stands in for a buffer that could not be allocated. */
  pipeline_status_t status;
  pipeline_error_t *error;
} builder_t;

void builder_clear(builder_t *builder);
PRINTF_LIKE(3)
/* Sets the builder's status and error, unless it has failed already. */
void builder_fail(builder_t *builder, pipeline_status_t status, const char *format, ...);
/* Returns `succeeded`, and fails the builder as out of memory if it is false. */
static inline bool builder_have_memory(builder_t *builder, bool succeeded) {
  if (!succeeded && !builder->status) builder->status = error_no_memory(builder->error);
  return succeeded;
}

/* Lowers a node and returns its outputs, which the builder owns and which are valid only if
 * `status` is still PIPELINE_OK. `computed` has the tensor of each value that is not constant, by
 * the value's index. */
tensor_t *builder_run(builder_t *builder, const node_t *node, const tensor_t *computed);
/* The tensor for a constant, or else the value's entry in `computed`. A NULL `value` gives an
 * omitted tensor. */
tensor_t builder_value(builder_t *builder, const value_t *value, const tensor_t *computed);

/* ---- For operators: reading parameters. A bad one fails the builder, and gives 0 or NULL ----- */

/* Checks `axis` against `rank`, and returns it counted from the start. A negative axis counts from
 * the end. */
int builder_axis(builder_t *builder, int64_t axis, int rank);
/* Returns a mask with a bit for each of `axes`, none of which may be repeated. */
unsigned builder_axes(builder_t *builder, ints_t axes, int rank);
/* Checks that `dim` is from 0 to INT32_MAX. */
int32_t builder_dim(builder_t *builder, int64_t dim);
shape_t builder_shape(builder_t *builder, ints_t dims);
/* The elements of a tensor that must be known on the host, as int64s that the builder owns. `at` is
 * NULL if the tensor is omitted. */
ints_t builder_ints(builder_t *builder, tensor_t tensor);
/* The elements of a tensor that must be known on the host, as floats that the builder owns. The
 * tensor may not be omitted. */
const float *builder_floats(builder_t *builder, tensor_t tensor);
/* The same, as any type. */
const void *builder_elements(builder_t *builder, tensor_t tensor, dtype_t dtype);
/* A list that older opsets give as an attribute and newer ones as an input. */
ints_t builder_list(builder_t *builder, const node_t *node, const char *attribute, tensor_t input);
/* Each builder_expect function fails the builder unless its condition holds, and returns false if
 * the builder has failed for any reason. Bounds on the rank are inclusive. */
bool builder_expect_float(builder_t *builder, tensor_t tensor, int least_rank, int most_rank);
bool builder_expect_tensor(builder_t *builder, tensor_t tensor); /* And not a sequence. */
bool builder_expect_rank(builder_t *builder, tensor_t tensor, int least_rank, int most_rank);
/* Expects the type of the first tensor in all the others that are not omitted. */
bool builder_expect_same_type(builder_t *builder, const tensor_t *tensors, size_t count);
/* The one element of a tensor that is known on the host. */
int64_t builder_int(builder_t *builder, tensor_t tensor);
float builder_float(builder_t *builder, tensor_t tensor);

/* ---- For operators: making tensors ----------------------------------------------------------- */

/* How a tensor's rows, the runs along its last axis, must lie in memory. In every packing each row
 * is contiguous, and the rows are evenly spaced. */
typedef enum packing {
  PACKING_DENSE,   /* No gap between rows. */
  PACKING_ROWS,    /* Any gap between rows. */
  PACKING_ALIGNED, /* Each row starts at a multiple of CHANNEL_GROUP elements. */
} packing_t;

/* A tensor for a kernel to write. It is on the host if it is small and the node's inputs are known
 * there, and otherwise in a new block of scratch. */
tensor_t builder_new(builder_t *builder, dtype_t dtype, const shape_t *shape, packing_t packing);
/* A new tensor whose channels, axis 1, are last in memory and aligned. */
tensor_t builder_new_channels_last(builder_t *builder, dtype_t dtype, const shape_t *shape);
/* A new tensor that is channels-last if `like` is, and otherwise dense. */
tensor_t builder_new_like(builder_t *builder, dtype_t dtype, const shape_t *shape, tensor_t like);
/* A new float tensor that is stored as fp32 whatever the precision. */
tensor_t builder_new_fp32(builder_t *builder, const shape_t *shape, packing_t packing);
/* A new dense tensor that holds `value` everywhere. */
tensor_t builder_new_filled(builder_t *builder, dtype_t dtype, const shape_t *shape, float value);
/* A new int64 tensor that holds 0, 1, 2 and so on, in row-major order. */
tensor_t builder_positions(builder_t *builder, const shape_t *shape);
/* The plan's one int32 in which kernels report an index that is outside its axis. `*code` is set to
 * the number that the current node's kernel should write there. */
tensor_t builder_fault_word(builder_t *builder, int32_t *code);
/* A tensor that is known on the host, with a copy of `data`. */
tensor_t builder_constant(builder_t *builder, dtype_t dtype, const shape_t *shape,
                          const void *data);
tensor_t builder_scalar(builder_t *builder, float value);
/* A scalar constant of any type. */
tensor_t builder_number(builder_t *builder, dtype_t dtype, int64_t value);
/* A dense float tensor that lies `offset` bytes into the model's weights, in the type `stored`. */
tensor_t builder_weights(builder_t *builder, int64_t offset, dtype_t stored, const shape_t *shape);

/* Changes of type, packing and shape. Each returns a view if one will do, and otherwise a copy. */
tensor_t builder_cast(builder_t *builder, tensor_t tensor, dtype_t dtype);
tensor_t builder_pack(builder_t *builder, tensor_t tensor, packing_t packing);
tensor_t builder_reshape(builder_t *builder, tensor_t tensor, const shape_t *shape);
/* `tensor` as a matrix with this packing: its last axis gives the columns, and all others the
 * rows. */
tensor_t builder_rows(builder_t *builder, tensor_t tensor, packing_t packing);

/* ---- For operators: computing ---------------------------------------------------------------- */

/* Fills in the kernel's operands from `out` and the `count` tensors of `in`. If `out` is on the
 * host the kernel is evaluated now; otherwise a launch is added. */
void builder_emit(builder_t *builder, kernel_t kernel, tensor_t out, const tensor_t *in,
                  size_t count);
/* Adds a copy of an earlier launch that writes to `out` instead. */
void builder_repeat(builder_t *builder, const launch_t *launch, tensor_t out);
/* The shape that the `count` tensors of `in` broadcast to. Fails the builder if there is none. */
shape_t builder_common_shape(builder_t *builder, const tensor_t *in, size_t count);
/* Writes the elementwise `op` of `in` to `out`. `in` has map_input_count(op) tensors, which are
 * broadcast to the shape of `out`. `epilogue` may be NULL. */
void builder_map_into(builder_t *builder, tensor_t out, map_op_t op, const tensor_t *in,
                      const epilogue_t *epilogue);
/* Calls builder_map_into on a new tensor, which has the inputs' common shape and the type of
 * `in[0]`. */
tensor_t builder_map(builder_t *builder, map_op_t op, const tensor_t *in,
                     const epilogue_t *epilogue);
tensor_t builder_unary(builder_t *builder, map_op_t op, tensor_t a);
tensor_t builder_binary(builder_t *builder, map_op_t op, tensor_t a, tensor_t b);
/* Applies a comparison or another elementwise test to `in`, and returns a new tensor of bools. */
tensor_t builder_test(builder_t *builder, map_op_t op, const tensor_t *in);
/* Returns a * scale + shift, for floats. The result is `a` itself if that changes nothing. */
tensor_t builder_affine(builder_t *builder, tensor_t a, float scale, float shift);
/* Copies `from` to `to`, broadcasting it and converting its type as needed. */
void builder_copy(builder_t *builder, tensor_t to, tensor_t from);
/* Copies one part of a concatenation. Nothing else may write `to`, so that concat_in_place can have
 * `from` computed there and drop the copy. */
void builder_concat(builder_t *builder, tensor_t to, tensor_t from);

/* Returns where a tensor lies on the device, first adding a launch to write it there if it is only
 * on the host. `*block` is its block of scratch, within which the view's address is an offset, or
 * -1 if it lies in the weights. */
view_t builder_place(builder_t *builder, tensor_t tensor, int32_t *block);

#endif
