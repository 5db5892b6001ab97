#include "engine/plan/row_independence.h"

#include "engine/operators/operators.h"

enum { GROWTH = 3, NO_AXIS = -1, TANGLED = -2 };

/* The same model, lowered for fewer rows and for more. */
typedef struct comparison {
  const program_t *program;
  launcher_t *launcher;
  plan_key_t more_key;
  const tensor_t *fewer;
  const tensor_t *more;
  bool independent;
} comparison_t;

/* The value's row axis, NO_AXIS if its shape does not change, or else TANGLED. */
static int row_axis(const comparison_t *both, const value_t *value) {
  if (!value || value->constant) return NO_AXIS;
  const shape_t *fewer = &both->fewer[value->index].shape;
  const shape_t *more = &both->more[value->index].shape;
  int found = fewer->rank == more->rank ? NO_AXIS : TANGLED;
  for (int axis = 0; axis < fewer->rank && found != TANGLED; axis++) {
    if (fewer->dims[axis] == more->dims[axis]) continue;
    found = found == NO_AXIS && (int64_t)fewer->dims[axis] * GROWTH == more->dims[axis] ? axis
                                                                                        : TANGLED;
  }
  return found;
}

/* Whether a value has the same shape for both, but elements that tell the number of rows. */
static bool counts_rows(const comparison_t *both, const value_t *value) {
  if (!value || value->constant || row_axis(both, value) != NO_AXIS) return false;
  const tensor_t *fewer = &both->fewer[value->index];
  const tensor_t *more = &both->more[value->index];
  if (!fewer->buffer->host || !more->buffer->host) return fewer->buffer->host != more->buffer->host;
  const size_t bytes = dtype_bytes(fewer->buffer->dtype);
  view_t views[] = {{.shape = fewer->shape}, {.shape = more->shape}};
  memcpy(views[0].strides, fewer->strides, sizeof fewer->strides);
  memcpy(views[1].strides, more->strides, sizeof more->strides);
  for (int32_t i = 0; i < shape_elements(&fewer->shape); i++) {
    const int64_t a = fewer->offset + view_offset(&views[0], 0, fewer->shape.rank, i);
    const int64_t b = more->offset + view_offset(&views[1], 0, more->shape.rank, i);
    if (memcmp((const char *)fewer->buffer->host + a * bytes,
               (const char *)more->buffer->host + b * bytes, bytes) != 0) {
      return true;
    }
  }
  return false;
}

/* Every node that is left in a graph has an output that something reads. */
static const value_t *first_output(const node_t *node) {
  value_t *const *output = node->outputs;
  while (!*output) output++;
  return *output;
}

/* ---- A rule for each kind of operator. The node's output has the row axis `axis`. ------------ */

static bool lowers_by(const node_t *node, op_lower_t *const *functions) {
  while (*functions && *functions != node->op->lower) functions++;
  return *functions;
}

#define LOWERS_BY(node, ...) lowers_by(node, (op_lower_t *const[]){__VA_ARGS__, NULL})

static int axis_attribute(const node_t *node, int64_t fallback, int rank) {
  const int64_t axis = node_int(node, "axis", fallback);
  return (int)(axis < 0 ? axis + rank : axis);
}

static bool pads_outward(builder_t *builder, const comparison_t *both, const node_t *node) {
  const value_t *given = node_input(node, 1);
  const ints_t pads = given ? builder_ints(builder, builder_value(builder, given, both->more))
                            : node_ints(node, "pads");
  for (size_t i = 0; i < pads.count; i++) {
    if (pads.at[i] < 0) return false;
  }
  return true;
}

/* Whether a Reshape to these sizes leaves the rows to its first axis. */
static bool fixes_later_axes(builder_t *builder, const comparison_t *both, const value_t *sizes) {
  const ints_t fewer = builder_ints(builder, builder_value(builder, sizes, both->fewer));
  const ints_t more = builder_ints(builder, builder_value(builder, sizes, both->more));
  bool fixed = fewer.count == more.count;
  for (size_t i = 1; fixed && i < more.count; i++) {
    fixed = more.at[i] > 0 && more.at[i] == fewer.at[i];
  }
  return fixed;
}

