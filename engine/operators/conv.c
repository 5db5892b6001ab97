/* Conv and ConvTranspose, in one and two dimensions. */
#include "engine/operators/operators.h"

static const epilogue_t no_epilogue;
static const window_t pointwise = {.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};

static bool has_constant_weights(const node_t *node) {
  const value_t *weights = node->inputs[1];
  const value_t *bias = node_input(node, 2);
  return value_can_be_filter(weights) && (!bias || value_is_float_constant(bias)) &&
         (weights->shape.rank == 3 || weights->shape.rank == 4);
}

/* Reads what both operators share. The weights' first axis is split among the groups. */
static pipeline_status_t read_filter(const node_t *node, bool transposed, filter_t *filter,
                                     window_t *window, pipeline_error_t *error) {
  const shape_t *weights = &node->inputs[1]->shape;
  const int32_t *dims = weights->dims;
  const int64_t groups = node_int(node, "group", 1);
  if (!shape_elements(weights) || groups < 1 || dims[0] % groups) {
    return error_set(error, PIPELINE_BAD_MODEL, "weights of %s cannot form %lld groups",
                     shape_text(weights).text, (long long)groups);
  }
  const int32_t in_group = dims[0] / (int32_t)groups;
  *filter = (filter_t){
      .shape = {(int32_t)groups,
                transposed ? dims[1] : in_group,
                transposed ? in_group : dims[1],
                {weights->rank == 4 ? dims[2] : 1, dims[weights->rank - 1]}},
      .origin = transposed ? FILTER_FLIPPED : FILTER_CONV,
      .image_rank = weights->rank,
      .source = node->inputs[1]->data,
      .source_type = node->inputs[1]->dtype,
  };
  filter->channels = filter->shape.groups * filter->shape.outputs;
  const value_t *bias = node_input(node, 2);
  if (bias && shape_elements(&bias->shape) != filter->channels) {
    return error_set(error, PIPELINE_BAD_MODEL, "its bias is %s, but it has %d outputs",
                     shape_text(&bias->shape).text, filter->channels);
  }
  return window_read(node, weights->rank, filter->shape.size, window, error);
}

static pipeline_status_t attach(graph_t *graph, node_t *node, const filter_t *filter,
                                pipeline_error_t *error) {
  const value_t *bias = node_input(node, 2);
  pipeline_status_t status = filter_attach(graph, node, filter, error);
  if (status == PIPELINE_OK && bias) filter_shift(node->filter, bias, 1);
  return status;
}

pipeline_status_t prepare_conv(graph_t *graph, node_t *node, pipeline_error_t *error) {
  if (!has_constant_weights(node)) {
    return graph_refuse(graph, error, "Conv with computed weights or in three dimensions");
  }
  filter_t filter;
  window_t window;
  pipeline_status_t status = read_filter(node, false, &filter, &window, error);
  return status == PIPELINE_OK ? attach(graph, node, &filter, error) : status;
}

/* Applies the node's filter, residual and epilogue. */
static tensor_t convolve(builder_t *builder, const node_t *node, tensor_t image, window_t window,
                         tensor_t residual) {
  const filter_t *filter = node->filter;
  shape_t shape = window_fit(builder, node, &image.shape, &window);
  shape.dims[3] = filter->channels;
  shape_t logical = tensor_from_image((tensor_t){.shape = shape}, filter->image_rank).shape;
  bool fuses = !residual.buffer || shape_equal(&residual.shape, &logical);
  tensor_t fused = residual.buffer && fuses ? tensor_as_image(residual) : (tensor_t){0};
  tensor_t out = filter_apply(builder, filter, image, &window, &shape, fused,
                              fuses ? &node->epilogue : &no_epilogue);
  out = tensor_from_image(out, filter->image_rank);
  return fuses ? out : builder_map(builder, MAP_ADD, (tensor_t[]){out, residual}, &node->epilogue);
}

void lower_conv(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const filter_t *filter = node->filter;
  if (!builder_expect_float(builder, in[0], filter->image_rank, filter->image_rank)) return;
  window_t window;
  window_read(node, filter->image_rank, filter->shape.size, &window, NULL);
  *out = convolve(builder, node, tensor_as_image(in[0]), window, in[1]);
}

/* The plain convolution that gives a transposed one's result, over an input spread out with zeros.
 * Its pads may be negative. */
