#include "engine/passes/match.h"

value_t *through_scalar(match_t *match, const value_t *value, const char *type, float *scalar) {
  const node_t *node = produced_by(value, type);
  value_t *operand = scalar_operand(node, scalar);
  if (!operand) return NULL;
  int32_t rank = node->inputs[node->inputs[0] == operand]->shape.rank;
  match->node.least_rank = (int32_t)max_int(match->node.least_rank, rank);
  return operand;
}

pipeline_status_t match_replace(graph_t *graph, node_t *node, match_t *match,
                                pipeline_error_t *error) {
  node_t *fused = &match->node;
  fused->name = node->name;
  fused->outputs = node->outputs;
  fused->output_count = 1;
  if (!node_set_inputs(graph, fused, match->inputs, fused->input_count)) {
    return error_no_memory(error);
  }
  *node = *fused;
  return PIPELINE_OK;
}
