#include "engine/onnx/import.h"

#include <nettle/base16.h>
#include <search.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/onnx/import_file.h"
#include "engine/onnx/import_tensor.h"

enum { OLDEST_OPSET = 7 };

typedef struct importer {
  graph_t *graph;
  struct hsearch_data names;
  bool out_of_memory;
  pipeline_error_t *error;
} importer_t;

static const char *text_of(const char *field) {
  return field ? field : "";
}

/* Copies a text out of the bulk. If memory runs out it returns "", and the import fails at its next
 * check of `out_of_memory`. */
static const char *keep_text(importer_t *importer, const char *field) {
  const char *copy = arena_text(&importer->graph->arena, text_of(field), strlen(text_of(field)));
  importer->out_of_memory |= !copy;
  return copy ? copy : "";
}

static value_t *find_value(importer_t *importer, const char *name) {
  ENTRY *found = NULL;
  hsearch_r((ENTRY){(char *)text_of(name), NULL}, FIND, &found, &importer->names);
  return found ? found->data : NULL;
}

static pipeline_status_t define(importer_t *importer, const char *name, value_t *value) {
  ENTRY *entry = NULL;
  if (!value || importer->out_of_memory) return error_no_memory(importer->error);
  value->name = name;
  hsearch_r((ENTRY){(char *)name, value}, ENTER, &entry, &importer->names);
  if (entry && entry->data == value) return PIPELINE_OK;
  return error_set(importer->error, PIPELINE_BAD_MODEL, "'%s' is defined twice", name);
}

static value_t *list_constant(graph_t *graph, dtype_t dtype, const void *items, size_t count,
                              int32_t rank) {
  void *data = NULL;
  value_t *value = graph_add_constant(graph, "", dtype, &(shape_t){rank, {(int32_t)count}}, &data);
  if (value && count) memcpy(data, items, count * dtype_bytes(dtype));
  return value;
}

/* An attribute's text, or its list of texts joined by spaces. No operator needs more than the first
 * few. */
static const char *attribute_text(importer_t *importer, const Onnx__Attribute *source) {
  enum { MOST_TEXTS = 8 };
  const char *text = source->n_strings ? source->strings[0] : source->s;
  for (size_t i = 1; text && i < source->n_strings && i < MOST_TEXTS; i++) {
    text = arena_format(&importer->graph->bulk, "%s %s", text, source->strings[i]);
    importer->out_of_memory |= !text;
  }
  return keep_text(importer, text);
}

static pipeline_status_t import_attribute(importer_t *importer, const Onnx__Attribute *source,
                                          attribute_t *attribute) {
  graph_t *graph = importer->graph;
  *attribute = (attribute_t){keep_text(importer, source->name), source->i, source->f,
                             attribute_text(importer, source)};
  attribute->integers =
      (ints_t){source->n_ints, arena_copy(&graph->arena, source->ints, source->n_ints * 8)};
  importer->out_of_memory |= !attribute->integers.at;
  value_t *tensor = NULL;
  pipeline_status_t status = PIPELINE_OK;
  if (source->t) {
    status = import_tensor(graph, source->t, attribute->name, true, &tensor, importer->error);
  } else if (source->n_floats) {
    tensor = list_constant(graph, DTYPE_F32, source->floats, source->n_floats, 1);
    importer->out_of_memory |= !tensor;
  }
  attribute->tensor = tensor;
  return status;
}

/* A Constant node is only another way to write an initializer. */
static pipeline_status_t define_constant(importer_t *importer, const node_t *node,
                                         const char *name) {
  graph_t *graph = importer->graph;
  const attribute_t *given = &node->attributes[0];
  value_t *value = (value_t *)given->tensor;
  if (value) return define(importer, name, value);
  if (strcmp(given->name, "value_float") == 0) {
    value = list_constant(graph, DTYPE_F32, &given->real, 1, 0);
  } else if (strcmp(given->name, "value_int") == 0) {
    value = list_constant(graph, DTYPE_I64, &given->integer, 1, 0);
  } else if (strcmp(given->name, "value_ints") == 0) {
    value = list_constant(graph, DTYPE_I64, given->integers.at, given->integers.count, 1);
  } else if (graph_refuse(graph, NULL, "Constant with %s", given->name) == PIPELINE_OK) {
    value = graph_add_value(graph, name);
  }
  return define(importer, name, value);
}

/* Fetches the node's deferred inputs, except for weights that may become a filter. */
static pipeline_status_t fetch_inputs(importer_t *importer, const node_t *node) {
  const bool has_weights = node_is(node, "Conv") || node_is(node, "ConvTranspose") ||
                           node_is(node, "MatMul") || node_is(node, "Gemm");
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < node->input_count && !status; i++) {
    if (!node->inputs[i] || (has_weights && i == 1)) continue;
    status = model_files_fetch(importer->graph->files, node->inputs[i]->data, importer->error);
  }
  return status;
}

