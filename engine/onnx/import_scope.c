/* The importer's names, and its failures. */
#include "engine/onnx/import_tensor.h"
#include "engine/onnx/importer.h"

void importer_fail(importer_t *importer, pipeline_status_t status, const char *format, ...) {
  if (importer->writer.status) return;
  importer->writer.status = status;
  va_list arguments;
  va_start(arguments, format);
  error_vformat(importer->writer.error, status, format, arguments);
  va_end(arguments);
}

void importer_note(importer_t *importer, pipeline_status_t status) {
  if (!importer->writer.status) importer->writer.status = status;
}

const char *keep_text(importer_t *importer, const char *field) {
  const char *copy = arena_text(&importer->graph->arena, text_of(field), strlen(text_of(field)));
  return writer_have_memory(&importer->writer, copy) ? copy : "";
}

void scope_open(importer_t *importer, name_scope_t *scope, size_t names, Onnx__Node *const *nodes,
                size_t node_count) {
  if (importer->depth++ > NESTING_LIMIT) {
    importer_fail(importer, PIPELINE_UNSUPPORTED,
                  "its subgraphs and functions nest past the limit of %d levels", NESTING_LIMIT);
  }
  for (size_t i = 0; i < node_count; i++) names += nodes[i]->n_output;
  writer_have_memory(&importer->writer, hcreate_r(2 * names, &scope->names));
}

void scope_close(importer_t *importer, name_scope_t *scope) {
  importer->depth--;
  hdestroy_r(&scope->names);
}

value_t *scope_find(name_scope_t *scope, const char *name) {
  ENTRY *found = NULL;
  for (; scope && scope->names.table && !found; scope = scope->outer) {
    hsearch_r((ENTRY){(char *)text_of(name), NULL}, FIND, &found, &scope->names);
  }
  return found ? found->data : NULL;
}

void scope_define(importer_t *importer, name_scope_t *scope, const char *name, value_t *value) {
  if (!writer_have_memory(&importer->writer, value) || importer->writer.status || !*text_of(name)) {
    return;
  }
  ENTRY *entry = NULL;
  if (!*text_of(value->name)) value->name = keep_text(importer, name);
  hsearch_r((ENTRY){(char *)name, value}, ENTER, &entry, &scope->names);
  if (entry && entry->data == value) return;
  importer_fail(importer, PIPELINE_BAD_MODEL, "'%s' is defined twice", name);
}

void scope_open_graph(importer_t *importer, name_scope_t *scope, const Onnx__Graph *source) {
  scope_open(importer, scope, source->n_initializer + source->n_input, source->node,
             source->n_node);
  for (size_t i = 0; i < source->n_initializer && !importer->writer.status; i++) {
    const Onnx__Tensor *tensor = source->initializer[i];
    value_t *value = NULL;
    importer_note(importer,
                  import_tensor(importer->graph, tensor, keep_text(importer, tensor->name), false,
                                &value, importer->writer.error));
    scope_define(importer, scope, tensor->name, value);
  }
}
