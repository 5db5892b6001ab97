/* Conv and ConvTranspose with constant weights, in one and two dimensions. */
#include "engine/operators/operators.h"

static bool can_have_filter(const node_t *node) {
  const value_t *weights = node->inputs[1];
  const value_t *bias = node_input(node, 2);
  return value_can_be_filter(weights) && (!bias || value_is_float_constant(bias)) &&
         (weights->shape.rank == 3 || weights->shape.rank == 4);
}

static slides_t slides_of(const node_t *node) {
  const int32_t *size = node->filter->shape.size;
  const int64_t sizes[] = {size[0], size[1]};
  const size_t count = node->filter->image_rank - 2;
  slides_t slides;
  slides_read(node, (ints_t){count, sizes + 2 - count}, &slides, NULL);
  return slides;
}

/* Reads what Conv and ConvTranspose share. The weights' first axis is split among the groups. */
static pipeline_status_t read_filter(const node_t *node, bool transposed, filter_t *filter,
                                     slides_t *slides, pipeline_error_t *error) {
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
  return slides_of_weights(node, weights, slides, error);
}

static pipeline_status_t attach(graph_t *graph, node_t *node, const filter_t *filter,
                                pipeline_error_t *error) {
  const value_t *bias = node_input(node, 2);
  pipeline_status_t status = filter_attach(graph, node, filter, error);
  if (status == PIPELINE_OK && bias) filter_shift(node->filter, bias, 1);
  return status;
}

/* Large windows that tile an image of few channels, as a vision transformer starts with. */
static bool cuts_patches(const node_t *node, const filter_shape_t *shape, const slides_t *slides) {
  enum { LARGE_WINDOW = 64 };
  for (int i = 0; i < slides->count; i++) {
    const slide_t *slide = &slides->at[i];
    if (slide->size != slide->stride || slide->dilation > 1 || slide->before || slide->after) {
      return false;
    }
  }
  return slides->count == 2 && shape->groups == 1 && shape->inputs < CHANNEL_GROUP &&
         shape->size[0] * shape->size[1] >= LARGE_WINDOW && !pads_to_same(node);
}

pipeline_status_t prepare_conv(graph_t *graph, node_t *node, pipeline_error_t *error) {
  if (!can_have_filter(node)) return PIPELINE_OK;
  filter_t filter;
  slides_t slides;
  pipeline_status_t status = read_filter(node, false, &filter, &slides, error);
  if (status != PIPELINE_OK) return status;
  if (cuts_patches(node, &filter.shape, &slides)) {
    filter.origin = FILTER_PATCHES;
    filter.shape = (filter_shape_t){
        1, filter.channels, filter.shape.inputs * slides.at[0].size * slides.at[1].size, {1, 1}};
  }
  return attach(graph, node, &filter, error);
}

/* Applies the node's filter, residual and epilogue. */
static tensor_t convolve(builder_t *builder, const node_t *node, tensor_t in, slides_t slides,
                         tensor_t residual) {
  const filter_t *filter = node->filter;
  shape_t shape = slides_fit(builder, node, &in.shape, &slides);
  shape.dims[1] = filter->channels;
  const window_t window = slides_as_window(&slides);
  const shape_t image_shape = shape_as_image(&shape);
  const ending_t ending = ending_for(node, residual, &shape);
  const tensor_t image = filter_apply(
      builder, filter, tensor_as_image(in), &window, &image_shape,
      ending.fused.buffer ? tensor_as_image(ending.fused) : ending.fused, &ending.epilogue);
  return ending_finish(builder, node, &ending, tensor_from_image(image, filter->image_rank));
}

/* Moves each window's elements into the channels, and leaves `slides` pointwise. */
static tensor_t patches_as_channels(builder_t *builder, const node_t *node, tensor_t in,
                                    slides_t *slides) {
  for (int i = 0; i < 2; i++) slides->at[i].size = slides->at[i].stride;
  const shape_t grid = slides_fit(builder, node, &in.shape, slides);
  if (builder->status) return in;
  for (int i = 0; i < 2; i++) {
    const int32_t size = slides->at[i].size;
    in = tensor_insert_axis(in, 4 + i);
    in.shape.dims[4 + i] = size;
    in.strides[4 + i] = in.strides[2 + i];
    in = tensor_slice(in, 2 + i, 0, grid.dims[2 + i], size);
    slides->at[i].size = slides->at[i].stride = 1;
  }
  const shape_t image = {4,
                         {grid.dims[0], grid.dims[2], grid.dims[3],
                          builder_dim(builder, grid.dims[1] * shape_span(&in.shape, 4, 6))}};
  return tensor_from_image(builder_reshape(builder, tensor_move_axis(in, 1, 3), &image), 4);
}

void lower_conv(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  if (!node->filter) {
    lower_conv_by_taps(builder, node, in, out);
  } else if (builder_expect_rank(builder, in[0], node->filter->image_rank,
                                 node->filter->image_rank)) {
    slides_t slides = slides_of(node);
    const tensor_t x = node->filter->origin == FILTER_PATCHES
                           ? patches_as_channels(builder, node, in[0], &slides)
                           : in[0];
    *out = convolve(builder, node, x, slides, in[1]);
  }
}

/* The plain convolution that gives a transposed one's result, over an input spread out with zeros.
 * Its pads may be negative. */
