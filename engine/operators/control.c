/* What operators do for control flow and sequences. A plan follows the markers itself, and
 * engine/model/flow_run.c does the nodes that come between plans. */
#include "engine/operators/operators.h"

void lower_assignment(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  (void)builder;
  for (size_t i = 0; i < node->output_count; i++) out[i] = in[i];
}

/* The importer has made a Loop of every Scan that it can. */
pipeline_status_t prepare_scan(graph_t *graph, node_t *node, pipeline_error_t *error) {
  (void)node;
  return graph_refuse(graph, error, "Scan with sequence_lens");
}
