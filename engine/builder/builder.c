/* The builder's core: buffers, and the list of launches. */
#include "engine/builder/builder.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/builder/op.h"
#include "engine/graph/flow.h"

void builder_clear(builder_t *builder) {
  arena_clear(&builder->arena);
  memory_free(builder->launches);
  memory_free(builder->block_bytes);
}

void builder_fail(builder_t *builder, pipeline_status_t status, const char *format, ...) {
  if (builder->status) return;
  builder->status = status;
  va_list arguments;
  va_start(arguments, format);
  error_vformat(builder->error, status, format, arguments);
  va_end(arguments);
}

static int32_t add_block(builder_t *builder, size_t bytes) {
  if (!builder_have_memory(builder, memory_reserve(&builder->block_bytes, &builder->block_capacity,
                                                   builder->block_count + 1, sizeof bytes))) {
    return -1;
  }
  builder->block_bytes[builder->block_count] = bytes;
  return (int32_t)builder->block_count++;
}

static buffer_t *add_buffer(builder_t *builder, dtype_t dtype, int64_t elements) {
  buffer_t *buffer = arena_take(&builder->arena, sizeof *buffer);
  if (!builder_have_memory(builder, buffer)) buffer = &builder->placeholder;
  dtype_t stored = dtype == DTYPE_F32 && !builder->wide ? builder->float_type : dtype;
  *buffer = (buffer_t){.dtype = dtype, .stored = stored, .elements = elements, .block = -1};
  return buffer;
}

static int32_t last_dim(const shape_t *shape) {
  return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

static tensor_t new_tensor(builder_t *builder, dtype_t dtype, const shape_t *shape,
                           packing_t packing, bool fp32) {
  const int64_t pitch = round_up(last_dim(shape), packing == PACKING_ALIGNED ? CHANNEL_GROUP : 1);
  int64_t elements = saturating_multiply(shape_span(shape, 0, shape->rank - 1), pitch);
  buffer_t *buffer = add_buffer(builder, dtype, elements);
  if (fp32) buffer->stored = DTYPE_F32;
  if (elements > INT32_MAX) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "a tensor of %s is past the limit of 2^31 elements",
                 shape_text(shape).text);
  } else if (builder->inputs_on_host && shape_elements(shape) <= builder->host_limit) {
    buffer->host = arena_zeroed(&builder->arena, elements, dtype_bytes(dtype));
    builder_have_memory(builder, buffer->host);
  } else {
    /* What the node computes from this tensor cannot be on the host either. */
    builder->inputs_on_host = false;
    buffer->block = add_block(builder, elements * dtype_bytes(buffer->stored));
  }
  return tensor_with_pitch(buffer, 0, shape, pitch);
}

tensor_t builder_new(builder_t *builder, dtype_t dtype, const shape_t *shape, packing_t packing) {
  return new_tensor(builder, dtype, shape, packing, false);
}

tensor_t builder_new_fp32(builder_t *builder, const shape_t *shape, packing_t packing) {
  return new_tensor(builder, DTYPE_F32, shape, packing, true);
}

tensor_t builder_constant(builder_t *builder, dtype_t dtype, const shape_t *shape,
                          const void *data) {
  buffer_t *buffer = add_buffer(builder, dtype, shape_elements(shape));
  buffer->host = arena_copy(&builder->arena, data, buffer->elements * dtype_bytes(dtype));
  builder_have_memory(builder, buffer->host);
  return tensor_with_pitch(buffer, 0, shape, last_dim(shape));
}

tensor_t builder_scalar(builder_t *builder, float value) {
  return builder_constant(builder, DTYPE_F32, &(shape_t){0}, &value);
}

tensor_t builder_number(builder_t *builder, dtype_t dtype, int64_t value) {
  if (dtype == DTYPE_F32) return builder_scalar(builder, (float)value);
  union {
    int64_t wide;
    int32_t narrow;
  } element = {0};
  store_integer(&element, dtype, 0, value);
  return builder_constant(builder, dtype, &(shape_t){0}, &element);
}