static pipeline_status_t connect_node(importer_t *importer, const Onnx__Node *source,
                                      node_t *node) {
  for (size_t i = 0; i < source->n_input; i++) {
    if (!*source->input[i]) continue;
    node->inputs[i] = find_value(importer, source->input[i]);
    if (node->inputs[i]) continue;
    return error_set(importer->error, PIPELINE_BAD_MODEL,
                     "%s node '%s' reads '%s', which nothing before it produces", node->type,
                     node->name, source->input[i]);
  }
  for (size_t i = 0; i < source->n_output; i++) {
    if (!*source->output[i]) continue;
    node->outputs[i] = graph_add_value(importer->graph, "");
    pipeline_status_t status =
        define(importer, keep_text(importer, source->output[i]), node->outputs[i]);
    if (status != PIPELINE_OK) return status;
  }
  return fetch_inputs(importer, node);
}

static bool is_standard_domain(const char *domain) {
  return !*text_of(domain) || strcmp(domain, "ai.onnx") == 0;
}

static pipeline_status_t import_node(importer_t *importer, const Onnx__Node *source) {
  graph_t *graph = importer->graph;
  attribute_t *attributes = arena_zeroed(&graph->arena, source->n_attribute, sizeof *attributes);
  const char *first_output = source->n_output ? source->output[0] : "";
  node_t node = {
      .type = is_standard_domain(source->domain)
                  ? keep_text(importer, source->op_type)
                  : arena_format(&graph->arena, "%s.%s", source->domain, text_of(source->op_type)),
      .name = keep_text(importer, *text_of(source->name) ? source->name : first_output),
      .inputs = arena_zeroed(&graph->arena, source->n_input, sizeof(value_t *)),
      .outputs = arena_zeroed(&graph->arena, source->n_output, sizeof(value_t *)),
      .input_count = source->n_input,
      .output_count = source->n_output,
      .attributes = attributes,
      .attribute_count = source->n_attribute,
  };
  if (!attributes || !node.type || !node.inputs || !node.outputs) {
    return error_no_memory(importer->error);
  }
  for (size_t i = 0; i < source->n_attribute; i++) {
    pipeline_status_t status = import_attribute(importer, source->attribute[i], &attributes[i]);
    if (status != PIPELINE_OK) return error_prefix(importer->error, status, "node '%s'", node.name);
  }
  if (importer->out_of_memory) return error_no_memory(importer->error);
  if (node_is(&node, "Constant") && node.attribute_count == 1 && node.output_count == 1) {
    return define_constant(importer, &node, keep_text(importer, first_output));
  }
  graph->nodes[graph->node_count] = node;
  return connect_node(importer, source, &graph->nodes[graph->node_count++]);
}

static pipeline_status_t import_port(importer_t *importer, const Onnx__Port *source, bool is_input,
                                     port_t *port) {
  const Onnx__TensorType *type = source->type ? source->type->tensor_type : NULL;
  const Onnx__Shape *shape = type ? type->shape : NULL;
  port->name = keep_text(importer, source->name);
  /* Exporters write an empty shape both for a scalar and for one that they do not know. */
  port->shape.rank = shape && shape->n_dim && shape->n_dim <= MAX_RANK ? (int32_t)shape->n_dim : -1;
  for (int axis = 0; shape && axis < port->shape.rank; axis++) {
    int64_t dim = shape->dim[axis]->dim_value;
    port->shape.dims[axis] = dim > 0 && dim <= INT32_MAX ? (int32_t)dim : -1;
  }
  int code = type ? type->elem_type : 0;
  if (dtype_from_onnx(code, &port->dtype) || (!code && !is_input)) return PIPELINE_OK;
  return graph_refuse(importer->graph, importer->error, "'%s' of type %s", port->name,
                      onnx_type_name(code));
}

static pipeline_status_t next_port(importer_t *importer, port_t *ports, size_t *count,
                                   port_t **out) {
  if (*count == MAX_PORTS) {
    return error_set(importer->error, PIPELINE_UNSUPPORTED,
                     "it has more than %d inputs or outputs, which is the limit", MAX_PORTS);
  }
  *out = &ports[(*count)++];
  return PIPELINE_OK;
}

static pipeline_status_t import_input(importer_t *importer, const Onnx__Port *source) {
  graph_t *graph = importer->graph;
  /* Old exporters list the weights among the inputs. */
  if (find_value(importer, source->name)) return PIPELINE_OK;
  port_t *port = NULL;
  pipeline_status_t status = next_port(importer, graph->inputs, &graph->input_count, &port);
  if (status == PIPELINE_OK) status = import_port(importer, source, true, port);
  if (status != PIPELINE_OK) return status;
  port->value = graph_add_value(graph, "");
  return define(importer, port->name, port->value);
}

static pipeline_status_t import_output(importer_t *importer, const Onnx__Port *source) {
  graph_t *graph = importer->graph;
  port_t *port = NULL;
  pipeline_status_t status = next_port(importer, graph->outputs, &graph->output_count, &port);
  if (status == PIPELINE_OK) status = import_port(importer, source, false, port);
  if (status != PIPELINE_OK) return status;
  port->value = find_value(importer, source->name);
  if (port->value) return PIPELINE_OK;
  return error_set(importer->error, PIPELINE_BAD_MODEL, "nothing produces its output '%s'",
                   port->name);
}

