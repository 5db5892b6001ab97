/* The report of a model file. */

#include "base/numbers.h"
#include "engine/onnx/import.h"
#include "engine/operators/table.h"
#include "engine/passes/passes.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/result.h"

static json_t *ports_json(const port_t *ports, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) {
    json_push(&list, json_pack("{sossso}", "name", json_text(ports[i].name), "type",
                               dtype_name(ports[i].dtype), "shape", json_shape(&ports[i].shape)));
  }
  return list;
}

static json_t *fusions_json(const node_t *node) {
  static const char *const activations[] = {NULL,           "clip",    "leaky relu", "hard sigmoid",
                                            "hard swish",   "sigmoid", "swish",      "gelu",
                                            "gelu by tanh", "mish"};
  const epilogue_t *epilogue = &node->epilogue;
  json_t *list = json_array();
  if (node_has_residual(node)) json_push(&list, json_string("residual"));
  const bool relu = epilogue_is_relu(epilogue);
  if (epilogue->activation) {
    json_push(&list, json_string(relu ? "relu" : activations[epilogue->activation]));
  }
  if (epilogue->affine) json_push(&list, json_string("affine"));
  return list;
}

static json_t *node_json(const node_t *node) {
  json_t *record = json_pack("{sososo}", "op", json_text(node->type), "name", json_text(node->name),
                             "then", fusions_json(node));
  if (!node->filter) return record;
  const filter_shape_t *filter = &node->filter->shape;
  const shape_t shape = {
      4, {filter->groups * filter->outputs, filter->inputs, filter->size[0], filter->size[1]}};
  json_put(&record, "weights", json_shape(&shape));
  return record;
}

/* Narrow integers are quantised weights, and wide ones are shapes and indices. */
static bool holds_parameters(const value_t *value) {
  const bool is_quantized = dtype_bytes(value->dtype) <= 2 && value->dtype != DTYPE_BOOL;
  return value->constant && (dtype_is_float(value->dtype) || is_quantized);
}

static int64_t count_parameters(const graph_t *graph) {
  int64_t count = 0;
  for (size_t i = 0; i < graph->value_count; i++) {
    if (holds_parameters(graph->values[i])) count += shape_elements(&graph->values[i]->shape);
  }
  for (size_t i = 0; i < graph->node_count; i++) {
    const node_t *node = &graph->nodes[i];
    const value_t *packed = node_input(node, 1);
    if (!node_is(node, RUNTIME "MatMulNBits") || !packed || !packed->constant) continue;
    const int64_t to_a_byte = 8 / clamp_int(node_int(node, "bits", 4), 1, 8);
    count += (to_a_byte - 1) * shape_elements(&packed->shape);
  }
  return count;
}

static json_t *metadata_values_json(const graph_t *graph) {
  json_t *values = json_object();
  for (size_t i = 0; i < graph->metadata_count; i++) {
    json_t *key = json_text(graph->metadata[i].name);
    const char *name = json_string_value(key);
    /* Of two entries with one key, the first counts, as it does in a config. */
    if (!json_object_get(values, name)) json_put(&values, name, json_text(graph->metadata[i].text));
    json_decref(key);
  }
  return values;
}

static pipeline_status_t report_on(graph_t *graph, pipeline_result_t **out,
                                   pipeline_error_t *error) {
  const json_int_t nodes = (json_int_t)graph->node_count;
  const json_int_t parameters = count_parameters(graph);
  pipeline_status_t status = graph_optimize(graph, error);
  if (status != PIPELINE_OK) return status;
  json_t *unsupported = json_array();
  json_t *metadata = json_array();
  json_t *plan = json_array();
  for (size_t i = 0; i < graph->refusal_count; i++) {
    json_push(&unsupported, json_text(graph->refusals[i]));
  }
  for (size_t i = 0; i < graph->metadata_count; i++) {
    json_push(&metadata, json_text(graph->metadata[i].name));
  }
  for (size_t i = 0; i < graph->node_count && !graph->refusal_count; i++) {
    json_push(&plan, node_json(&graph->nodes[i]));
  }
  return result_create(
      json_pack("{sIsIsIsosososososo}", "opset", (json_int_t)graph->opset, "nodes", nodes,
                "parameters", parameters, "inputs", ports_json(graph->inputs, graph->input_count),
                "outputs", ports_json(graph->outputs, graph->output_count), "metadata", metadata,
                "metadata_values", metadata_values_json(graph), "unsupported", unsupported, "plan",
                plan),
      out, error);
}

pipeline_status_t pipeline_session_inspect(const char *onnx_path, pipeline_result_t **out,
                                           pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!onnx_path || !out) return error_null_argument(error);
  model_files_t files;
  graph_t *graph = NULL;
  pipeline_status_t status = model_files_open(&files, onnx_path, error);
  if (status == PIPELINE_OK) status = import_graph(&files, &graph, NULL, error);
  if (status == PIPELINE_OK) status = report_on(graph, out, error);
  graph_destroy(graph);
  model_files_close(&files);
  return status == PIPELINE_OK ? status : error_prefix(error, status, "%s", onnx_path);
}
