#include "engine/operators/expansions/expansions.h"
#include "engine/passes/passes.h"

enum { FIRST_OPSET_WITH_BROADCASTING = 7 };

/* Returns the node's first output, or NULL if it is to stay as it is. */
static value_t *expansion_of(writer_t *writer, node_t *node) {
  node->op = node->marker ? NULL : op_for(node);
  if (!node->op) return NULL;
  node_trim_outputs(node);
  if (node_has_extra_ports(node) || node_check_inputs(node, NULL) != PIPELINE_OK) return NULL;
  value_t *in[OP_INPUT_SLOTS];
  for (size_t i = 0; i < OP_INPUT_SLOTS; i++) in[i] = node_input(node, i);
  writer->name = node->name;
  value_t *result = NULL;
  if (writer->graph->opset < FIRST_OPSET_WITH_BROADCASTING && !node->internal) {
    result = expand_opset_6(writer, node, in);
  }
  return result || !node->op->expand ? result : node->op->expand(writer, node, in);
}

/* An output that an expansion has written is among the writer's nodes from `first` on. */
static void refuse_unwritten_outputs(writer_t *writer, const node_t *node, size_t first) {
  for (size_t i = 1; i < node->output_count && !writer->status; i++) {
    const value_t *output = node->outputs[i];
    if (!output || !output->readers || output->first_write >= (int64_t)first) continue;
    writer->status =
        graph_refuse(writer->graph, writer->error, "%s with output %zu", node->type, i + 1);
  }
}

static pipeline_status_t expand_once(graph_t *graph, bool *changed, pipeline_error_t *error) {
  writer_t writer = {graph, error};
  *changed = false;
  for (size_t i = 0; i < graph->value_count; i++) graph->values[i]->first_write = -1;
  for (size_t i = 0; i < graph->node_count; i++) {
    node_t *node = &graph->nodes[i];
    const size_t first = writer.count;
    value_t *result = expansion_of(&writer, node);
    node->turn = NULL;
    if (result) {
      *changed = true;
      write_output(&writer, node, 0, result);
      refuse_unwritten_outputs(&writer, node, first);
    } else {
      write_copy(&writer, node);
    }
  }
  const pipeline_status_t status = writer_finish(&writer);
  if (status == PIPELINE_OK) graph_prune(graph);
  return status;
}

pipeline_status_t graph_expand(graph_t *graph, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (bool changed = true; changed && !status;) status = expand_once(graph, &changed, error);
  return status;
}