static pipeline_status_t import_initializer(importer_t *importer, const Onnx__Tensor *source) {
  const char *name = keep_text(importer, source->name);
  value_t *value = NULL;
  pipeline_status_t status =
      import_tensor(importer->graph, source, name, false, &value, importer->error);
  return status == PIPELINE_OK ? define(importer, name, value) : status;
}

static pipeline_status_t import_body(importer_t *importer, const Onnx__Graph *source) {
  graph_t *graph = importer->graph;
  size_t names = source->n_initializer + source->n_input;
  for (size_t i = 0; i < source->n_node; i++) names += source->node[i]->n_output;
  graph->nodes = arena_zeroed(&graph->arena, source->n_node, sizeof *graph->nodes);
  if (!graph->nodes || !hcreate_r(2 * names, &importer->names)) {
    return error_no_memory(importer->error);
  }
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < source->n_initializer && !status; i++) {
    status = import_initializer(importer, source->initializer[i]);
  }
  for (size_t i = 0; i < source->n_input && !status; i++) {
    status = import_input(importer, source->input[i]);
  }
  for (size_t i = 0; i < source->n_node && !status; i++) {
    status = import_node(importer, source->node[i]);
  }
  for (size_t i = 0; i < source->n_output && !status; i++) {
    status = import_output(importer, source->output[i]);
  }
  hdestroy_r(&importer->names);
  return status;
}

static pipeline_status_t import_model(importer_t *importer, const Onnx__Model *model) {
  graph_t *graph = importer->graph;
  for (size_t i = 0; i < model->n_opset_import; i++) {
    const Onnx__OperatorSet *set = model->opset_import[i];
    if (is_standard_domain(set->domain)) graph->opset = set->version;
  }
  if (graph->opset < OLDEST_OPSET) {
    return error_set(importer->error, PIPELINE_UNSUPPORTED,
                     "it uses opset %lld; export it with opset %d or later",
                     (long long)graph->opset, OLDEST_OPSET);
  }
  graph->metadata = arena_zeroed(&graph->arena, model->n_metadata, sizeof *graph->metadata);
  if (!graph->metadata) return error_no_memory(importer->error);
  for (size_t i = 0; i < model->n_metadata; i++) {
    graph->metadata[graph->metadata_count++] =
        (attribute_t){.name = keep_text(importer, model->metadata[i]->key),
                      .text = keep_text(importer, model->metadata[i]->value)};
  }
  return import_body(importer, model->graph);
}

static void *take_from_bulk(void *context, size_t bytes) {
  importer_t *importer = context;
  void *memory = arena_take(&importer->graph->bulk, bytes);
  importer->out_of_memory |= !memory;
  return memory;
}

static void leave_in_bulk(void *context, void *memory) {
  (void)context;
  (void)memory;
}

static pipeline_status_t unpack(importer_t *importer, const file_content_t *file,
                                const Onnx__Model **out) {
  pipeline_status_t status = import_check_counts(file, importer->error);
  if (status != PIPELINE_OK) return status;
  ProtobufCAllocator allocator = {take_from_bulk, leave_in_bulk, importer};
  *out = onnx__model__unpack(&allocator, file->bytes, (uint8_t *)file->data);
  if (*out && (*out)->graph && (*out)->graph->n_output) return PIPELINE_OK;
  return error_set(importer->error, PIPELINE_BAD_MODEL, "%s", import_why_not_onnx(file));
}

static pipeline_status_t import_main_file(importer_t *importer, struct sha256_ctx *hash) {
  file_content_t file;
  pipeline_status_t status = file_read_open(importer->graph->files->descriptor, 2 * GIB,
                                            PIPELINE_BAD_MODEL, &file, importer->error);
  if (status != PIPELINE_OK) return status;
  const Onnx__Model *model = NULL;
  status = unpack(importer, &file, &model);
  if (!status && hash) sha256_update(hash, file.bytes, (const uint8_t *)file.data);
  memory_shed(file.data);
  if (!status) status = import_model(importer, model);
  return importer->out_of_memory ? error_no_memory(importer->error) : status;
}

pipeline_status_t import_graph(model_files_t *files, graph_t **out, char *sha256,
                               pipeline_error_t *error) {
  *out = NULL;
  importer_t importer = {memory_zeroed(1, sizeof(graph_t)), .error = error};
  if (!importer.graph) return error_no_memory(error);
  importer.graph->files = files;
  struct sha256_ctx hash;
  sha256_init(&hash);
  pipeline_status_t status = import_main_file(&importer, sha256 ? &hash : NULL);
  if (status == PIPELINE_OK && sha256) status = model_files_hash_external(files, &hash, error);
  if (status != PIPELINE_OK) {
    graph_destroy(importer.graph);
    return status;
  }
  if (sha256) {
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_digest(&hash, sizeof digest, digest);
    base16_encode_update(memset(sha256, 0, SHA256_TEXT), sizeof digest, digest);
  }
  *out = importer.graph;
  return PIPELINE_OK;
}
