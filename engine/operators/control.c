/* What operators do for control flow and sequences. A plan follows the markers itself, and
 * engine/model/flow_run.c does the nodes that come between plans. */
#include "engine/operators/operators.h"

void lower_assignment(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  (void)builder;
  for (size_t i = 0; i < node->output_count; i++) out[i] = in[i];
}

static const value_t *before_identities(const value_t *value) {
  enum { MOST_IDENTITIES = 8 }; /* Or many states could each lead up one long chain. */
  for (int i = 0; i < MOST_IDENTITIES && value && node_is(value->producer, "Identity"); i++) {
    value = node_input(value->producer, 0);
  }
  return value;
}

/* Stops carrying the states that a turn gives back unchanged, so that the body reads what they
 * started as. Some exporters pass every weight that way, and only a constant is folded and packed.
 */
pipeline_status_t prepare_loop(graph_t *graph, node_t *node, pipeline_error_t *error) {
  (void)error;
  if (node->marker != MARKER_LOOP) return PIPELINE_OK;
  const node_t *while_marker = node + 1;
  node_t *end = &graph->nodes[while_marker->jump - 1];
  size_t kept = 1; /* The condition. */
  for (size_t i = kept; i < node->output_count; i++) {
    value_t *state = node->outputs[i];
    if (before_identities(end->inputs[i]) == state) {
      /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a marker omits no output. */
      state->replacement = node->inputs[i];
      continue;
    }
    node->inputs[kept] = node->inputs[i];
    end->inputs[kept] = end->inputs[i];
    node->outputs[kept] = end->outputs[kept] = state;
    kept++;
  }
  node->input_count = node->output_count = end->input_count = end->output_count = kept;
  return PIPELINE_OK;
}

/* The importer has made a Loop of every Scan that it can. */
pipeline_status_t prepare_scan(graph_t *graph, node_t *node, pipeline_error_t *error) {
  (void)node;
  return graph_refuse(graph, error, "Scan with sequence_lens");
}
