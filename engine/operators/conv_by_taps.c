/* The convolutions that have no filter: those with computed weights, in three dimensions, or
 * transposed with unusual pads. Each is one matrix product, with a copy for every tap (position) of
 * its window. */
#include "engine/operators/operators.h"

enum { TAP_LIMIT = 1 << 12 };

typedef struct problem {
  slides_t slides;
  int32_t groups;
  int32_t taps;
  shape_t out;
} problem_t;

static bool read_problem(builder_t *builder, const node_t *node, const tensor_t *in,
                         bool transposed, problem_t *problem) {
  const shape_t *weights = &in[1].shape;
  if (!builder_expect_same_type(builder, in, 3) ||
      !builder_expect_rank(builder, in[0], weights->rank, weights->rank)) {
    return false;
  }
  builder->status = slides_of_weights(node, weights, &problem->slides, builder->error);
  if (builder->status) return false;
  const int64_t groups = clamp_int(node_int(node, "group", 1), 0, INT32_MAX);
  const int64_t grouped = groups * weights->dims[1];
  const int64_t taps = shape_span(weights, 2, weights->rank);
  if (!groups || weights->dims[0] % groups ||
      in[0].shape.dims[1] != (transposed ? weights->dims[0] : grouped)) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "weights of %s in %lld groups do not fit %s",
                 shape_text(weights).text, (long long)groups, shape_text(&in[0].shape).text);
  }
  if (taps > TAP_LIMIT) {
    builder_fail(builder, PIPELINE_UNSUPPORTED, "its window has %lld taps, and the limit is %d",
                 (long long)taps, TAP_LIMIT);
  }
  problem->groups = (int32_t)groups;
  problem->taps = (int32_t)taps;
  problem->out = (transposed ? slides_fit_transposed : slides_fit)(builder, node, &in[0].shape,
                                                                   &problem->slides);
  problem->out.dims[1] = builder_dim(builder, transposed ? grouped : weights->dims[0]);
  return !builder->status;
}

/* N, C, taps, and then the positions of the windows. */
static shape_t columns_shape(const problem_t *problem, const shape_t *windows, int32_t channels) {
  shape_t shape = tensor_insert_axis((tensor_t){.shape = *windows}, 2).shape;
  shape.dims[1] = channels;
  shape.dims[2] = problem->taps;
  return shape;
}

/* Narrows `*covered` to what one tap touches, and returns the matching part of `columns`. */
static tensor_t tap_part(const problem_t *problem, int32_t tap, tensor_t columns,
                         tensor_t *covered) {
  tensor_t part = tensor_remove_axis(tensor_slice(columns, 2, tap, 1, 1), 2);
  for (int i = problem->slides.count - 1; i >= 0; i--) {
    const slide_t *slide = &problem->slides.at[i];
    slide_meet(slide, tap % slide->size, 2 + i, covered, &part);
    tap /= slide->size;
  }
  return part;
}

/* Reshapes `tensor` to [batch, groups, rows, columns]. Its axes from `first` up to `split` become
 * the groups and the rows. */
static tensor_t by_group(builder_t *builder, const problem_t *problem, tensor_t tensor, int first,
                         int split) {
  const shape_t *shape = &tensor.shape;
  const int64_t dims[] = {shape_span(shape, 0, first), problem->groups,
                          shape_span(shape, first, split) / problem->groups,
                          shape_span(shape, split, shape->rank)};
  const shape_t matrices = builder_shape(builder, (ints_t){COUNT_OF(dims), dims});
  return builder_reshape(builder, tensor, &matrices);
}

static tensor_t finish(builder_t *builder, const node_t *node, tensor_t sums, tensor_t bias) {
  if (!bias.buffer) return builder_map(builder, MAP_COPY, &sums, &node->epilogue);
  const shape_t per_channel = {sums.shape.rank - 1, {sums.shape.dims[1], 1, 1, 1}};
  return builder_map(builder, MAP_ADD,
                     (tensor_t[]){sums, builder_reshape(builder, bias, &per_channel)},
                     &node->epilogue);
}

void lower_conv_by_taps(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  problem_t problem;
  if (!read_problem(builder, node, in, false, &problem)) return;
  const shape_t shape = columns_shape(&problem, &problem.out, in[0].shape.dims[1]);
  const tensor_t columns = builder_new_filled(builder, DTYPE_F32, &shape, 0);
  for (int32_t tap = 0; tap < problem.taps && !builder->status; tap++) {
    tensor_t covered = in[0];
    const tensor_t part = tap_part(&problem, tap, columns, &covered);
    builder_copy(builder, part, covered);
  }
  const tensor_t weights = by_group(builder, &problem, in[1], 0, 1);
  const tensor_t sums =
      multiply_matrices(builder, weights, by_group(builder, &problem, columns, 1, 3));
  *out = finish(builder, node, builder_reshape(builder, sums, &problem.out), in[2]);
}

void lower_conv_transpose_by_taps(builder_t *builder, const node_t *node, const tensor_t *in,
                                  tensor_t *out) {
  problem_t problem;
  if (!read_problem(builder, node, in, true, &problem)) return;
  const shape_t shape = columns_shape(&problem, &in[0].shape, problem.out.dims[1]);
  const tensor_t weights = tensor_move_axis(by_group(builder, &problem, in[1], 0, 1), 2, 3);
  const tensor_t product =
      multiply_matrices(builder, weights, by_group(builder, &problem, in[0], 1, 2));
  const tensor_t columns = builder_reshape(builder, product, &shape);
  const tensor_t sums = builder_new_fp32(builder, &problem.out, PACKING_DENSE);
  builder_copy(builder, sums, builder_scalar(builder, 0));
  for (int32_t tap = 0; tap < problem.taps && !builder->status; tap++) {
    tensor_t terms[2] = {sums};
    terms[1] = tap_part(&problem, tap, columns, &terms[0]);
    builder_map_into(builder, terms[0], MAP_ADD, terms, NULL);
  }
  *out = finish(builder, node, sums, in[2]);
}
