/* Fuses a node into the producer of its input. The fused node takes the later of their two places
 * in the graph's order, since a residual may not have been computed before that. */
#include "engine/passes/passes.h"

/* Whether the node has a filter and applies nothing after its bias, so that scales and shifts can
 * still be folded into the weights. */
static bool is_bare_filter(const node_t *node) {
  return node->filter && node->input_count == 1 && epilogue_is_identity(&node->epilogue);
}

static bool fold_into_filter(filter_t *filter, const node_t *node, const value_t *constant) {
  if (!filter_broadcasts(filter, constant)) return false;
  if (node_is(node, "Mul") || node_is(node, "Div")) {
    filter_scale(filter, constant, 1, node_is(node, "Div"));
  } else {
    filter_shift(filter, constant, node_is(node, "Sub") ? -1 : 1);
  }
  return true;
}

static bool fold_into_epilogue(epilogue_t *epilogue, const node_t *node, const value_t *constant) {
  float scalar = 0;
  if (!value_as_scalar(constant, &scalar)) return false;
  if (!epilogue->affine) epilogue->scale = 1;
  epilogue->affine = true;
  if (node_is(node, "Div")) scalar = 1 / scalar;
  if (node_is(node, "Mul") || node_is(node, "Div")) {
    epilogue->scale *= scalar;
    epilogue->shift *= scalar;
  } else {
    epilogue->shift += node_is(node, "Sub") ? -scalar : scalar;
  }
  return true;
}

static bool is_finite_factor(const node_t *node, const value_t *constant) {
  const float *values = constant->data;
  for (int64_t i = 0; i < shape_elements(&constant->shape); i++) {
    if (!isfinite(node_is(node, "Div") ? 1 / values[i] : values[i])) return false;
  }
  return true;
}

static bool absorb_constant(node_t *producer, const node_t *node, int side) {
  const value_t *constant = node->inputs[!side];
  bool commutes = node_is(node, "Add") || node_is(node, "Mul");
  if (!commutes && (side || !(node_is(node, "Sub") || node_is(node, "Div")))) return false;
  if (!value_is_float_constant(constant) || !is_finite_factor(node, constant)) return false;
  if (!(is_bare_filter(producer) && fold_into_filter(producer->filter, node, constant)) &&
      !fold_into_epilogue(&producer->epilogue, node, constant)) {
    return false;
  }
  producer->least_rank = (int32_t)max_int(producer->least_rank, constant->shape.rank);
  return true;
}

static bool absorb_batch_norm(node_t *producer, const node_t *node) {
  if (!is_bare_filter(producer) || !producer->filter->image_rank ||
      node->inputs[1]->shape.dims[0] != producer->filter->channels) {
    return false;
  }
  filter_scale(producer->filter, node->inputs[1], 1, false);
  filter_shift(producer->filter, node->inputs[2], 1);
  return true;
}

static bool absorb_unary(node_t *producer, const node_t *node) {
  if (node_is(node, OP_AFFINE)) return absorb_batch_norm(producer, node);
  if (!node_is(node, OP_ACTIVATION) || !epilogue_is_identity(&producer->epilogue)) return false;
  producer->epilogue = node->epilogue;
  producer->least_rank = (int32_t)max_int(producer->least_rank, node->least_rank);
  return true;
}

/* A producer outside a loop would be done again in each turn. */
static node_t *absorbing_producer(const node_t *node, size_t input) {
  node_t *producer = sole_producer(node_input(node, input));
  return producer && producer->op->takes_epilogue && producer->depth == node->depth ? producer
                                                                                    : NULL;
}

/* A factor for each channel, after a dense layer whose channels have been moved from the end, as in
 * ConvNeXt. The transpose then takes the product's place. */
static bool absorb_past_transpose(node_t *node, int side) {
  const node_t *transpose = sole_producer(node->inputs[side]);
  const node_t *dense =
      node_is(transpose, "Transpose") ? sole_producer(transpose->inputs[0]) : NULL;
  const value_t *given = node->inputs[!side];
  if (!node_is(dense, OP_DENSE) || !is_bare_filter(dense) || !value_is_float_constant(given) ||
      transpose->depth != node->depth || !is_finite_factor(node, given)) {
    return false;
  }
  const ints_t order = node_ints(transpose, "perm");
  const int64_t skipped = (int64_t)order.count - given->shape.rank;
  const int32_t channels = dense->filter->channels;
  bool is_by_channel = false;
  for (int axis = 0; axis < given->shape.rank && skipped >= 0; axis++) {
    is_by_channel |=
        given->shape.dims[axis] == channels && order.at[skipped + axis] == (int64_t)order.count - 1;
  }
  if (!is_by_channel || shape_elements(&given->shape) != channels) return false;
  filter_scale(dense->filter, given, 1, false);
  take_place(node, transpose);
  return true;
}

static bool takes_residual(const node_t *producer) {
  return producer && is_bare_filter(producer) && producer->filter->origin != FILTER_UPSAMPLER;
}

pipeline_status_t pass_absorb(graph_t *graph, node_t *node, pipeline_error_t *error) {
  for (int side = 0; side < 2; side++) {
    node_t *producer = absorbing_producer(node, side);
    if (producer && ((!side && absorb_unary(producer, node)) ||
                     (node->input_count == 2 && absorb_constant(producer, node, side)))) {
      take_place(node, producer);
      return PIPELINE_OK;
    }
  }
  for (int side = 0; side < 2 && node_is(node, "Mul"); side++) {
    if (absorb_past_transpose(node, side)) return PIPELINE_OK;
  }
  for (int side = 0; side < 2 && node_is(node, "Add"); side++) {
    node_t *producer = absorbing_producer(node, side);
    if (!takes_residual(producer)) continue;
    value_t *inputs[] = {producer->inputs[0], node->inputs[!side]};
    take_place(node, producer);
    return node_set_inputs(graph, node, inputs, 2) ? PIPELINE_OK : error_no_memory(error);
  }
  for (int side = 0; side < 2 && node_is(node, "Add"); side++) {
    const node_t *resize = sole_producer(node->inputs[side]);
    if (!resize || resize->op->lower != lower_resize || node_input(resize, RESIZE_RESIDUAL)) {
      continue;
    }
    value_t *inputs[RESIZE_RESIDUAL + 1] = {[RESIZE_RESIDUAL] = node->inputs[!side]};
    memcpy(inputs, resize->inputs, resize->input_count * sizeof(value_t *));
    take_place(node, resize);
    return node_set_inputs(graph, node, inputs, COUNT_OF(inputs)) ? PIPELINE_OK
                                                                  : error_no_memory(error);
  }
  return PIPELINE_OK;
}
