/* MaxPool and AveragePool. What the image kernel cannot do is pooled an axis at a time, by maps. */
#include "engine/operators/operators.h"

static pipeline_status_t read_pool(const node_t *node, slides_t *slides, pipeline_error_t *error) {
  return slides_read(node, node_ints(node, "kernel_shape"), slides, error);
}

pipeline_status_t prepare_pool(graph_t *graph, node_t *node, pipeline_error_t *error) {
  const size_t axes = node_ints(node, "kernel_shape").count;
  if (axes > SLIDE_AXES) {
    return graph_refuse(graph, error, "%s in %zu dimensions", node->type, axes);
  }
  slides_t slides;
  pipeline_status_t status = read_pool(node, &slides, error);
  if (status || axes < SLIDE_AXES || !node_int(node, "ceil_mode", 0) ||
      !node_int(node, "count_include_pad", 0)) {
    return status;
  }
  /* Releases of ONNX disagree on what the last window is divided by. */
  const bool dilated =
      slides.at[0].dilation > 1 || slides.at[1].dilation > 1 || slides.at[2].dilation > 1;
  return dilated ? graph_refuse(graph, error,
                                "AveragePool in 3 dimensions with dilations, ceil_mode and "
                                "count_include_pad together")
                 : status;
}

static tensor_t pool_image(builder_t *builder, pool_params_t pool, tensor_t in,
                           const shape_t *shape) {
  const tensor_t image = builder_pack(builder, tensor_as_image(in), PACKING_ALIGNED);
  const tensor_t out = builder_new_channels_last(builder, DTYPE_F32, shape);
  const tensor_t pooled = builder_pack(builder, tensor_as_image(out), PACKING_ALIGNED);
  builder_emit(builder, (kernel_t){KERNEL_POOL, .pool = pool}, pooled, &image, 1);
  return out;
}

/* The maximum of a large window takes far fewer steps along each axis in turn. */
static tensor_t pool_image_by_axes(builder_t *builder, pool_params_t pool, tensor_t in,
                                   const shape_t *shape) {
  enum { LARGE_WINDOW = 49 };
  const window_t *window = &pool.window;
  if (pool.pooling != POOLING_MAX || shape->rank != 4 ||
      min_int(window->size[0], window->size[1]) < 3 ||
      (int64_t)window->size[0] * window->size[1] < LARGE_WINDOW) {
    return pool_image(builder, pool, in, shape);
  }
  for (int axis = 1; axis >= 0; axis--) {
    pool_params_t line = {pointwise_window, POOLING_MAX};
    line.window.size[axis] = window->size[axis];
    line.window.stride[axis] = window->stride[axis];
    line.window.dilation[axis] = window->dilation[axis];
    line.window.pad_before[axis] = window->pad_before[axis];
    line.window.pad_after[axis] = window->pad_after[axis];
    shape_t next = in.shape;
    next.dims[2 + axis] = shape->dims[2 + axis];
    in = pool_image(builder, line, in, &next);
  }
  return in;
}

static tensor_t average_axis(builder_t *builder, pooling_t pooling, const slide_t *slide, int axis,
                             tensor_t in, const shape_t *shape) {
  const tensor_t sums = sum_windows(builder, slide, axis, in, shape);
  if (builder->status || !shape_elements(shape)) return sums;
  const pool_params_t pool = {slides_as_window(&(slides_t){1, {*slide}}), pooling};
  const int32_t windows = shape->dims[axis];
  float *counts = arena_zeroed(&builder->arena, windows, sizeof *counts);
  if (!builder_have_memory(builder, counts)) return sums;
  for (int32_t i = 0; i < windows; i++) {
    counts[i] = (float)pool_divisor(&pool, 1, i, in.shape.dims[axis]);
  }
  const shape_t along_axis = {shape->rank - axis, {windows, 1, 1}};
  return builder_binary(builder, MAP_DIVIDE, sums,
                        builder_constant(builder, DTYPE_F32, &along_axis, counts));
}

/* Max-pools along one axis. Unless omitted, `*positions` has the position of each element of `in`,
 * and is replaced by those of the maxima. Taps are taken backwards, so that the first of equals
 * wins. */
static tensor_t maximum_axis(builder_t *builder, const slide_t *slide, int axis, tensor_t in,
                             const shape_t *shape, tensor_t *positions) {
  const dtype_t dtype = in.buffer->dtype;
  const tensor_t best = builder_new_filled(
      builder, dtype, shape, dtype == DTYPE_F32 ? -INFINITY : (float)dtype_lowest(dtype));
  const tensor_t found =
      positions->buffer ? builder_new_filled(builder, DTYPE_I64, shape, 0) : *positions;
  for (int32_t tap = slide->size - 1; tap >= 0; tap--) {
    tensor_t pair[] = {in, best};
    slide_meet(slide, tap, axis, &pair[0], &pair[1]);
    if (found.buffer) {
      tensor_t choice[] = {*positions, found, builder_test(builder, MAP_GREATER_OR_EQUAL, pair)};
      slide_meet(slide, tap, axis, &choice[0], &choice[1]);
      builder_map_into(builder, choice[1], MAP_SELECT, choice, NULL);
    }
    builder_map_into(builder, pair[1], MAP_MAXIMUM, pair, NULL);
  }
  *positions = found;
  return best;
}

/* In column-major order only the axes after the channels are reversed. */
static tensor_t element_positions(builder_t *builder, const shape_t *shape, bool column_major) {
  int order[MAX_RANK] = {0, 1};
  for (int axis = 2; axis < shape->rank; axis++) {
    order[axis] = column_major ? shape->rank + 1 - axis : axis;
  }
  const shape_t stored = tensor_permute((tensor_t){.shape = *shape}, order).shape;
  return tensor_permute(builder_positions(builder, &stored), order);
}

void lower_pool(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  pooling_t pooling = node->op->variant;
  if (pooling == POOLING_AVERAGE && node_int(node, "count_include_pad", 0)) {
    pooling = POOLING_AVERAGE_WITH_PADDING;
  }
  slides_t slides;
  read_pool(node, &slides, NULL);
  if (!builder_expect_rank(builder, in[0], slides.count + 2, slides.count + 2)) return;
  const shape_t shape = slides_fit_pool(builder, node, &in[0].shape, &slides);
  if (builder->status) return;
  if (slides.count <= 2 && node->output_count == 1 && in[0].buffer->dtype == DTYPE_F32) {
    *out = pool_image_by_axes(builder, (pool_params_t){slides_as_window(&slides), pooling}, in[0],
                              &shape);
    return;
  }
  tensor_t positions = {0};
  if (node->output_count > 1) {
    positions = element_positions(builder, &in[0].shape, node_int(node, "storage_order", 0));
  }
  *out = in[0];
  for (int axis = shape.rank - 1; axis >= 2 && !builder->status; axis--) {
    const slide_t *slide = &slides.at[axis - 2];
    shape_t next = out->shape;
    next.dims[axis] = shape.dims[axis];
    *out = pooling == POOLING_MAX ? maximum_axis(builder, slide, axis, *out, &next, &positions)
                                  : average_axis(builder, pooling, slide, axis, *out, &next);
  }
  if (positions.buffer) out[1] = positions;
}