static slides_t spread_slides(const node_t *node, slides_t slides) {
  for (int i = 0; i < slides.count; i++) {
    slide_t *slide = &slides.at[i];
    const int32_t reach = (int32_t)slide_reach(slide) - 1;
    slide->before = reach - slide->before;
    slide->after = reach - slide->after + transposed_extra(node, i);
    slide->stride = 1;
  }
  return slides;
}

pipeline_status_t prepare_conv_transpose(graph_t *graph, node_t *node, pipeline_error_t *error) {
  if (!can_have_filter(node) || !transposed_pads_are_given(node)) return PIPELINE_OK;
  filter_t filter;
  slides_t slides;
  pipeline_status_t status = read_filter(node, true, &filter, &slides, error);
  if (status != PIPELINE_OK) return status;
  const slides_t spread = spread_slides(node, slides);
  bool tiles = filter.shape.groups == 1;
  for (int i = 0; i < slides.count; i++) {
    const slide_t *slide = &slides.at[i];
    if (spread.at[i].before < 0 || spread.at[i].after < 0) return PIPELINE_OK;
    tiles = tiles && slide->size == slide->stride && slide->dilation == 1 &&
            spread.at[i].before == slide->size - 1 && spread.at[i].after == slide->size - 1;
  }
  if (tiles) {
    filter.origin = FILTER_UPSAMPLER;
    filter.shape = (filter_shape_t){1,
                                    filter.channels * filter.shape.size[0] * filter.shape.size[1],
                                    filter.shape.inputs,
                                    {1, 1}};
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

/* The image as [N, H, rows, W, columns, C], where each cell of rows by columns is adjacent in
 * memory. If another upsampler made it, those are that one's taps, and its copy is not needed. */
static tensor_t image_in_cells(tensor_t image) {
  const tensor_t *origin = image.buffer->origin;
  tensor_t cells;
  if (origin && origin->shape.rank == 6 && origin->shape.dims[0] == image.shape.dims[0] &&
      shape_span(&origin->shape, 1, 3) == image.shape.dims[1] &&
      shape_span(&origin->shape, 3, 5) == image.shape.dims[2] &&
      origin->shape.dims[5] == image.shape.dims[3] &&
      tensor_reshape(image, &origin->shape, &cells)) {
    return tensor_at_origin(cells);
  }
  return tensor_insert_axis(tensor_insert_axis(image, 2), 4);
}

/* Lets image_in_cells find `taps` behind their copy, if that is dense and they have such cells. */
static void note_cells(builder_t *builder, tensor_t copy, tensor_t taps, const shape_t *cells) {
  tensor_t *origin = arena_take(&builder->arena, sizeof *origin);
  if (!builder_have_memory(builder, origin) || builder->status) return;
  if (copy.buffer->elements == shape_elements(cells) && tensor_reshape(taps, cells, origin)) {
    copy.buffer->origin = origin;
  }
}

/* When the windows tile the output, a ConvTranspose is a 1x1 convolution with a set of channels for
 * each tap. Each set is then copied to its own pixels. */
static tensor_t upsample(builder_t *builder, const node_t *node, tensor_t image,
                         const int32_t stride[2]) {
  const filter_t *filter = node->filter;
  const tensor_t cells = tensor_move_axis(image_in_cells(image), 2, 3);
  const int32_t *dims = cells.shape.dims;
  shape_t pixels = {4, {dims[0], dims[1], (int32_t)shape_span(&cells.shape, 2, 5), dims[5]}};
  tensor_t taps = builder_reshape(builder, cells, &pixels);
  pixels.dims[3] = filter->shape.outputs;
  taps = filter_apply(builder, filter, taps, &pointwise_window, &pixels, (tensor_t){0},
                      &node->epilogue);
  const shape_t by_tap = {
      8, {dims[0], dims[1], dims[2], dims[3], dims[4], stride[0], stride[1], filter->channels}};
  taps = tensor_move_axis(tensor_move_axis(builder_reshape(builder, taps, &by_tap), 3, 2), 5, 3);
  shape_t shape = upsampled_shape(builder, image.shape, stride, 0);
  shape.dims[3] = filter->channels;
  packing_t packing = filter->channels < CHANNEL_GROUP ? PACKING_DENSE : PACKING_ALIGNED;
  tensor_t out = builder_new(builder, DTYPE_F32, &shape, packing);
  builder_copy(builder, builder_reshape(builder, out, &taps.shape), taps);
  const int32_t *in = image.shape.dims;
  note_cells(builder, out, taps,
             &(shape_t){6, {in[0], in[1], stride[0], in[2], stride[1], filter->channels}});
  return tensor_from_image(out, filter->image_rank);
}

void lower_conv_transpose(builder_t *builder, const node_t *node, const tensor_t *in,
                          tensor_t *out) {
  const filter_t *filter = node->filter;
  if (!filter) {
    lower_conv_transpose_by_taps(builder, node, in, out);
    return;
  }
  if (!builder_expect_rank(builder, in[0], filter->image_rank, filter->image_rank)) return;
  const tensor_t image = tensor_as_image(in[0]);
  const slides_t slides = slides_of(node);
  const window_t window = slides_as_window(&slides);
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
  *out = convolve(builder, node, tensor_from_image(spread, filter->image_rank),
                  spread_slides(node, slides), in[1]);
}
