/* Reductions, global pools, and the squeeze-and-excite gate. */
#include <float.h>

#include "engine/operators/operators.h"

/* Splitting a large image into runs gives the device enough to do at a batch of one. */
static int32_t runs_of_pixels(const tensor_t *tensor) {
  enum { RUN_PIXELS = 128, MOST_RUNS = 128 };
  return (int32_t)clamp_int(shape_span(&tensor->shape, 2, 4) / RUN_PIXELS, 1, MOST_RUNS);
}

static void sum_channels_into(builder_t *builder, tensor_t sums, tensor_t tensor,
                              epilogue_t epilogue) {
  const tensor_t image = builder_pack(builder, tensor_as_image(tensor), PACKING_ALIGNED);
  builder_emit(builder, (kernel_t){KERNEL_CHANNEL_SUMS, .epilogue = epilogue}, sums, &image, 1);
}

/* Sums each channel over runs of pixels, into fp32 [N, runs, C]. */
static tensor_t channel_sums(builder_t *builder, tensor_t tensor) {
  const shape_t shape = {3, {tensor.shape.dims[0], runs_of_pixels(&tensor), tensor.shape.dims[1]}};
  const tensor_t sums = builder_new_fp32(builder, &shape, PACKING_ALIGNED);
  sum_channels_into(builder, sums, tensor, (epilogue_t){0});
  return sums;
}

static tensor_t combine(builder_t *builder, tensor_t in, unsigned axes, kernel_t kernel) {
  const int rank = in.shape.rank;
  const dtype_t dtype = in.buffer->dtype;
  tensor_t source = in;
  shape_t kept = {0};
  for (int axis = 0; axis < rank; axis++) {
    if (axes >> axis & 1) {
      source = tensor_move_axis(source, kept.rank, rank - 1);
    } else {
      kept.dims[kept.rank++] = in.shape.dims[axis];
    }
  }
  const bool over_pixels =
      rank == 4 && axes == 0xc && dtype == DTYPE_F32 && tensor_is_channels_last(&in);
  if (over_pixels && kernel.reduction == REDUCTION_SUM && runs_of_pixels(&in) == 1) {
    const shape_t shape = {3, {kept.dims[0], 1, kept.dims[1]}};
    const tensor_t sums = builder_new(builder, dtype, &shape, PACKING_ALIGNED);
    sum_channels_into(builder, sums, in, kernel.epilogue);
    return tensor_remove_axis(sums, 1);
  }
  if (over_pixels && kernel.reduction == REDUCTION_SUM) {
    source = tensor_move_axis(channel_sums(builder, in), 1, 2);
  }
  const tensor_t out =
      builder_new(builder, dtype, &kept, over_pixels ? PACKING_ALIGNED : PACKING_DENSE);
  builder_emit(builder, kernel, out, &source, 1);
  return out;
}

static tensor_t mean_of(builder_t *builder, tensor_t in, unsigned axes) {
  const dtype_t dtype = in.buffer->dtype;
  int64_t count = 1;
  for (int axis = 0; axis < in.shape.rank; axis++) {
    if (axes >> axis & 1) count = saturating_multiply(count, in.shape.dims[axis]);
  }
  kernel_t sum = {KERNEL_REDUCE, .reduction = REDUCTION_SUM};
  if (dtype == DTYPE_F32) {
    sum.epilogue = (epilogue_t){.affine = true, .scale = 1 / (float)count};
    return combine(builder, in, axes, sum);
  }
  const tensor_t total = combine(builder, builder_cast(builder, in, DTYPE_I64), axes, sum);
  return builder_cast(
      builder,
      builder_binary(builder, MAP_DIVIDE, total, builder_number(builder, DTYPE_I64, count)), dtype);
}

tensor_t reduce_axes(builder_t *builder, tensor_t in, unsigned axes, int reduction,
                     bool keep_axes) {
  tensor_t out =
      reduction == REDUCTION_MEAN
          ? mean_of(builder, in, axes)
          : combine(builder, in, axes, (kernel_t){KERNEL_REDUCE, .reduction = reduction});
  for (int axis = 0; keep_axes && axis < in.shape.rank; axis++) {
    if (axes >> axis & 1) out = tensor_insert_axis(out, axis);
  }
  return out;
}

