/* The convolutions that have no filter: those with computed weights, in three dimensions, of
 * integers, deformable, or transposed with unusual pads. Each is one matrix product, with a copy
 * for every tap (position) of its window. */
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
  tensor_t part = tensor_at(columns, 2, tap);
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

static tensor_t multiply_columns(builder_t *builder, const problem_t *problem, tensor_t weights,
                                 tensor_t columns) {
  weights = by_group(builder, problem, weights, 0, 1);
  const tensor_t sums =
      multiply_matrices(builder, weights, by_group(builder, problem, columns, 1, 3));
  return builder_reshape(builder, sums, &problem->out);
}

static tensor_t finish(builder_t *builder, const node_t *node, tensor_t sums, tensor_t bias) {
  if (!bias.buffer) return map_with_epilogue(builder, MAP_COPY, &sums, &node->epilogue);
  const shape_t per_channel = {sums.shape.rank - 1, {sums.shape.dims[1], 1, 1, 1}};
  return builder_map(builder, MAP_ADD,
                     (tensor_t[]){sums, builder_reshape(builder, bias, &per_channel)},
                     &node->epilogue);
}

void lower_conv_by_taps(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  problem_t problem;
  if (!read_problem(builder, node, in, false, &problem)) return;
  const shape_t shape = columns_shape(&problem, &problem.out, in[0].shape.dims[1]);
  const tensor_t columns = builder_new_filled(builder, in[0].buffer->dtype, &shape, 0);
  for (int32_t tap = 0; tap < problem.taps && !builder->status; tap++) {
    tensor_t covered = in[0];
    const tensor_t part = tap_part(&problem, tap, columns, &covered);
    builder_copy(builder, part, covered);
  }
  *out = finish(builder, node, multiply_columns(builder, &problem, in[1], columns), in[2]);
}

/* Where each tap of each window falls along the slide's axis, before it is moved: taps, and then
 * the positions of the windows. */
static tensor_t tap_places(builder_t *builder, const problem_t *problem, int along) {
  const slide_t *slide = &problem->slides.at[along];
  float *starts = arena_zeroed(&builder->arena, problem->taps, sizeof *starts);
  if (!builder_have_memory(builder, starts)) return builder_scalar(builder, 0);
  int32_t later_taps = 1;
  for (int i = along + 1; i < problem->slides.count; i++) later_taps *= problem->slides.at[i].size;
  for (int32_t tap = 0; tap < problem->taps; tap++) {
    starts[tap] =
        (float)((int64_t)(tap / later_taps % slide->size) * slide->dilation - slide->before);
  }
  const shape_t windows = {problem->slides.count - along, {problem->out.dims[2 + along], 1, 1}};
  const shape_t taps = {1 + problem->slides.count, {problem->taps, 1, 1, 1}};
  const tensor_t terms[] = {builder_scalar(builder, (float)slide->stride),
                            builder_positions(builder, &windows),
                            builder_constant(builder, DTYPE_F32, &taps, starts)};
  return builder_map(builder, MAP_MULTIPLY_ADD, terms, NULL);
}

/* Splits the channels, axis 1, into `groups`. */
static tensor_t in_groups(builder_t *builder, tensor_t tensor, int32_t groups) {
  shape_t shape = tensor_insert_axis(tensor, 1).shape;
  shape.dims[1] = groups;
  shape.dims[2] /= groups;
  return builder_reshape(builder, tensor, &shape);
}

/* The columns of a deformable convolution, with their channels split into the offsets' groups. */
static tensor_t sample_columns(builder_t *builder, const problem_t *problem, tensor_t image,
                               tensor_t offsets, int32_t groups) {
  const int axes = problem->slides.count;
  const shape_t by_tap = columns_shape(problem, &problem->out, groups);
  shape_t by_axis = tensor_insert_axis((tensor_t){.shape = by_tap}, 3).shape;
  by_axis.dims[3] = axes;
  builder->wide = true;
  offsets = builder_reshape(builder, offsets, &by_axis);
  const tensor_t places = builder_new(builder, DTYPE_F32, &by_axis, PACKING_DENSE);
  for (int i = 0; i < axes; i++) {
    const tensor_t terms[] = {tensor_at(offsets, 3, i), tap_places(builder, problem, i)};
    builder_map_into(builder, tensor_at(places, 3, i), MAP_ADD, terms, NULL);
  }
  builder->wide = false;
  kernel_t kernel = {KERNEL_FORMULA, .formula = {FORMULA_SAMPLE_GRID, lookup_over(&image, 2, axes),
                                                 .grid = {RESIZE_LINEAR, .in_pixels = true}}};
  kernel.formula.lookup.step = places.strides[3];
  tensor_t operands[] = {tensor_insert_axis(in_groups(builder, image, groups), 3),
                         tensor_insert_axis(tensor_at(places, 3, 0), 2)};
  for (int i = 0; i < axes; i++) operands[0] = tensor_slice(operands[0], 4 + i, 0, 1, 1);
  const shape_t shape = builder_common_shape(builder, operands, 2);
  for (int i = 0; i < 2; i++) tensor_broadcast(operands[i], &shape, &operands[i]);
  const tensor_t columns = builder_new(builder, DTYPE_F32, &shape, PACKING_DENSE);
  builder_emit(builder, kernel, columns, operands, 2);
  return columns;
}

void lower_deform_conv(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  enum { OFFSETS = 2, BIAS, MASK };
  const int32_t groups = builder_dim(builder, node_int(node, "offset_group", 1));
  problem_t problem;
  if (!read_problem(builder, node, in, false, &problem)) return;
  if (!groups) {
    builder_fail(builder, PIPELINE_BAD_MODEL, "its offset_group is 0");
    return;
  }
  const tensor_t columns = sample_columns(builder, &problem, in[0], in[OFFSETS], groups);
  if (in[MASK].buffer) {
    const shape_t by_tap = columns_shape(&problem, &problem.out, groups);
    const tensor_t mask = tensor_insert_axis(builder_reshape(builder, in[MASK], &by_tap), 2);
    builder_map_into(builder, columns, MAP_MULTIPLY, (tensor_t[]){columns, mask}, NULL);
  }
  const shape_t shape = columns_shape(&problem, &problem.out, in[0].shape.dims[1]);
  const tensor_t sums =
      multiply_columns(builder, &problem, in[1], builder_reshape(builder, columns, &shape));
  *out = finish(builder, node, sums, in[BIAS]);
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