static bool masks_windows_alike(builder_t *builder, const comparison_t *both, const node_t *node) {
  return fixes_later_axes(builder, both, node->inputs[ATTENTION_SHAPE]) &&
         fixes_later_axes(builder, both, node->inputs[ATTENTION_LAST_SHAPE]) &&
         row_axis(both, node->inputs[ATTENTION_WINDOW_MASK]) == NO_AXIS;
}

/* For an operator whose first input has the same row axis as its output, and of the same length. */
static bool spares_axis(builder_t *builder, const comparison_t *both, const node_t *node,
                        const tensor_t *in, int axis) {
  const int rank = in->shape.rank;
  if (LOWERS_BY(node, lower_conv, lower_conv_transpose, lower_conv_by_taps,
                lower_conv_transpose_by_taps, lower_pool, lower_resize, lower_batch_norm,
                lower_group_norm, lower_gate, lower_grid_sample, lower_blocks, lower_local_norm,
                lower_lp_pool)) {
    return axis == 0 && (node->op->lower != lower_pool || node->output_count == 1);
  }
  if (LOWERS_BY(node, lower_softmax)) {
    const bool flattens = softmax_flattens(builder->graph);
    const int along = axis_attribute(node, flattens ? 1 : -1, rank);
    return flattens ? axis < along : axis != along;
  }
  if (LOWERS_BY(node, lower_layer_norm, lower_rms_norm)) {
    return axis < axis_attribute(node, -1, rank);
  }
  if (LOWERS_BY(node, lower_lp_norm, lower_top_k)) return axis != axis_attribute(node, -1, rank);
  if (LOWERS_BY(node, lower_split)) return axis != axis_attribute(node, 0, rank);
  if (LOWERS_BY(node, lower_trilu)) return axis < rank - 2;
  if (LOWERS_BY(node, lower_fused_attention)) {
    return axis < rank - 2 && row_axis(both, node->inputs[1]) <= axis &&
           row_axis(both, node->inputs[2]) <= axis &&
           (!node->inputs[ATTENTION_SHAPE] || (!axis && masks_windows_alike(builder, both, node)));
  }
  if (LOWERS_BY(node, lower_slice)) {
    return in->strides[axis] == both->more[first_output(node)->index].strides[axis];
  }
  if (LOWERS_BY(node, lower_pad)) return pads_outward(builder, both, node);
  if (LOWERS_BY(node, lower_cum_sum)) {
    const ints_t along = builder_ints(builder, builder_value(builder, node->inputs[1], both->more));
    return along.count == 1 && along.at[0] != axis && along.at[0] + rank != axis;
  }
  return false;
}

static bool keeps_rows_apart(builder_t *builder, const comparison_t *both, const node_t *node,
                             int axis) {
  const value_t *first = node_input(node, 0);
  const int in_axis = row_axis(both, first);
  const shape_t *out = &both->more[first_output(node)->index].shape;
  /* These would lose the row axis, or gain a second, if they worked along it. */
  if (LOWERS_BY(node, lower_map, lower_test, lower_activation, lower_affine, lower_cast, lower_clip,
                lower_where, lower_pow, lower_mod, lower_mean, lower_elu, lower_is_inf,
                lower_dropout, lower_transpose, lower_expand, lower_constant_of_shape, lower_reduce,
                lower_arg_extreme, lower_global_pool, lower_matmul, lower_gemm, lower_dense,
                lower_quantize, lower_dequantize, lower_shift)) {
    return true;
  }
  if (LOWERS_BY(node, lower_concat)) return axis != axis_attribute(node, 0, out->rank);
  if (in_axis == NO_AXIS) {
    return LOWERS_BY(node, lower_tile) ||
           (node_is(node, "Gather") && row_axis(both, node->inputs[1]) >= 0);
  }
  const shape_t *in = &both->more[first->index].shape;
  if (LOWERS_BY(node, lower_reshape, lower_flatten, lower_squeeze, lower_unsqueeze)) {
    return shape_span(in, 0, in_axis) == shape_span(out, 0, axis);
  }
  if (in->dims[in_axis] != out->dims[axis]) return false;
  if (LOWERS_BY(node, lower_recurrent)) return in_axis == !node_int(node, "layout", 0);
  if (node_is(node, "Gather") || node_is(node, "GatherElements")) {
    return in_axis != axis_attribute(node, 0, in->rank);
  }
  return in_axis == axis && (LOWERS_BY(node, lower_tile) ||
                             spares_axis(builder, both, node, &both->more[first->index], axis));
}