tensor_t builder_fault_word(builder_t *builder, int32_t *code) {
  *code = (int32_t)(builder->node - builder->graph->nodes) + 1;
  if (!builder->fault.buffer) {
    builder->fault = builder_new_filled(builder, DTYPE_I32, &(shape_t){0}, 0);
  }
  return builder->fault;
}

tensor_t builder_weights(builder_t *builder, int64_t offset, dtype_t stored, const shape_t *shape) {
  buffer_t *buffer = add_buffer(builder, DTYPE_F32, shape_elements(shape));
  buffer->stored = stored;
  buffer->weights = builder->weights + offset;
  return tensor_with_pitch(buffer, 0, shape, last_dim(shape));
}

tensor_t builder_value(builder_t *builder, const value_t *value, const tensor_t *computed) {
  if (!value) return (tensor_t){0};
  if (!value->constant) return computed[value->index];
  buffer_t *buffer = add_buffer(builder, value->dtype, shape_elements(&value->shape));
  buffer->stored = value_stored_type(value, builder->float_type);
  buffer->host = value->data;
  if (value->weights_offset >= 0) buffer->weights = builder->weights + value->weights_offset;
  return tensor_with_pitch(buffer, 0, &value->shape, last_dim(&value->shape));
}

static view_t view_of(const tensor_t *tensor, uintptr_t base, dtype_t dtype) {
  view_t view = {(void *)(base + tensor->offset * dtype_bytes(dtype)), dtype, tensor->shape, {0}};
  memcpy(view.strides, tensor->strides, sizeof view.strides);
  return view;
}

static view_t host_view(const tensor_t *tensor) {
  return view_of(tensor, (uintptr_t)tensor->buffer->host, tensor->buffer->dtype);
}

/* Launches are limited because a few bytes of a file can ask for any number, and the host memory
 * that holds them is outside the pool's budget. */
static void add_launch(builder_t *builder, const launch_t *launch) {
  enum { LAUNCH_LIMIT = 1 << 18 };
  if (builder->launch_count == LAUNCH_LIMIT) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "it takes more than the limit of %d launches",
                 LAUNCH_LIMIT);
    return;
  }
  if (!builder_have_memory(builder, memory_reserve(&builder->launches, &builder->launch_capacity,
                                                   builder->launch_count + 1, sizeof *launch))) {
    return;
  }
  builder->launches[builder->launch_count] = *launch;
  builder->launches[builder->launch_count++].node = builder->node;
}

static launch_t launch_of(const kernel_t *kernel) {
  launch_t launch = {.kernel = *kernel};
  for (int i = 0; i < LAUNCH_OPERANDS; i++) launch.blocks[i] = -1;
  return launch;
}

static void write_literal(builder_t *builder, buffer_t *buffer) {
  const shape_t shape = {1, {(int32_t)buffer->elements}};
  size_t bytes = buffer->elements * dtype_bytes(buffer->stored);
  void *literal = arena_take(builder->literals, bytes);
  if (!builder_have_memory(builder, literal)) return;
  view_t to = view_dense(literal, buffer->stored, &shape);
  view_t from = view_dense((void *)buffer->host, buffer->dtype, &shape);
  kernel_t convert = kernel_copy(&to, &from);
  kernel_evaluate(&convert);
  launch_t launch = launch_of(&(kernel_t){.kind = KERNEL_LITERAL, .out = to, .literal = literal});
  launch.kernel.out.data = NULL;
  launch.blocks[0] = buffer->block = add_block(builder, bytes);
  add_launch(builder, &launch);
}

view_t builder_place(builder_t *builder, tensor_t tensor, int32_t *block) {
  buffer_t *buffer = tensor.buffer;
  if (!buffer->weights && buffer->block < 0 && !builder->status) write_literal(builder, buffer);
  *block = buffer->block;
  return view_of(&tensor, (uintptr_t)buffer->weights, buffer->stored);
}

/* A known float that is the same everywhere needs no memory, and keeps its precision. */
static bool take_as_immediate(const tensor_t *tensor, float *immediate) {
  if (!tensor->buffer->host || tensor->buffer->dtype != DTYPE_F32) return false;
  for (int axis = 0; axis < tensor->shape.rank; axis++) {
    if (tensor->shape.dims[axis] > 1 && tensor->strides[axis]) return false;
  }
  *immediate = ((const float *)tensor->buffer->host)[tensor->offset];
  return true;
}