static window_t spread_window(const node_t *node, int rank, window_t window) {
  ints_t extra = node_ints(node, "output_padding");
  for (int axis = 0; axis < 2; axis++) {
    int32_t reach = (window.size[axis] - 1) * window.dilation[axis];
    size_t entry = (size_t)(axis + rank - 4);
    int64_t added = entry < extra.count ? clamp_int(extra.at[entry], 0, window.stride[axis]) : 0;
    window.pad_before[axis] = reach - window.pad_before[axis];
    window.pad_after[axis] = reach - window.pad_after[axis] + (int32_t)added;
    window.stride[axis] = 1;
  }
  return window;
}

pipeline_status_t prepare_conv_transpose(graph_t *graph, node_t *node, pipeline_error_t *error) {
  if (!has_constant_weights(node)) {
    return graph_refuse(graph, error, "ConvTranspose with computed weights or in three dimensions");
  }
  filter_t filter;
  window_t window;
  pipeline_status_t status = read_filter(node, true, &filter, &window, error);
  if (status != PIPELINE_OK) return status;
  const window_t spread = spread_window(node, filter.image_rank, window);
  bool supported =
      node_text_is(node, "auto_pad", "NOTSET", "NOTSET") && !node_ints(node, "output_shape").count;
  bool tiles = filter.shape.groups == 1;
  for (int axis = 0; axis < 2; axis++) {
    supported = supported && spread.pad_before[axis] >= 0 && spread.pad_after[axis] >= 0;
    tiles = tiles && window.size[axis] == window.stride[axis] && window.dilation[axis] == 1 &&
            spread.pad_before[axis] == window.size[axis] - 1 &&
            spread.pad_after[axis] == window.size[axis] - 1;
  }
  if (!supported) {
    return graph_refuse(graph, error,
                        "ConvTranspose with automatic pads, or pads beyond its window");
  }
  if (tiles) {
    filter.origin = FILTER_UPSAMPLER;
    filter.shape = (filter_shape_t){
        1, filter.channels * window.size[0] * window.size[1], filter.shape.inputs, {1, 1}};
  }
  return attach(graph, node, &filter, error);
}

static shape_t upsampled_shape(builder_t *builder, shape_t shape, const int32_t stride[2],
                               int less) {
  for (int axis = 0; axis < 2; axis++) {
    int64_t extent = (int64_t)(shape.dims[1 + axis] - less) * stride[axis] + less;
    shape.dims[1 + axis] = builder_dim(builder, extent);
  }
  return shape;
}

/* Windows that tile the output make it a pointwise product, whose channels are then dealt out. */
static tensor_t upsample(builder_t *builder, const node_t *node, tensor_t image,
                         const int32_t stride[2]) {
  const filter_t *filter = node->filter;
  const int32_t *dims = image.shape.dims;
  const shape_t product = {4, {dims[0], dims[1], dims[2], filter->shape.outputs}};
  const shape_t by_tap = {6, {dims[0], dims[1], dims[2], stride[0], stride[1], filter->channels}};
  tensor_t taps =
      filter_apply(builder, filter, image, &pointwise, &product, (tensor_t){0}, &node->epilogue);
  taps = tensor_move_axis(builder_reshape(builder, taps, &by_tap), 3, 2);
  shape_t shape = upsampled_shape(builder, image.shape, stride, 0);
  shape.dims[3] = filter->channels;
  packing_t packing = filter->channels < CHANNEL_GROUP ? PACKING_DENSE : PACKING_ALIGNED;
  tensor_t out = builder_new(builder, DTYPE_F32, &shape, packing);
  builder_copy(builder, builder_reshape(builder, out, &taps.shape), taps);
  return tensor_from_image(out, filter->image_rank);
}

void lower_conv_transpose(builder_t *builder, const node_t *node, const tensor_t *in,
                          tensor_t *out) {
  const filter_t *filter = node->filter;
  if (!builder_expect_float(builder, in[0], filter->image_rank, filter->image_rank)) return;
  tensor_t image = tensor_as_image(in[0]);
  window_t window;
  window_read(node, filter->image_rank, filter->shape.size, &window, NULL);
  if (filter->origin == FILTER_UPSAMPLER) {
    *out = upsample(builder, node, image, window.stride);
    return;
  }
  shape_t shape = upsampled_shape(builder, image.shape, window.stride, 1);
  tensor_t spread = builder_new(builder, DTYPE_F32, &shape, PACKING_ALIGNED);
  if (builder->status) return;
  tensor_t lattice = tensor_slice(spread, 1, 0, image.shape.dims[1], window.stride[0]);
  lattice = tensor_slice(lattice, 2, 0, image.shape.dims[2], window.stride[1]);
  builder_copy(builder, spread, builder_scalar(builder, 0));
  builder_copy(builder, lattice, image);
  *out = convolve(builder, node, spread, spread_window(node, filter->image_rank, window), in[1]);
}