/* ---- The whole graph ------------------------------------------------------------------------- */

static bool node_is_safe(builder_t *builder, const comparison_t *both, const node_t *node) {
  bool reads_rows = false;
  bool reads_count = false;
  for (size_t i = 0; i < node->input_count; i++) {
    const value_t *input = node->inputs[i];
    if (!input || op_marks(node->op->unread_inputs, i)) continue;
    reads_rows |= row_axis(both, input) != NO_AXIS;
    reads_count |= !op_marks(node->op->known_inputs, i) && counts_rows(both, input);
  }
  for (size_t i = 0; i < node->output_count; i++) {
    const value_t *output = node->outputs[i];
    if (!output) continue;
    const int axis = row_axis(both, output);
    /* Sums over shapes are done on the host, where counts_rows can follow them. */
    if (axis == NO_AXIS && !reads_rows &&
        (!reads_count || both->more[output->index].buffer->host)) {
      continue;
    }
    if (axis < 0 || reads_count) return false;
  }
  const value_t *output = first_output(node);
  return row_axis(both, output) == NO_AXIS
             ? !reads_rows
             : keeps_rows_apart(builder, both, node, row_axis(both, output));
}

static void compare(void *context, builder_t *builder, const tensor_t *more) {
  comparison_t *both = context;
  const graph_t *graph = builder->graph;
  both->more = more;
  bool safe = true;
  for (size_t i = 0; i < graph->node_count && safe; i++) {
    safe = node_is_safe(builder, both, &graph->nodes[i]);
  }
  for (size_t i = 0; i < graph->output_count && safe; i++) {
    const value_t *output = graph->outputs[i].value;
    safe = row_axis(both, output) == 0 &&
           more[output->index].shape.dims[0] == both->more_key.shapes[0].dims[0];
  }
  both->independent = safe && !builder->status;
}

static void lower_for_more(void *context, builder_t *builder, const tensor_t *fewer) {
  (void)builder;
  comparison_t *both = context;
  both->fewer = fewer;
  (void)plan_inspect(both->program, both->launcher, &both->more_key, compare, both, NULL);
}

bool rows_are_independent(const program_t *program, launcher_t *launcher, const plan_key_t *key) {
  const graph_t *graph = program->graph;
  shape_t shapes[MAX_PORTS];
  for (size_t i = 0; i < graph->input_count; i++) {
    shapes[i] = key->shapes[i];
    if (!shapes[i].rank || shapes[i].dims[0] != key->shapes[0].dims[0] || !shapes[i].dims[0] ||
        shapes[i].dims[0] > INT32_MAX / GROWTH || graph->inputs[i].value->decides_shapes) {
      return false;
    }
    shapes[i].dims[0] *= GROWTH;
  }
  comparison_t both = {program, launcher, {key->wanted, shapes, .stacked = true}};
  if (graph->input_count && !graph->has_markers) {
    (void)plan_inspect(program, launcher, key, lower_for_more, &both, NULL);
  }
  return both.independent;
}