static void emit_launch(builder_t *builder, const kernel_t *source, tensor_t out,
                        const tensor_t *in, size_t count) {
  launch_t launch = launch_of(source);
  kernel_t *kernel = &launch.kernel;
  kernel->tf32 = builder->tf32;
  kernel->in_company = builder->in_company;
  kernel->out = builder_place(builder, out, &launch.blocks[0]);
  for (size_t i = 0; i < count; i++) {
    if (!in[i].buffer) continue;
    if (kernel->kind == KERNEL_MAP && take_as_immediate(&in[i], &kernel->map.immediate[i])) {
      kernel->in[i] = (view_t){.dtype = DTYPE_F32, .shape = in[i].shape};
    } else {
      kernel->in[i] = builder_place(builder, in[i], &launch.blocks[1 + i]);
    }
  }
  if (builder->status) return;
  launcher_t *launcher = builder->launcher;
  builder->status = launcher->backend->ops->prepare(launcher, kernel, builder->error);
  if (kernel->workspace_bytes) {
    launch.blocks[WORKSPACE] = add_block(builder, kernel->workspace_bytes);
  }
  add_launch(builder, &launch);
}

void builder_repeat(builder_t *builder, const launch_t *launch, tensor_t out) {
  launch_t copy = *launch;
  copy.kernel.out = builder_place(builder, out, &copy.blocks[0]);
  if (!builder->status) add_launch(builder, &copy);
}

void builder_emit(builder_t *builder, kernel_t kernel, tensor_t out, const tensor_t *in,
                  size_t count) {
  if (builder->status || !shape_elements(&out.shape)) return;
  if (!out.buffer->host) {
    if (builder->launcher) emit_launch(builder, &kernel, out, in, count);
    return;
  }
  kernel.out = host_view(&out);
  for (size_t i = 0; i < count; i++) {
    if (in[i].buffer) kernel.in[i] = host_view(&in[i]);
  }
  kernel_evaluate(&kernel);
}

/* An operator may work in fp32, but an output that is not wide must have the model's precision. */
static void narrow_outputs(builder_t *builder, const node_t *node, tensor_t *out) {
  builder->wide = false;
  for (size_t i = 0; i < node->output_count && !builder->status; i++) {
    const tensor_t wide = out[i];
    if (!node->outputs[i] || node->outputs[i]->wide || wide.buffer->dtype != DTYPE_F32 ||
        wide.buffer->stored == builder->float_type) {
      continue;
    }
    builder->inputs_on_host = wide.buffer->host;
    out[i] = builder_unary(builder, MAP_COPY, wide);
  }
}

tensor_t *builder_run(builder_t *builder, const node_t *node, const tensor_t *computed) {
  size_t input_count = max_int(node->input_count, OP_INPUT_SLOTS);
  tensor_t *in = arena_zeroed(&builder->arena, input_count + node->output_count + 1, sizeof *in);
  if (!builder_have_memory(builder, in)) return NULL;
  tensor_t *out = in + input_count;
  builder->node = node;
  builder->wide = node_has_wide_outputs(node);
  builder->inputs_on_host = node->op->reach != REACH_DEVICE;
  for (size_t i = 0; i < node->input_count; i++) {
    in[i] = builder_value(builder, node->inputs[i], computed);
    if (in[i].buffer && !in[i].buffer->host && !op_marks(node->op->unread_inputs, i)) {
      builder->inputs_on_host = false;
    }
    if (in[i].buffer && !marker_assigns(node->marker)) builder_expect_tensor(builder, in[i]);
  }
  if (in[0].buffer && !(node->op->types >> in[0].buffer->dtype & 1)) {
    builder_fail(builder, PIPELINE_UNSUPPORTED, "it does not take %s",
                 dtype_name(in[0].buffer->dtype));
  }
  if (!builder->status) node->op->lower(builder, node, in, out);
  while (out[0].shape.rank < node->least_rank) out[0] = tensor_insert_axis(out[0], 0);
  narrow_outputs(builder, node, out);
  builder->inputs_on_host = false;
  return out;
}
