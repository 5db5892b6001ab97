/* Activations, softmaxes and layer norms that an exporter has spelled out. */
#include "engine/passes/match.h"

static value_t *through(match_t *match, const value_t *value, const char *type, float expected) {
  float scalar = 0;
  value_t *operand = through_scalar(match, value, type, &scalar);
  return fabsf(scalar - expected) <= 1e-6f * expected ? operand : NULL;
}

/* Undoes a multiplication by `factor`, however it is written. */
static value_t *through_factor(match_t *match, const value_t *value, float factor) {
  value_t *operand = through(match, value, "Mul", factor);
  return operand ? operand : through(match, value, "Div", 1 / factor);
}

static const node_t *activation_behind(const value_t *value, activation_t activation) {
  const node_t *node = produced_by(value, OP_ACTIVATION);
  return node && node->epilogue.activation == activation ? node : NULL;
}

static bool become_activation(match_t *match, value_t *input, epilogue_t epilogue) {
  op_assign(&match->node, OP_ACTIVATION);
  match->node.epilogue = epilogue;
  match->node.input_count = 1;
  match->inputs[0] = input;
  return true;
}

/* A matcher of `x * gate`, where the gate is a function of x. */
typedef bool gated_t(match_t *match, value_t *x, const value_t *gate);

static bool match_product(match_t *match, const value_t *product, gated_t *gated) {
  const node_t *node = produced_by(product, "Mul");
  return node && (gated(match, node->inputs[0], node->inputs[1]) ||
                  gated(match, node->inputs[1], node->inputs[0]));
}

/* Matches clip(x + 3, 0, 6), which is six times hard swish's gate. */
static bool is_relu6_gate(match_t *match, value_t *x, const value_t *gate) {
  const node_t *clip = activation_behind(gate, ACTIVATION_CLIP);
  return clip && clip->epilogue.alpha == 0 && clip->epilogue.beta == 6 &&
         through(match, clip->inputs[0], "Add", 3) == x &&
         become_activation(match, x, (epilogue_t){ACTIVATION_HARD_SWISH, 1.0f / 6, 0.5f});
}

/* Matches 1 + erf(x / sqrt(2)), which is twice GELU's gate. */
static bool is_erf_gate(match_t *match, value_t *x, const value_t *gate) {
  const node_t *erf = produced_by(through(match, gate, "Add", 1), "Erf");
  return erf && through_factor(match, erf->inputs[0], (float)M_SQRT1_2) == x &&
         become_activation(match, x, (epilogue_t){ACTIVATION_GELU});
}

/* x * x * x, however it is written. */
static bool is_cube(match_t *match, const value_t *cube, const value_t *x) {
  const node_t *outer = produced_by(cube, "Mul");
  if (!outer) return through(match, cube, "Pow", 3) == x;
  const int side = outer->inputs[0] == x;
  const node_t *inner = produced_by(outer->inputs[side], "Mul");
  return outer->inputs[!side] == x && inner && inner->inputs[0] == x && inner->inputs[1] == x;
}

/* Matches 1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)), which is twice approximate GELU's gate. */
static bool is_tanh_gate(match_t *match, value_t *x, const value_t *gate) {
  const node_t *tangent = produced_by(through(match, gate, "Add", 1), "Tanh");
  const node_t *sum =
      tangent ? produced_by(through_factor(match, tangent->inputs[0], 0.79788456f), "Add") : NULL;
  if (!sum) return false;
  const int side = sum->inputs[0] == x;
  return sum->inputs[!side] == x &&
         is_cube(match, through_factor(match, sum->inputs[side], 0.044715f), x) &&
         become_activation(match, x, (epilogue_t){ACTIVATION_GELU_TANH});
}

static bool is_gelu_gate(match_t *match, value_t *x, const value_t *gate) {
  return is_erf_gate(match, x, gate) || is_tanh_gate(match, x, gate);
}

static bool is_mish_gate(match_t *match, value_t *x, const value_t *gate) {
  const node_t *tangent = produced_by(gate, "Tanh");
  const node_t *softplus = tangent ? produced_by(tangent->inputs[0], "Softplus") : NULL;
  return softplus && softplus->inputs[0] == x &&
         become_activation(match, x, (epilogue_t){ACTIVATION_MISH});
}

static bool is_exact_gate(match_t *match, value_t *x, const value_t *gate) {
  const node_t *sigmoid = activation_behind(gate, ACTIVATION_SIGMOID);
  float slope = 1;
  if (sigmoid &&
      (sigmoid->inputs[0] == x || through_scalar(match, sigmoid->inputs[0], "Mul", &slope) == x)) {
    return become_activation(match, x, (epilogue_t){ACTIVATION_SWISH, slope});
  }
  const node_t *hard = activation_behind(gate, ACTIVATION_HARD_SIGMOID);
  if (hard && hard->inputs[0] == x) {
    return become_activation(
        match, x, (epilogue_t){ACTIVATION_HARD_SWISH, hard->epilogue.alpha, hard->epilogue.beta});
  }
  value_t *doubled = through_factor(match, x, 0.5f);
  return is_relu6_gate(match, x, through_factor(match, gate, 1.0f / 6)) ||
         is_gelu_gate(match, x, through_factor(match, gate, 0.5f)) ||
         (doubled && is_gelu_gate(match, doubled, gate)) || is_mish_gate(match, x, gate);
}

