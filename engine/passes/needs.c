/* What readers need of a value spreads back to what it is computed from.
 *
 * In fp16, a value stays fp32 if every reader gains by that and its producer can write it. That
 * keeps what fp16 is known to spoil, and costs little, since products and their neighbours are
 * never touched: sums of squares, angles, coordinates, and the arithmetic that ends a model. */
#include "engine/graph/flow.h"
#include "engine/passes/passes.h"

static bool wants_wide(const node_t *node, size_t input) {
  if (op_marks(node->op->exact_inputs, input) || casts_to_integers(node)) return true;
  return marker_assigns(node->marker) ? node->outputs[input]->wide : node_has_wide_outputs(node);
}

static bool decides_shapes(const node_t *node) {
  if (node->op->reach == REACH_DEVICE || node->op->is_read_back) return false;
  for (size_t i = 0; i < node->output_count; i++) {
    if (node->outputs[i] && node->outputs[i]->decides_shapes) return true;
  }
  return false;
}

/* Copies the constants that decide shapes out of the bulk, which is freed before plans are
 * built. */
static pipeline_status_t keep_deciding_constants(graph_t *graph, pipeline_error_t *error) {
  for (size_t i = 0; i < graph->value_count; i++) {
    value_t *value = graph->values[i];
    if (!value->constant || !value->decides_shapes) continue;
    value->data = arena_copy(&graph->arena, value->data,
                             shape_elements(&value->shape) * dtype_bytes(value->dtype));
    if (!value->data) return error_no_memory(error);
  }
  return PIPELINE_OK;
}

pipeline_status_t graph_mark_needs(graph_t *graph, pipeline_error_t *error) {
  for (size_t i = 0; i < graph->value_count; i++) graph->values[i]->wide = true;
  for (size_t position = graph->node_count; position > 0; position--) {
    const node_t *node = &graph->nodes[position - 1];
    const bool on_host = decides_shapes(node);
    for (size_t i = 0; i < node->input_count; i++) {
      value_t *input = node->inputs[i];
      if (!input || op_marks(node->op->unread_inputs, i)) continue;
      const bool known = op_marks(node->op->known_inputs, i);
      input->decides_shapes |=
          marker_assigns(node->marker) ? node->outputs[i]->decides_shapes : on_host || known;
      input->wide &= known || wants_wide(node, i);
    }
  }
  graph_mark_lifetimes(graph);
  return keep_deciding_constants(graph, error);
}
