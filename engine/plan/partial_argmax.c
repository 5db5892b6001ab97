#include "engine/plan/partial_argmax.h"

#include "base/numbers.h"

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
  enum { EXACT_POSITIONS = 1 << 24 };
  const launch_t *writer = last_writer(builder, in.buffer->block);
  if (!writer || !is_plain_product(&writer->kernel) || !is_whole(in, &writer->kernel.out)) {
    return (tensor_t){0};
  }
  launch_t product = *writer;
  shape_t shape = product.kernel.out.shape;
  const int32_t classes = product.kernel.conv.partial_argmax_of = shape.dims[3];
  const backend_t *backend = builder->launcher->backend;
  if (classes <= PARTIAL_ARGMAX_RUN || classes > EXACT_POSITIONS ||
      !backend->ops->supports(backend, &product.kernel)) {
    return (tensor_t){0};
  }
  shape.dims[3] = (int32_t)divide_up(classes, PARTIAL_ARGMAX_RUN) * PARTIAL_ARGMAX_FIELDS;
  const tensor_t partials = builder_new_fp32(builder, &shape, PACKING_DENSE);
  builder_repeat(builder, &product, partials);

  const tensor_t rows = builder_rows(builder, partials, PACKING_ROWS);
  const int32_t fields = argmax_fields(softmax_first);
  const tensor_t out =
      builder_new_fp32(builder, &(shape_t){2, {rows.shape.dims[0], fields}}, PACKING_DENSE);
  builder_emit(builder,
               (kernel_t){KERNEL_ARGMAX, .softmax_first = softmax_first, .of_partials = true}, out,
               &rows, 1);
  shape = in.shape;
  shape.dims[shape.rank - 1] = fields;
  return builder_reshape(builder, out, &shape);
}
