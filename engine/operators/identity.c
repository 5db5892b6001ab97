/* Operators that only name a value: Identity, Constant, and Dropout outside training. */
#include "engine/operators/operators.h"

enum { RATIO = 1, TRAINING };

pipeline_status_t prepare_identity(graph_t *graph, node_t *node, pipeline_error_t *error) {
  const value_t *training = node_input(node, TRAINING);
  if (training && !training->constant) return PIPELINE_OK;
  if (training && (shape_elements(&training->shape) != 1 || *(const uint8_t *)training->data)) {
    return graph_refuse(graph, error, "Dropout in training mode");
  }
  if (node->output_count == 1) node->outputs[0]->replacement = node->inputs[0];
  return PIPELINE_OK;
}

void lower_dropout(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  enum { FIRST_OPSET_WITH_BOOL_MASK = 10 };
  if (in[TRAINING].buffer && builder_int(builder, in[TRAINING]) &&
      (!in[RATIO].buffer || builder_float(builder, in[RATIO]) != 0)) {
    builder_fail(builder, PIPELINE_UNSUPPORTED, "Tarn does not support Dropout in training mode");
  }
  out[0] = in[0];
  if (node->output_count == 1) return;
  const bool of_bools = builder->graph->opset >= FIRST_OPSET_WITH_BOOL_MASK;
  tensor_broadcast(builder_number(builder, of_bools ? DTYPE_BOOL : DTYPE_F32, 1), &in[0].shape,
                   &out[1]);
}

/* The importer turns every well-formed Constant node into a value, so one that is left is
 * malformed. */
pipeline_status_t prepare_constant(graph_t *graph, node_t *node, pipeline_error_t *error) {
  (void)graph;
  (void)node;
  return error_set(error, PIPELINE_BAD_MODEL, "it must have one value");
}
