/* Products with constant weights: what folds into them, and how they are launched. */
#include "engine/operators/operators.h"

pipeline_status_t filter_attach(graph_t *graph, node_t *node, const filter_t *filter,
                                pipeline_error_t *error) {
  filter_t *copy = arena_copy(&graph->arena, filter, sizeof *filter);
  float *numbers = arena_zeroed(&graph->bulk, filter->channels, 2 * sizeof(float));
  if (!copy || !numbers) return error_no_memory(error);
  copy->scale = numbers;
  copy->bias = numbers + filter->channels;
  for (int32_t c = 0; c < filter->channels; c++) copy->scale[c] = 1;
  node->filter = copy;
  node->input_count = 1;
  return PIPELINE_OK;
}

static float for_channel(const value_t *values, int32_t channel) {
  return ((const float *)values->data)[shape_elements(&values->shape) == 1 ? 0 : channel];
}

void filter_scale(filter_t *filter, const value_t *values, float factor, bool divide) {
  for (int32_t c = 0; c < filter->channels; c++) {
    float value = values ? for_channel(values, c) : 1;
    float scale = divide ? factor / value : factor * value;
    filter->scale[c] *= scale;
    filter->bias[c] *= scale;
  }
}

void filter_shift(filter_t *filter, const value_t *values, float factor) {
  filter->has_bias = true;
  for (int32_t c = 0; c < filter->channels; c++) filter->bias[c] += factor * for_channel(values, c);
}

bool filter_broadcasts(const filter_t *filter, const value_t *value) {
  if (!value_is_float_constant(value)) return false;
  const shape_t *shape = &value->shape;
  if (filter->image_rank && shape->rank > filter->image_rank) return false;
  int64_t elements = shape_elements(shape);
  int channel_axis = shape->rank - (filter->image_rank ? filter->image_rank - 1 : 1);
  return elements == 1 || (elements == filter->channels && channel_axis >= 0 &&
                           shape->dims[channel_axis] == elements);
}

/* Libraries pad both ends alike, so any other padding is written out. */
static tensor_t pad_evenly(builder_t *builder, tensor_t image, window_t *window) {
  if (memcmp(window->pad_before, window->pad_after, sizeof window->pad_after) == 0) return image;
  shape_t shape = image.shape;
  for (int axis = 0; axis < 2; axis++) {
    int64_t added = (int64_t)window->pad_before[axis] + window->pad_after[axis];
    shape.dims[1 + axis] = builder_dim(builder, shape.dims[1 + axis] + added);
  }
  tensor_t padded = builder_new(builder, DTYPE_F32, &shape, PACKING_DENSE);
  if (builder->status) return padded;
  tensor_t inside = padded;
  for (int axis = 0; axis < 2; axis++) {
    inside =
        tensor_slice(inside, 1 + axis, window->pad_before[axis], image.shape.dims[1 + axis], 1);
    window->pad_before[axis] = window->pad_after[axis] = 0;
  }
  builder_copy(builder, padded, builder_scalar(builder, 0));
  builder_copy(builder, inside, image);
  return padded;
}

static tensor_t library_product(builder_t *builder, const filter_t *filter, tensor_t image,
                                window_t window, const shape_t *out_shape) {
  const filter_shape_t *shape = &filter->shape;
  const shape_t matrix = {
      2, {shape->groups * shape->outputs, shape->size[0] * shape->size[1] * shape->inputs}};
  tensor_t weights = builder_weights(builder, filter->weights_offset, builder->float_type, &matrix);
  if (shape->groups == 1 && window_is_pointwise(&window)) {
    tensor_t rows = builder_rows(builder, image, PACKING_ROWS);
    tensor_t product = multiply_matrices(builder, rows, tensor_move_axis(weights, 0, 1));
    return builder_reshape(builder, product, out_shape);
  }
  image = pad_evenly(builder, image, &window);
  /* cuDNN's kernels need their input to start on a vector. */
  if (image.offset % CHANNEL_GROUP) image = builder_pack(builder, image, PACKING_ALIGNED);
  tensor_t in[] = {builder_pack(builder, image, PACKING_DENSE), weights};
  tensor_t out = builder_new(builder, DTYPE_F32, out_shape, PACKING_DENSE);
  builder_emit(builder, (kernel_t){KERNEL_LIBRARY_CONV, .conv = {window, shape->groups}}, out, in,
               2);
  return out;
}

static bool goes_to_library(const builder_t *builder, const filter_t *filter, tensor_t image,
                            const window_t *window, const shape_t *out_shape) {
  const backend_t *backend = builder->launcher->backend;
  if (filter->format.kernel != KERNEL_CONV) return filter->format.kernel == KERNEL_LIBRARY_CONV;
  const kernel_t conv = {KERNEL_CONV,
                         builder->tf32,
                         .out = {.shape = *out_shape},
                         .in = {{.dtype = builder->float_type, .shape = image.shape}},
                         .in_company = builder->in_company,
                         .conv = {*window, filter->shape.groups}};
  return backend->ops->prefers_library && backend->ops->prefers_library(backend, &conv);
}

tensor_t filter_apply(builder_t *builder, const filter_t *filter, tensor_t image,
                      const window_t *window, const shape_t *out_shape, tensor_t residual,
                      const epilogue_t *epilogue) {
  const filter_shape_t *shape = &filter->shape;
  const shape_t channels = {1, {out_shape->dims[3]}};
  if (image.shape.dims[3] != shape->groups * shape->inputs) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "its weights take %d channels, but it is given %d",
                 shape->groups * shape->inputs, image.shape.dims[3]);
  }
  if (residual.buffer) builder_expect_float(builder, residual, 0, MAX_RANK);
  if (builder->status) return builder_new(builder, DTYPE_F32, out_shape, PACKING_DENSE);
  if (goes_to_library(builder, filter, image, window, out_shape)) {
    tensor_t in[] = {library_product(builder, filter, image, *window, out_shape),
                     builder_weights(builder, filter->bias_offset, DTYPE_F32, &channels), residual};
    if (filter->has_bias || residual.buffer || !epilogue_is_identity(epilogue)) {
      builder_map_into(builder, in[0], residual.buffer ? MAP_ADD_THREE : MAP_ADD, in, epilogue);
    }
    return in[0];
  }
  tensor_t in[] = {
      filter->format.kernel == KERNEL_NARROW_CONV ? image
                                                  : builder_pack(builder, image, PACKING_ALIGNED),
      builder_weights(builder, filter->weights_offset, builder->float_type, &(shape_t){0}),
      builder_weights(builder, filter->bias_offset, DTYPE_F32, &channels),
      residual.buffer ? builder_pack(builder, residual, PACKING_ALIGNED) : residual,
  };
  tensor_t out = builder_new(builder, DTYPE_F32, out_shape, PACKING_ALIGNED);
  kernel_t kernel = {filter->format.kernel, .epilogue = *epilogue,
                     .conv = {*window, shape->groups}};
  builder_emit(builder, kernel, out, in, COUNT_OF(in));
  return out;
}

ending_t ending_for(const node_t *node, tensor_t residual, const shape_t *shape) {
  if (residual.buffer && !shape_equal(&residual.shape, shape)) return (ending_t){.apart = residual};
  return (ending_t){.fused = residual, .epilogue = node->epilogue};
}

tensor_t ending_finish(builder_t *builder, const node_t *node, const ending_t *ending,
                       tensor_t out) {
  if (!ending->apart.buffer) return out;
  return builder_map(builder, MAP_ADD, (tensor_t[]){out, ending->apart}, &node->epilogue);
}
