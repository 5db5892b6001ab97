/* MaxPool and AveragePool, in one and two dimensions. */
#include "engine/operators/operators.h"

static pipeline_status_t read_pool(const node_t *node, window_t *window, pipeline_error_t *error) {
  ints_t given = node_ints(node, "kernel_shape");
  int32_t size[] = {1, 1};
  for (size_t i = 0; i < given.count; i++) {
    size[2 - given.count + i] = (int32_t)clamp_int(given.at[i], 0, INT32_MAX);
  }
  return window_read(node, (int)given.count + 2, size, window, error);
}

pipeline_status_t prepare_pool(graph_t *graph, node_t *node, pipeline_error_t *error) {
  size_t axes = node_ints(node, "kernel_shape").count;
  if (axes != 1 && axes != 2)
    return graph_refuse(graph, error, "%s in %zu dimensions", node->type, axes);
  window_t window;
  return read_pool(node, &window, error);
}

void lower_pool(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  int rank = (int)node_ints(node, "kernel_shape").count + 2;
  if (!builder_expect_float(builder, in[0], rank, rank)) return;
  kernel_t kernel = {KERNEL_POOL, .pool = {.pooling = node->op->variant}};
  if (kernel.pool.pooling == POOLING_AVERAGE && node_int(node, "count_include_pad", 0)) {
    kernel.pool.pooling = POOLING_AVERAGE_WITH_PADDING;
  }
  read_pool(node, &kernel.pool.window, NULL);
  tensor_t image = builder_pack(builder, tensor_as_image(in[0]), PACKING_ALIGNED);
  shape_t shape = window_fit(builder, node, &image.shape, &kernel.pool.window);
  tensor_t pooled = builder_new(builder, DTYPE_F32, &shape, PACKING_ALIGNED);
  builder_emit(builder, kernel, pooled, &image, 1);
  *out = tensor_from_image(pooled, rank);
}
