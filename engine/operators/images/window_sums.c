/* Operators that add up a window by a map for each of its taps: LpPool, and LRN, whose window runs
 * along the channels. */
#include "engine/operators/operators.h"

tensor_t sum_windows(builder_t *builder, const slide_t *slide, int axis, tensor_t in,
                     const shape_t *shape) {
  builder->wide = true;
  const tensor_t sums = builder_new_like(builder, DTYPE_F32, shape, in);
  builder_copy(builder, sums, builder_scalar(builder, 0));
  if (!shape_elements(shape)) return sums;
  for (int32_t tap = 0; tap < slide->size && !builder->status; tap++) {
    tensor_t terms[] = {sums, in};
    slide_meet(slide, tap, axis, &terms[1], &terms[0]);
    builder_map_into(builder, terms[0], MAP_ADD, terms, NULL);
  }
  return sums;
}

static tensor_t raised(builder_t *builder, tensor_t tensor, float exponent) {
  return builder_binary(builder, MAP_POWER, tensor, builder_scalar(builder, exponent));
}

/* It is quicker than MAP_POWER, which works in double precision. */
static tensor_t positive_raised(builder_t *builder, tensor_t positive, float exponent) {
  const tensor_t logarithm = builder_unary(builder, MAP_LOG, positive);
  return builder_unary(builder, MAP_EXP, builder_affine(builder, logarithm, exponent, 0));
}

/* The variant is true for GlobalLpPool. */
void lower_lp_pool(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const float p = (float)node_int(node, "p", 2);
  const int rank = in[0].shape.rank;
  slides_t slides = {0};
  if (!node->op->variant) slides_read(node, node_ints(node, "kernel_shape"), &slides, NULL);
  if (!builder_expect_rank(builder, in[0], 2 + slides.count,
                           slides.count ? 2 + slides.count : MAX_RANK)) {
    return;
  }
  const shape_t shape = slides_fit_pool(builder, node, &in[0].shape, &slides);
  builder->wide = true;
  tensor_t sums = raised(builder, builder_unary(builder, MAP_ABS, in[0]), p);
  if (node->op->variant) sums = reduce_axes(builder, sums, (1U << rank) - 4, REDUCTION_SUM, true);
  for (int i = 0; i < slides.count; i++) {
    shape_t next = sums.shape;
    next.dims[2 + i] = shape.dims[2 + i];
    sums = sum_windows(builder, &slides.at[i], 2 + i, sums, &next);
  }
  *out = raised(builder, sums, 1 / p);
}

void lower_local_norm(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  enum { LARGEST_SIZE = 1 << 12 };
  const int64_t size = node_int(node, "size", 0);
  if (size < 1 || size > LARGEST_SIZE) {
    builder_fail(builder, PIPELINE_BAD_MODEL, "its size must be from 1 to %d", LARGEST_SIZE);
  }
  if (!builder_expect_rank(builder, in[0], 2, MAX_RANK)) return;
  const slide_t slide = {(int32_t)size, 1, 1, (int32_t)(size - 1) / 2, (int32_t)size / 2};
  const bool wide = builder->wide;
  builder->wide = true;
  const tensor_t squares = builder_binary(builder, MAP_MULTIPLY, in[0], in[0]);
  const float alpha = node_float(node, "alpha", 1e-4f), bias = node_float(node, "bias", 1);
  const float beta = node_float(node, "beta", 0.75f);
  const tensor_t base = builder_affine(
      builder, sum_windows(builder, &slide, 1, squares, &in[0].shape), alpha / (float)size, bias);
  const tensor_t divisor =
      alpha >= 0 && bias > 0 ? positive_raised(builder, base, beta) : raised(builder, base, beta);
  builder->wide = wide;
  *out = builder_binary(builder, MAP_DIVIDE, in[0], divisor);
}
