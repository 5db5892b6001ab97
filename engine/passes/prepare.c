#include "engine/passes/passes.h"

/* In elements. A constant that would be larger is computed on the device in each run instead. */
enum { FOLD_LIMIT = 1 << 26 };

pipeline_status_t node_check_inputs(const node_t *node, pipeline_error_t *error) {
  const op_t *op = node->op;
  size_t required = op->inputs.most == OP_ANY_COUNT ? max_int(node->input_count, op->inputs.least)
                                                    : op->inputs.least;
  for (size_t i = 0; i < required; i++) {
    if (!node_input(node, i)) {
      return error_set(error, PIPELINE_BAD_MODEL, "it lacks input %zu", i + 1);
    }
  }
  return PIPELINE_OK;
}

void node_trim_outputs(node_t *node) {
  while (node->output_count > 1 && node->op->extra_outputs != OP_ANY_COUNT) {
    const value_t *last = node->outputs[node->output_count - 1];
    if (last && last->readers) return;
    node->output_count--;
  }
}

bool node_has_extra_ports(const node_t *node) {
  const op_t *op = node->op;
  return (op->extra_outputs != OP_ANY_COUNT &&
          node->output_count > 1 + (size_t)op->extra_outputs) ||
         (op->inputs.most != OP_ANY_COUNT && node->input_count > (size_t)op->inputs.most);
}

static bool is_foldable(const node_t *node) {
  for (size_t i = 0; i < node->input_count; i++) {
    if (node->inputs[i] && !node->inputs[i]->constant) return false;
  }
  return !node->marker && node->op && node->op->lower && node->op->reach != REACH_DEVICE;
}

/* A few bytes of a file can ask for any amount, so folding has an allowance. What is past it is
 * computed in each run, within the pool's budget. */
static int64_t fold_limit(const graph_t *graph) {
  const int64_t left = FOLD_LIMIT + 4 * graph->given_elements - graph->folded_elements;
  return clamp_int(left, SMALL_TENSOR, FOLD_LIMIT);
}

static void keep_as_constant(graph_t *graph, builder_t *builder, const node_t *node, value_t *value,
                             tensor_t tensor) {
  if (!tensor.buffer->host || shape_elements(&tensor.shape) > builder->host_limit) return;
  graph->folded_elements += shape_elements(&tensor.shape);
  buffer_t buffer = {.dtype = tensor.buffer->dtype};
  void *data = NULL;
  value->replacement = graph_add_constant(graph, value->name, buffer.dtype, &tensor.shape, &data);
  if (!builder_have_memory(builder, value->replacement)) return;
  const value_t *source = node_input(node, 0);
  value->replacement->nibbles =
      source && source->nibbles && source->dtype == buffer.dtype && node->op->lower != lower_cast;
  buffer.host = data;
  int32_t last = tensor.shape.rank ? tensor.shape.dims[tensor.shape.rank - 1] : 1;
  builder_copy(builder, tensor_with_pitch(&buffer, 0, &tensor.shape, last), tensor);
}

static pipeline_status_t fold(graph_t *graph, const node_t *node, pipeline_error_t *error) {
  builder_t builder = {.graph = graph, .host_limit = fold_limit(graph), .error = error};
  tensor_t *out = builder_run(&builder, node, NULL);
  for (size_t i = 0; i < node->output_count && !builder.status; i++) {
    if (node->outputs[i]) keep_as_constant(graph, &builder, node, node->outputs[i], out[i]);
  }
  builder_clear(&builder);
  return builder.status == PIPELINE_BAD_INPUT ? PIPELINE_BAD_MODEL : builder.status;
}

pipeline_status_t pass_prepare(graph_t *graph, node_t *node, pipeline_error_t *error) {
  node_follow_replacements(node);
  node->op = op_for(node);
  if (!node->op) return graph_refuse(graph, error, "%s", node->type);
  node_trim_outputs(node);
  if (node_has_extra_ports(node)) {
    return graph_refuse(graph, error, "%s with %zu inputs and %zu outputs", node->type,
                        node->input_count, node->output_count);
  }

  pipeline_status_t status = node_check_inputs(node, error);
  if (status == PIPELINE_OK && node->op->prepare) status = node->op->prepare(graph, node, error);
  for (size_t i = 0; i < node->input_count && !status; i++) {
    status = graph_open_constant(graph, node->inputs[i], error);
  }
  if (status != PIPELINE_OK || !is_foldable(node)) return status;
  /* After a refusal the load will fail, so errors in folding are ignored. Folding goes on so that
   * later nodes are not refused merely because their inputs are not constant. In a subgraph an
   * error is left for a run to find, since none may come that way. */
  status = fold(graph, node, error);
  return (graph->refusal_count || node->depth) && status != PIPELINE_OUT_OF_MEMORY ? PIPELINE_OK
                                                                                   : status;
}
