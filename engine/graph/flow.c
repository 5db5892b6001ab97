#include "engine/graph/flow.h"

#include "base/numbers.h"

void graph_link_markers(graph_t *graph) {
  size_t latest[NESTING_LIMIT + 1] = {0}; /* By depth, the last marker of the open If or Loop. */
  int32_t depth = 0;
  graph->has_markers = false;
  for (size_t position = 0; position < graph->node_count; position++) {
    node_t *node = &graph->nodes[position];
    depth += marker_opens(node->marker);
    node->depth = depth;
    if (!node->marker) continue;
    graph->has_markers = true;
    node->jump = node->marker == MARKER_END_LOOP ? latest[depth] : position + 1;
    if (!marker_opens(node->marker)) {
      node_t *before = &graph->nodes[latest[depth]];
      if (before->marker != MARKER_LOOP) before->jump = position + 1;
    }
    latest[depth] = position;
    depth -= marker_closes(node->marker);
  }
}

/* A loop's next turn reads again whatever comes from outside it. `loops` has the position of each
 * open loop's While, outermost first. */
static int64_t needed_until(const graph_t *graph, const value_t *value, size_t position,
                            const size_t *loops, size_t loop_count) {
  for (size_t i = 0; i < loop_count; i++) {
    if (value->first_write < (int64_t)loops[i]) return (int64_t)graph->nodes[loops[i]].jump - 1;
  }
  return (int64_t)position;
}

void graph_mark_lifetimes(graph_t *graph) {
  size_t loops[NESTING_LIMIT] = {0};
  size_t loop_count = 0;
  for (size_t i = 0; i < graph->value_count; i++) {
    graph->values[i]->first_write = graph->values[i]->last_read = -1;
  }
  for (size_t position = 0; position < graph->node_count; position++) {
    const node_t *node = &graph->nodes[position];
    if (node->marker == MARKER_WHILE) loops[loop_count++] = position;
    for (size_t i = 0; i < node->input_count; i++) {
      value_t *input = node->inputs[i];
      if (!input) continue;
      input->last_read =
          max_int(input->last_read, needed_until(graph, input, position, loops, loop_count));
    }
    for (size_t i = 0; i < node->output_count && !marker_closes(node->marker); i++) {
      if (node->outputs[i]) node->outputs[i]->first_write = (int64_t)position;
    }
    loop_count -= node->marker == MARKER_END_LOOP;
  }
  for (size_t i = 0; i < graph->output_count; i++) graph->outputs[i].value->last_read = INT64_MAX;
}
