/* A network whose layers each see all those before writes a longer Concat for each layer. One that
 * starts with an earlier one's parts is made to start with its result, so that a plan can nest them
 * all in one place and copy nothing. */
#include "engine/passes/passes.h"

enum { SEARCHED_NODES = 32 };

/* How many of the first parts of `node` make up `value`, or 0 if they do not. */
static size_t parts_in(const node_t *node, const value_t *value) {
  size_t count = 1;
  for (const value_t *start = value; start != node->inputs[0]; start = start->producer->inputs[0]) {
    const node_t *earlier = produced_by(start, "Concat");
    if (!earlier || node_int(earlier, "axis", 0) != node_int(node, "axis", 0)) return 0;
    count += earlier->input_count - 1;
    if (count >= node->input_count || earlier->input_count < 2) return 0;
  }
  size_t left = count;
  for (; value != node->inputs[0]; value = value->producer->inputs[0]) {
    for (size_t i = value->producer->input_count - 1; i > 0; i--) {
      if (value->producer->inputs[i] != node->inputs[--left]) return 0;
    }
  }
  return count;
}

pipeline_status_t pass_extend(graph_t *graph, node_t *node, pipeline_error_t *error) {
  if (!node_is(node, "Concat")) return PIPELINE_OK;
  const node_t *first = node - min_int(node - graph->nodes, SEARCHED_NODES);
  for (const node_t *earlier = node; earlier > first && !(--earlier)->marker;) {
    const size_t count = node_is(earlier, "Concat") ? parts_in(node, earlier->outputs[0]) : 0;
    if (count < 2) continue;
    if (!node_set_inputs(graph, node, node->inputs + count - 1, node->input_count - count + 1)) {
      return error_no_memory(error);
    }
    node->inputs[0] = earlier->outputs[0];
    break;
  }
  return PIPELINE_OK;
}
