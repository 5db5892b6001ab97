#include "engine/passes/passes.h"

static pipeline_status_t run_pass(graph_t *graph, pass_t *pass, pipeline_error_t *error) {
  for (size_t i = 0; i < graph->node_count; i++) {
    node_t *node = &graph->nodes[i];
    if (node->marker && pass != pass_prepare) continue;
    pipeline_status_t status = pass(graph, node, error);
    if (status != PIPELINE_OK) {
      return error_prefix(error, status, "%s node '%s'", node->type, node->name);
    }
  }
  return graph_end_pass(graph, error);
}

void node_follow_replacements(node_t *node) {
  for (size_t i = 0; i < node->input_count; i++) {
    if (node->inputs[i] && node->inputs[i]->replacement) {
      node->inputs[i] = node->inputs[i]->replacement;
    }
  }
}

pipeline_status_t graph_end_pass(graph_t *graph, pipeline_error_t *error) {
  for (size_t i = 0; i < graph->output_count; i++) {
    value_t **value = &graph->outputs[i].value;
    if ((*value)->replacement) *value = (*value)->replacement;
    pipeline_status_t status = graph_open_constant(graph, *value, error);
    if (status != PIPELINE_OK) return status;
  }
  graph_prune(graph);
  return PIPELINE_OK;
}

pipeline_status_t graph_optimize(graph_t *graph, pipeline_error_t *error) {
  static pass_t *const passes[] = {pass_recognize, pass_attention, pass_absorb, pass_gate,
                                   pass_extend};
  graph_prune(graph);
  pipeline_status_t status = graph_expand(graph, error);
  if (!status) status = run_pass(graph, pass_prepare, error);
  for (size_t i = 0; i < COUNT_OF(passes) && !status && !graph->refusal_count; i++) {
    status = run_pass(graph, passes[i], error);
  }
  if (status || graph->refusal_count) return status;
  /* Sooner, it would give values more readers, and so keep them from being fused. */
  status = graph_drop_repeats(graph, error);
  return status ? status : graph_mark_needs(graph, error);
}

node_t *produced_by(const value_t *value, const char *type) {
  return value && node_is(value->producer, type) ? value->producer : NULL;
}

node_t *sole_producer(const value_t *value) {
  return value && value->readers == 1 ? value->producer : NULL;
}

void take_place(node_t *node, const node_t *producer) {
  value_t **outputs = node->outputs;
  *node = *producer;
  node->outputs = outputs;
}

value_t *scalar_operand(const node_t *node, float *scalar) {
  if (!node || node->input_count != 2) return NULL;
  if (value_as_scalar(node->inputs[1], scalar)) return node->inputs[0];
  bool commutes = node_is(node, "Add") || node_is(node, "Mul");
  return commutes && value_as_scalar(node->inputs[0], scalar) ? node->inputs[1] : NULL;
}

ints_t reduced_axes(const node_t *node, const char *type) {
  if (!node_is(node, type) || !node_int(node, "keepdims", 1)) return (ints_t){0};
  const value_t *axes = node_input(node, 1);
  if (!axes) return node_ints(node, "axes");
  if (!axes->constant || axes->dtype != DTYPE_I64) return (ints_t){0};
  return (ints_t){shape_elements(&axes->shape), axes->data};
}
