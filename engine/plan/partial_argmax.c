#include "engine/plan/partial_argmax.h"

#include "engine/operators/operators.h"

static const launch_t *last_writer(const builder_t *builder, int32_t block) {
  for (size_t i = builder->launch_count; i > 0 && block >= 0; i--) {
    if (builder->launches[i - 1].blocks[0] == block) return &builder->launches[i - 1];
  }
  return NULL;
}

static bool is_plain_product(const kernel_t *kernel) {
  return kernel->kind == KERNEL_CONV && kernel->out.dtype == DTYPE_F16 &&
         !kernel->in[3].shape.rank && window_is_pointwise(&kernel->conv.window) &&
         epilogue_is_identity(&kernel->epilogue);
}

/* Whether the tensor's rows are the image's pixels, in order. */
static bool is_whole(tensor_t tensor, const view_t *image) {
  const shape_t shape = {2, {(int32_t)shape_span(&image->shape, 0, 3), image->shape.dims[3]}};
  tensor_t rows;
  return !image->data && !tensor.offset && tensor.shape.rank &&
         tensor.shape.dims[tensor.shape.rank - 1] == shape.dims[1] &&
         shape_elements(&tensor.shape) == shape_elements(&shape) &&
         tensor_reshape(tensor, &shape, &rows) && rows.strides[1] == 1 &&
         (shape.dims[0] == 1 || rows.strides[0] == image->strides[2]);
}

tensor_t argmax_by_partials(builder_t *builder, tensor_t in, bool softmax_first) {
  const launch_t *writer = last_writer(builder, in.buffer->block);
  if (!writer || !is_plain_product(&writer->kernel) || !is_whole(in, &writer->kernel.out)) {
    return (tensor_t){0};
  }
  launch_t product = *writer;
  shape_t shape = product.kernel.out.shape;
  const int32_t classes = product.kernel.conv.partial_argmax_of = shape.dims[3];
  const backend_t *backend = builder->launcher->backend;
  if (classes <= PARTIAL_ARGMAX_RUN || classes > ARGMAX_CLASS_LIMIT ||
      !backend->ops->supports(backend, &product.kernel)) {
    return (tensor_t){0};
  }
  shape.dims[3] = (int32_t)divide_up(classes, PARTIAL_ARGMAX_RUN) * PARTIAL_ARGMAX_FIELDS;
  const tensor_t partials = builder_new_fp32(builder, &shape, PACKING_DENSE);
  builder_repeat(builder, &product, partials);
  const kernel_t argmax = {KERNEL_ARGMAX, .softmax_first = softmax_first, .of_partials = true};
  return emit_argmax(builder, argmax, builder_rows(builder, partials, PACKING_ROWS), in.shape);
}
