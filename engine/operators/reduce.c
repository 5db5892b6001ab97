/* Reductions, global pools, and the squeeze-and-excite gate. */
#include "engine/operators/operators.h"

/* fp32 [N, runs, C]. Splitting a large image gives the device enough to do at a batch of one. */
static tensor_t channel_sums(builder_t *builder, tensor_t tensor) {
  enum { RUN_PIXELS = 256, MOST_RUNS = 128 };
  tensor_t image = builder_pack(builder, tensor_as_image(tensor), PACKING_ALIGNED);
  int64_t runs = clamp_int(shape_span(&image.shape, 1, 3) / RUN_PIXELS, 1, MOST_RUNS);
  const shape_t shape = {3, {image.shape.dims[0], (int32_t)runs, image.shape.dims[3]}};
  tensor_t sums = builder_new_fp32(builder, &shape);
  builder_emit(builder, (kernel_t){KERNEL_CHANNEL_SUMS}, sums, &image, 1);
  return sums;
}

static tensor_t reduce(builder_t *builder, tensor_t in, unsigned axes, int variant,
                       bool keep_axes) {
  const int rank = in.shape.rank;
  tensor_t source = in;
  shape_t kept = {0};
  shape_t with_ones = in.shape;
  for (int axis = 0; axis < rank; axis++) {
    if (axes >> axis & 1) {
      with_ones.dims[axis] = 1;
      source = tensor_move_axis(source, kept.rank, rank - 1);
    } else {
      kept.dims[kept.rank++] = in.shape.dims[axis];
    }
  }
  kernel_t kernel = {KERNEL_REDUCE,
                     .reduction = variant == REDUCTION_MEAN ? REDUCTION_SUM : variant};
  if (variant == REDUCTION_MEAN) {
    float count = (float)shape_span(&source.shape, kept.rank, rank);
    kernel.epilogue = (epilogue_t){.affine = true, .scale = 1 / count};
  }
  bool over_pixels = rank == 4 && axes == 0xc && tensor_is_channels_last(&in);
  if (over_pixels && kernel.reduction == REDUCTION_SUM) {
    source = tensor_move_axis(channel_sums(builder, in), 1, 2);
  }
  tensor_t out =
      builder_new(builder, DTYPE_F32, &kept, over_pixels ? PACKING_ALIGNED : PACKING_DENSE);
  builder_emit(builder, kernel, out, &source, 1);
  return keep_axes ? builder_reshape(builder, out, &with_ones) : out;
}

void lower_reduce(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int rank = in[0].shape.rank;
  unsigned axes = builder_axes(builder, builder_list(builder, node, "axes", in[1]), rank);
  if (!axes && !node_int(node, "noop_with_empty_axes", 0)) axes = (1U << rank) - 1;
  if (!builder_expect_float(builder, in[0], 0, MAX_RANK)) return;
  *out = reduce(builder, in[0], axes, node->op->variant, node_int(node, "keepdims", 1));
}

void lower_global_pool(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  if (!builder_expect_float(builder, in[0], 3, MAX_RANK)) return;
  *out = reduce(builder, in[0], (1U << in[0].shape.rank) - 4, node->op->variant, true);
}

void lower_gate(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const filter_t *filter = node->filter;
  const int32_t channels = filter->channels;
  const int32_t hidden = filter->shape.inputs;
  if (!builder_expect_float(builder, in[0], 4, 4)) return;
  if (in[0].shape.dims[1] != channels) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "its weights take %d channels, but it is given %d",
                 channels, in[0].shape.dims[1]);
    return;
  }
  tensor_t operands[] = {
      channel_sums(builder, in[0]),
      builder_weights(builder, filter->weights_offset, builder->float_type,
                      &(shape_t){3, {2, hidden, channels}}),
      builder_weights(builder, filter->bias_offset, DTYPE_F32, &(shape_t){1, {hidden + channels}}),
  };
  kernel_t kernel = {KERNEL_GATE, .epilogue = node->epilogue,
                     .gate = {(int32_t)shape_span(&in[0].shape, 2, 4), node->inner->epilogue}};
  const shape_t shape = {2, {in[0].shape.dims[0], channels}};
  tensor_t gate = builder_new(builder, DTYPE_F32, &shape, PACKING_ALIGNED);
  builder_emit(builder, kernel, gate, operands, COUNT_OF(operands));
  *out = tensor_insert_axis(tensor_insert_axis(gate, 2), 3);
}