static bool match_activation(match_t *match, const value_t *result) {
  return match_product(match, result, is_exact_gate) ||
         match_product(match, through_factor(match, result, 1.0f / 6), is_relu6_gate) ||
         match_product(match, through_factor(match, result, 0.5f), is_gelu_gate);
}

/* (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon), over one axis. */
static bool match_layer_norm(match_t *match, const value_t *result, int64_t *axis) {
  const node_t *divide = produced_by(result, "Div");
  const node_t *centre = divide ? produced_by(divide->inputs[0], "Sub") : NULL;
  const node_t *root = centre ? produced_by(divide->inputs[1], "Sqrt") : NULL;
  if (!root) return false;
  const node_t *mean = centre->inputs[1]->producer;
  const node_t *variance =
      produced_by(through_scalar(match, root->inputs[0], "Add", &match->node.scalar), "ReduceMean");
  ints_t axes = reduced_axes(mean, "ReduceMean");
  ints_t variance_axes = reduced_axes(variance, "ReduceMean");
  if (axes.count != 1 || variance_axes.count != 1 || axes.at[0] != variance_axes.at[0] ||
      mean->inputs[0] != centre->inputs[0] ||
      through(match, variance->inputs[0], "Pow", 2) != divide->inputs[0]) {
    return false;
  }
  op_assign(&match->node, OP_LAYER_NORM);
  match->node.input_count = 1;
  match->inputs[0] = centre->inputs[0];
  *axis = axes.at[0];
  return true;
}

/* exp(y) / sum(exp(y)) or y - log(sum(exp(y))), where y is x - max(x), over one axis. */
static bool match_softmax(match_t *match, const node_t *node, int64_t *axis) {
  const bool plain = node_is(node, "Div");
  const node_t *logarithm = node_is(node, "Sub") ? produced_by(node->inputs[1], "Log") : NULL;
  if (!plain && !logarithm) return false;
  const node_t *sum = (plain ? node->inputs[1] : logarithm->inputs[0])->producer;
  const ints_t axes = reduced_axes(sum, "ReduceSum");
  const node_t *powers = axes.count == 1 ? produced_by(sum->inputs[0], "Exp") : NULL;
  const node_t *lowered = powers ? produced_by(powers->inputs[0], "Sub") : NULL;
  if (!lowered || node->inputs[0] != (plain ? powers : lowered)->outputs[0]) return false;
  const node_t *peak = lowered->inputs[1]->producer;
  const ints_t peak_axes = reduced_axes(peak, "ReduceMax");
  if (peak_axes.count != 1 || peak_axes.at[0] != axes.at[0] ||
      peak->inputs[0] != lowered->inputs[0]) {
    return false;
  }
  op_assign(&match->node, plain ? "Softmax" : "LogSoftmax");
  match->node.input_count = 1;
  match->inputs[0] = lowered->inputs[0];
  *axis = axes.at[0];
  return true;
}

/* A constant gain after a layer norm, and then a constant offset. */
static bool match_layer_norm_factor(match_t *match, const node_t *node) {
  size_t slot = node_is(node, "Mul") ? 1 : 2;
  if (!node_is(node, "Mul") && !node_is(node, "Add")) return false;
  for (int side = 0; side < 2; side++) {
    const node_t *norm = produced_by(node->inputs[side], OP_LAYER_NORM);
    value_t *factor = node->inputs[!side];
    if (!norm || norm->input_count > slot || !value_is_float_constant(factor)) continue;
    *match = (match_t){*norm, {norm->inputs[0], node_input(norm, 1)}};
    match->inputs[slot] = factor;
    match->node.input_count = slot + 1;
    return true;
  }
  return false;
}

pipeline_status_t pass_recognize(graph_t *graph, node_t *node, pipeline_error_t *error) {
  const value_t *result = node->outputs[0];
  match_t match = {0};
  if (match_activation(&match, result)) return match_replace(graph, node, &match, error);
  if (match_layer_norm_factor(&match, node)) return match_replace(graph, node, &match, error);
  match = (match_t){0};
  attribute_t axis = {.name = "axis"};
  if ((!softmax_flattens(graph) && match_softmax(&match, node, &axis.integer)) ||
      match_layer_norm(&match, result, &axis.integer)) {
    match.node.attributes = arena_copy(&graph->arena, &axis, sizeof axis);
    match.node.attribute_count = 1;
    return match.node.attributes ? match_replace(graph, node, &match, error)
                                 : error_no_memory(error);
  }
  return PIPELINE_OK;
}
