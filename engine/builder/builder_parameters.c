/* The builder's checked readers of what a node is given. */
#include "engine/builder/builder.h"

int builder_axis(builder_t *builder, int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
  builder_fail(builder, PIPELINE_BAD_INPUT, "there is no axis %lld in a tensor of rank %d",
               (long long)axis, rank);
  return 0;
}

unsigned builder_axes(builder_t *builder, ints_t axes, int rank) {
  unsigned mask = 0;
  for (size_t i = 0; i < axes.count; i++) {
    unsigned bit = 1U << builder_axis(builder, axes.at[i], rank);
    if (mask & bit) builder_fail(builder, PIPELINE_BAD_MODEL, "it names an axis twice");
    mask |= bit;
  }
  return builder->status ? 0 : mask;
}

int32_t builder_dim(builder_t *builder, int64_t dim) {
  if (dim >= 0 && dim <= INT32_MAX) return (int32_t)dim;
  builder_fail(builder, PIPELINE_BAD_INPUT, "it would give a dimension of %lld", (long long)dim);
  return 0;
}

shape_t builder_shape(builder_t *builder, ints_t dims) {
  shape_t shape = {0};
  if (dims.count > MAX_RANK) {
    builder_fail(builder, PIPELINE_UNSUPPORTED, "it would give %zu axes, and the limit is %d",
                 dims.count, MAX_RANK);
    return shape;
  }
  for (size_t i = 0; i < dims.count; i++) {
    shape.dims[shape.rank++] = builder_dim(builder, dims.at[i]);
  }
  return shape;
}

const void *builder_elements(builder_t *builder, tensor_t tensor, dtype_t dtype) {
  const buffer_t *buffer = tensor.buffer;
  if (!buffer->host) {
    builder_fail(builder, PIPELINE_UNSUPPORTED, "its output's shape depends on the model's data");
    return NULL;
  }
  view_t to = view_dense(NULL, dtype, &tensor.shape);
  to.data = arena_zeroed(&builder->arena, shape_elements(&tensor.shape), dtype_bytes(dtype));
  if (!builder_have_memory(builder, to.data)) return NULL;
  view_t from = {(char *)buffer->host + tensor.offset * dtype_bytes(buffer->dtype),
                 buffer->dtype,
                 tensor.shape,
                 {0}};
  memcpy(from.strides, tensor.strides, sizeof from.strides);
  kernel_t copy = kernel_copy(&to, &from);
  kernel_evaluate(&copy);
  return to.data;
}

ints_t builder_ints(builder_t *builder, tensor_t tensor) {
  const int64_t *at = tensor.buffer ? builder_elements(builder, tensor, DTYPE_I64) : NULL;
  return (ints_t){at ? shape_elements(&tensor.shape) : 0, at};
}

const float *builder_floats(builder_t *builder, tensor_t tensor) {
  return builder_elements(builder, tensor, DTYPE_F32);
}

ints_t builder_list(builder_t *builder, const node_t *node, const char *attribute, tensor_t input) {
  return input.buffer ? builder_ints(builder, input) : node_ints(node, attribute);
}

static bool is_single(builder_t *builder, tensor_t tensor) {
  if (shape_elements(&tensor.shape) == 1) return true;
  builder_fail(builder, PIPELINE_BAD_INPUT, "it takes one number, not %s",
               shape_text(&tensor.shape).text);
  return false;
}

int64_t builder_int(builder_t *builder, tensor_t tensor) {
  const int64_t *at = is_single(builder, tensor) ? builder_ints(builder, tensor).at : NULL;
  return at ? *at : 0;
}

float builder_float(builder_t *builder, tensor_t tensor) {
  const float *at = is_single(builder, tensor) ? builder_floats(builder, tensor) : NULL;
  return at ? *at : 0;
}

bool builder_expect_tensor(builder_t *builder, tensor_t tensor) {
  if (tensor.buffer->is_sequence) {
    builder_fail(builder, PIPELINE_UNSUPPORTED, "there is a sequence where a tensor must be");
  }
  return !builder->status;
}

bool builder_expect_rank(builder_t *builder, tensor_t tensor, int least_rank, int most_rank) {
  if (tensor.shape.rank < least_rank || tensor.shape.rank > most_rank) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "it takes %d to %d axes, not %s", least_rank,
                 most_rank, shape_text(&tensor.shape).text);
  }
  return !builder->status;
}

bool builder_expect_float(builder_t *builder, tensor_t tensor, int least_rank, int most_rank) {
  if (tensor.buffer->dtype != DTYPE_F32) {
    builder_fail(builder, PIPELINE_UNSUPPORTED, "it takes floats, not %s",
                 dtype_name(tensor.buffer->dtype));
  }
  return builder_expect_rank(builder, tensor, least_rank, most_rank);
}

bool builder_expect_same_type(builder_t *builder, const tensor_t *tensors, size_t count) {
  const dtype_t dtype = tensors[0].buffer->dtype;
  for (size_t i = 1; i < count; i++) {
    if (!tensors[i].buffer || tensors[i].buffer->dtype == dtype) continue;
    builder_fail(builder, PIPELINE_BAD_MODEL, "it mixes %s and %s", dtype_name(dtype),
                 dtype_name(tensors[i].buffer->dtype));
  }
  return !builder->status;
}
