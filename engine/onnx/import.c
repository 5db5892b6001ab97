#include "engine/onnx/import.h"

#include <nettle/base16.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/onnx/import_file.h"
#include "engine/onnx/importer.h"

enum { OLDEST_OPSET = 6 };

/* Adds a port to a list that has room for MAX_PORTS, or for all that the file has. */
static port_t *add_port(importer_t *importer, const Onnx__Port *source, bool is_input) {
  graph_t *graph = importer->graph;
  size_t *count = is_input ? &graph->input_count : &graph->output_count;
  if (*count == MAX_PORTS) {
    importer_fail(importer, PIPELINE_UNSUPPORTED,
                  "it has more than %d inputs or outputs, which is the limit", MAX_PORTS);
    return NULL;
  }
  port_t *port = &(is_input ? graph->inputs : graph->outputs)[(*count)++];
  const Onnx__Type *declared = source->type;
  const Onnx__TensorType *type = declared ? declared->tensor_type : NULL;
  const Onnx__Shape *shape = type ? type->shape : NULL;
  port->name = keep_text(importer, source->name);
  /* Exporters write an empty shape both for a scalar and for one that they do not know. */
  port->shape.rank = shape && shape->n_dim && shape->n_dim <= MAX_RANK ? (int32_t)shape->n_dim : -1;
  for (int axis = 0; shape && axis < port->shape.rank; axis++) {
    int64_t dim = shape->dim[axis]->dim_value;
    port->shape.dims[axis] = dim > 0 && dim <= INT32_MAX ? (int32_t)dim : -1;
  }
  const int code = type ? type->elem_type : 0;
  const bool no_tensor = declared && (declared->has_sequence_type || declared->has_optional_type);
  if (!dtype_from_onnx(code, &port->dtype) && (code || is_input || no_tensor)) {
    importer_note(importer, graph_refuse(graph, importer->writer.error, "'%s' of type %s",
                                         port->name, onnx_type_name(code)));
  }
  return port;
}

static void import_input(importer_t *importer, name_scope_t *scope, const Onnx__Port *source) {
  /* Old exporters list the weights among the inputs. */
  port_t *port = scope_find(scope, source->name) ? NULL : add_port(importer, source, true);
  if (!port) return;
  port->value = graph_add_value(importer->graph, port->name);
  scope_define(importer, scope, source->name, port->value);
}

static void import_output(importer_t *importer, name_scope_t *scope, const Onnx__Port *source) {
  port_t *port = add_port(importer, source, false);
  if (!port) return;
  port->value = scope_find(scope, source->name);
  if (port->value && port->value != &importer->omitted) return;
  importer_fail(importer, PIPELINE_BAD_MODEL, "nothing produces its output '%s'", port->name);
}

static void import_body(importer_t *importer, const Onnx__Graph *source) {
  graph_t *graph = importer->graph;
  const pipeline_status_t *status = &importer->writer.status;
  graph->inputs = arena_zeroed(&graph->arena, min_int(source->n_input, MAX_PORTS), sizeof(port_t));
  graph->outputs =
      arena_zeroed(&graph->arena, min_int(source->n_output, MAX_PORTS), sizeof(port_t));
  if (!writer_have_memory(&importer->writer, graph->inputs && graph->outputs)) return;
  name_scope_t scope = {0};
  scope_open_graph(importer, &scope, source);
  for (size_t i = 0; i < source->n_input && !*status; i++) {
    import_input(importer, &scope, source->input[i]);
  }
  import_nodes(importer, &scope, source->node, source->n_node);
  for (size_t i = 0; i < source->n_output && !*status; i++) {
    import_output(importer, &scope, source->output[i]);
  }
  scope_close(importer, &scope);
}

static int64_t standard_opset(Onnx__OperatorSet *const *sets, size_t count) {
  int64_t opset = 0;
  for (size_t i = 0; i < count; i++) {
    if (is_standard_domain(sets[i]->domain)) opset = sets[i]->version;
  }
  return opset;
}

static void import_model(importer_t *importer, const Onnx__Model *model) {
  graph_t *graph = importer->graph;
  graph->opset = standard_opset(model->opset_import, model->n_opset_import);
  for (size_t i = 0; i < model->n_functions && !graph->opset; i++) {
    const Onnx__Function *function = model->functions[i];
    graph->opset = standard_opset(function->opset_import, function->n_opset_import);
  }
  if (graph->opset < OLDEST_OPSET) {
    importer_fail(importer, PIPELINE_UNSUPPORTED,
                  "it uses opset %lld; export it with opset %d or later", (long long)graph->opset,
                  OLDEST_OPSET);
    return;
  }
  graph->metadata = arena_zeroed(&graph->arena, model->n_metadata, sizeof *graph->metadata);
  if (!writer_have_memory(&importer->writer, graph->metadata)) return;
  for (size_t i = 0; i < model->n_metadata; i++) {
    graph->metadata[graph->metadata_count++] =
        (attribute_t){.name = keep_text(importer, model->metadata[i]->key),
                      .text = keep_text(importer, model->metadata[i]->value)};
  }
  import_functions(importer, model);
  import_body(importer, model->graph);
  hdestroy_r(&importer->functions);
}

static void *take_from_bulk(void *context, size_t bytes) {
  importer_t *importer = context;
  void *memory = arena_take(&importer->graph->bulk, bytes);
  writer_have_memory(&importer->writer, memory);
  return memory;
}

static void leave_in_bulk(void *context, void *memory) {
  (void)context;
  (void)memory;
}

/* NULL on failure. */
static const Onnx__Model *unpack(importer_t *importer, const file_content_t *file) {
  importer_note(importer, import_check_counts(file, importer->writer.error));
  if (importer->writer.status) return NULL;
  ProtobufCAllocator allocator = {take_from_bulk, leave_in_bulk, importer};
  const Onnx__Model *model = onnx__model__unpack(&allocator, file->bytes, (uint8_t *)file->data);
  if (model && model->graph && model->graph->n_output) return model;
  importer_fail(importer, PIPELINE_BAD_MODEL, "%s", import_why_not_onnx(file));
  return NULL;
}

static pipeline_status_t import_main_file(graph_t *graph, struct sha256_ctx *hash,
                                          pipeline_error_t *error) {
  file_content_t file;
  const pipeline_status_t status =
      file_read_open(graph->files->descriptor, 2 * GIB, PIPELINE_BAD_MODEL, &file, error);
  if (status != PIPELINE_OK) return status;
  importer_t importer = {{graph, error, ""}, graph};
  const Onnx__Model *model = unpack(&importer, &file);
  if (model && hash) sha256_update(hash, file.bytes, (const uint8_t *)file.data);
  memory_shed(file.data);
  if (model) import_model(&importer, model);
  return writer_finish(&importer.writer);
}

pipeline_status_t import_graph(model_files_t *files, graph_t **out, char *sha256,
                               pipeline_error_t *error) {
  *out = NULL;
  graph_t *graph = memory_zeroed(1, sizeof *graph);
  if (!graph) return error_no_memory(error);
  graph->files = files;
  struct sha256_ctx hash;
  sha256_init(&hash);
  pipeline_status_t status = import_main_file(graph, sha256 ? &hash : NULL, error);
  if (status == PIPELINE_OK && sha256) status = model_files_hash_external(files, &hash, error);
  if (status != PIPELINE_OK) {
    graph_destroy(graph);
    return status;
  }
  if (sha256) {
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_digest(&hash, sizeof digest, digest);
    base16_encode_update(memset(sha256, 0, SHA256_TEXT), sizeof digest, digest);
  }
  *out = graph;
  return PIPELINE_OK;
}