/* A sum of squares overflows fp16 long before its root does. */
static tensor_t norm_of(builder_t *builder, tensor_t in, unsigned axes, int norm, bool keep_axes) {
  builder->wide = true;
  const tensor_t terms = norm == REDUCTION_L1 ? builder_unary(builder, MAP_ABS, in)
                                              : builder_binary(builder, MAP_MULTIPLY, in, in);
  const tensor_t sum = reduce_axes(builder, terms, axes, REDUCTION_SUM, keep_axes);
  if (norm != REDUCTION_L2) return sum;
  return builder_cast(builder,
                      builder_unary(builder, MAP_SQRT, builder_cast(builder, sum, DTYPE_F32)),
                      in.buffer->dtype);
}

/* The largest element is taken out of the exponentials, unless it is infinite. */
static tensor_t log_of_sum(builder_t *builder, tensor_t in, unsigned axes, int kind,
                           bool keep_axes) {
  builder->wide = true;
  tensor_t largest = builder_scalar(builder, 0);
  if (kind == REDUCTION_LOG_SUM_EXP) {
    largest = reduce_axes(builder, in, axes, REDUCTION_MAX, true);
    largest =
        builder_map(builder, MAP_COPY, &largest, &(epilogue_t){ACTIVATION_CLIP, -FLT_MAX, FLT_MAX});
    in = builder_unary(builder, MAP_EXP, builder_binary(builder, MAP_SUBTRACT, in, largest));
  }
  const tensor_t sum = reduce_axes(builder, in, axes, REDUCTION_SUM, true);
  tensor_t out = builder_binary(builder, MAP_ADD, builder_unary(builder, MAP_LOG, sum), largest);
  for (int axis = in.shape.rank - 1; axis >= 0 && !keep_axes; axis--) {
    if (axes >> axis & 1) out = tensor_remove_axis(out, axis);
  }
  return out;
}

void lower_reduce(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int rank = in[0].shape.rank;
  const int variant = node->op->variant;
  unsigned axes = builder_axes(builder, builder_list(builder, node, "axes", in[1]), rank);
  if (!axes && !node_int(node, "noop_with_empty_axes", 0)) axes = (1U << rank) - 1;
  *out = (variant >= REDUCTION_LOG_SUM ? log_of_sum
          : variant >= REDUCTION_L1
              ? norm_of
              : reduce_axes)(builder, in[0], axes, variant, node_int(node, "keepdims", 1));
}

void lower_global_pool(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  if (!builder_expect_rank(builder, in[0], 3, MAX_RANK)) return;
  *out = reduce_axes(builder, in[0], (1U << in[0].shape.rank) - 4, node->op->variant, true);
}

/* A norm of 0 is replaced by 1, so that a line of zeros stays zeros. */
void lower_lp_norm(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int axis = builder_axis(builder, node_int(node, "axis", -1), in[0].shape.rank);
  if (builder->status) return;
  const tensor_t norm = norm_of(builder, in[0], 1U << axis,
                                node_int(node, "p", 2) == 1 ? REDUCTION_L1 : REDUCTION_L2, true);
  const tensor_t divisor =
      builder_map(builder, MAP_SELECT, (tensor_t[]){norm, builder_scalar(builder, 1), norm}, NULL);
  *out = builder_binary(builder, MAP_DIVIDE, in[0], divisor);
}

void lower_gate(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  /* Up to this many elements, letting the gate's kernel sum the image itself, repeatedly, is faster
   * than a separate launch for the sums. */
  enum { SMALL_IMAGE = 50000 };
  const filter_t *filter = node->filter;
  const int32_t channels = filter->channels;
  const int32_t hidden = filter->shape.inputs;
  if (!builder_expect_float(builder, in[0], 4, 4)) return;
  if (in[0].shape.dims[1] != channels) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "its weights take %d channels, but it is given %d",
                 channels, in[0].shape.dims[1]);
    return;
  }
  const tensor_t image = builder_pack(builder, tensor_as_image(in[0]), PACKING_ALIGNED);
  const bool small = shape_span(&image.shape, 1, 4) <= SMALL_IMAGE;
  const tensor_t operands[] = {
      image,
      builder_weights(builder, filter->weights_offset, builder->float_type,
                      &(shape_t){3, {2, hidden, channels}}),
      builder_weights(builder, filter->bias_offset, DTYPE_F32, &(shape_t){1, {hidden + channels}}),
      small ? (tensor_t){0} : channel_sums(builder, tensor_from_image(image, 4)),
  };
  const kernel_t kernel = {KERNEL_GATE, .epilogue = node->epilogue,
                           .gate_hidden = node->inner->epilogue};
  const tensor_t excited = builder_new(builder, DTYPE_F32, &image.shape, PACKING_ALIGNED);
  builder_emit(builder, kernel, excited, operands, COUNT_OF(operands));
  *out = tensor_from_image(excited, 4);
}
