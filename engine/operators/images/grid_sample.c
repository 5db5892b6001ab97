/* GridSample, in one to three dimensions. */
#include "engine/operators/operators.h"

/* Opset 20 renamed "bilinear" to "linear", and "bicubic" to "cubic". */
static const char *const modes[] = {"linear", "bilinear", "cubic", "bicubic", "nearest", NULL};
static const resize_mode_t mode_values[] = {RESIZE_LINEAR, RESIZE_LINEAR, RESIZE_CUBIC,
                                            RESIZE_CUBIC, RESIZE_ROUND_UP};
/* In the order of border_t. */
static const char *const borders[] = {"zeros", "border", "reflection", NULL};

pipeline_status_t prepare_grid_sample(graph_t *graph, node_t *node, pipeline_error_t *error) {
  pipeline_status_t status = check_choice(graph, node, "mode", modes, error);
  return status ? status : check_choice(graph, node, "padding_mode", borders, error);
}

/* The grid is N, the output's axes, and a coordinate for each of the input's, last axis first. */
void lower_grid_sample(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int rank = in[0].shape.rank;
  const int axes = rank - 2;
  if (!builder_expect_rank(builder, in[0], 3, 2 + GRID_AXES) ||
      !builder_expect_float(builder, in[1], rank, rank)) {
    return;
  }
  if (in[1].shape.dims[0] != in[0].shape.dims[0] || in[1].shape.dims[rank - 1] != axes ||
      !shape_span(&in[0].shape, 2, rank)) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "a grid of %s does not fit %s",
                 shape_text(&in[1].shape).text, shape_text(&in[0].shape).text);
    return;
  }
  kernel_t kernel = {KERNEL_FORMULA,
                     .formula = {FORMULA_SAMPLE_GRID, lookup_over(&in[0], 2, axes)}};
  kernel.formula.grid = (grid_sampling_t){mode_values[node_choice(node, "mode", modes)],
                                          node_choice(node, "padding_mode", borders),
                                          node_int(node, "align_corners", 0)};
  const tensor_t coordinates = tensor_slice(in[1], rank - 1, axes - 1, axes, -1);
  kernel.formula.lookup.step = coordinates.strides[rank - 1];
  tensor_t operands[] = {in[0], tensor_insert_axis(tensor_remove_axis(coordinates, rank - 1), 1)};
  for (int axis = 2; axis < rank; axis++) operands[0] = tensor_slice(operands[0], axis, 0, 1, 1);
  const shape_t shape = builder_common_shape(builder, operands, 2);
  for (int i = 0; i < 2; i++) tensor_broadcast(operands[i], &shape, &operands[i]);
  *out = builder_new(builder, in[0].buffer->dtype, &shape, PACKING_DENSE);
  builder_emit(builder, kernel, *out, operands, 2);
}
