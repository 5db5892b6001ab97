/* MaxUnpool: a scatter into zeros. */
#include "engine/operators/operators.h"

static tensor_t flattened(builder_t *builder, tensor_t tensor) {
  const shape_t flat = {1, {builder_dim(builder, shape_elements(&tensor.shape))}};
  return builder_reshape(builder, tensor, &flat);
}

static int64_t extent_of(const node_t *node, const char *name, size_t index, int64_t fallback) {
  return clamp_int(node_int_at(node, name, index, fallback), 0, INT32_MAX);
}

static shape_t unpooled_shape(builder_t *builder, const node_t *node, shape_t shape) {
  const size_t axes = shape.rank - 2;
  for (size_t i = 0; i < axes; i++) {
    const int64_t padding = extent_of(node, "pads", i, 0) + extent_of(node, "pads", axes + i, 0);
    shape.dims[2 + i] =
        builder_dim(builder, (shape.dims[2 + i] - 1) * extent_of(node, "strides", i, 1) +
                                 extent_of(node, "kernel_shape", i, 1) - padding);
  }
  return shape;
}

void lower_unpool(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  if (!builder_expect_rank(builder, in[0], 3, MAX_RANK)) return;
  const shape_t shape = in[2].buffer ? builder_shape(builder, builder_ints(builder, in[2]))
                                     : unpooled_shape(builder, node, in[0].shape);
  const tensor_t places = flattened(builder, builder_cast(builder, in[1], DTYPE_I64));
  const tensor_t values = flattened(builder, in[0]);
  *out = builder_new_filled(builder, DTYPE_F32, &shape, 0);
  scatter_along_axis(builder, flattened(builder, *out), 0, places, values, false);
}
