#include "engine/graph/graph.h"

#include <stdio.h>

#include "base/memory.h"
#include "engine/graph/flow.h"
#include "kernels/shared/element.h"

enum { REFUSAL_LIMIT = 256 };

void graph_destroy(graph_t *graph) {
  if (!graph) return;
  arena_clear(&graph->arena);
  arena_shed(&graph->bulk);
  memory_free(graph->node_memory);
  memory_free(graph->values);
  memory_free(graph->refusals);
  memory_free(graph);
}

value_t *graph_add_value(graph_t *graph, const char *name) {
  value_t *value = arena_take(&graph->arena, sizeof *value);
  if (!value || !memory_reserve(&graph->values, &graph->value_capacity, graph->value_count + 1,
                                sizeof(value_t *))) {
    return NULL;
  }
  *value = (value_t){.name = name, .index = graph->value_count, .weights_offset = -1};
  graph->values[graph->value_count++] = value;
  return value;
}

value_t *graph_add_constant(graph_t *graph, const char *name, dtype_t dtype, const shape_t *shape,
                            void **data) {
  int64_t elements = shape_elements(shape);
  arena_t *arena = elements <= SMALL_TENSOR ? &graph->arena : &graph->bulk;
  *data = arena_take(arena, elements * dtype_bytes(dtype));
  value_t *value = *data ? graph_add_value(graph, name) : NULL;
  if (!value) return NULL;
  value->constant = true;
  value->dtype = dtype;
  value->shape = *shape;
  value->data = *data;
  return value;
}

pipeline_status_t graph_open_constant(graph_t *graph, value_t *value, pipeline_error_t *error) {
  if (!value || !value->constant) return PIPELINE_OK;
  pipeline_status_t status = model_files_fetch(graph->files, value->data, error);
  if (status || value->dtype != DTYPE_F16) return status;
  const int32_t count = (int32_t)shape_elements(&value->shape);
  float *wide = arena_take(&graph->bulk, count * sizeof *wide);
  if (!wide) return error_no_memory(error);
  for (int32_t i = 0; i < count; i++) wide[i] = load_float(value->data, DTYPE_F16, i);
  value->data = wide;
  value->dtype = DTYPE_F32;
  return PIPELINE_OK;
}

pipeline_status_t graph_refuse(graph_t *graph, pipeline_error_t *error, const char *format, ...) {
  char text[160];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  for (size_t i = 0; i < graph->refusal_count; i++) {
    if (strcmp(graph->refusals[i], text) == 0) return PIPELINE_OK;
  }
  if (graph->refusal_count == REFUSAL_LIMIT) return PIPELINE_OK;
  const char *copy = arena_text(&graph->arena, text, strlen(text));
  if (!copy || !memory_reserve(&graph->refusals, &graph->refusal_capacity, graph->refusal_count + 1,
                               sizeof copy)) {
    return error_no_memory(error);
  }
  graph->refusals[graph->refusal_count++] = copy;
  return PIPELINE_OK;
}

static bool is_needed(const node_t *node) {
  for (size_t i = 0; i < node->output_count; i++) {
    if (node->outputs[i] && node->outputs[i]->readers) return true;
  }
  return false;
}

void graph_prune(graph_t *graph) {
  for (size_t i = 0; i < graph->value_count; i++) graph->values[i]->readers = 0;
  for (size_t i = 0; i < graph->output_count; i++) graph->outputs[i].value->readers++;
  if (!graph->node_count) return;
  node_t *const end = graph->nodes + graph->node_count;
  node_t *kept = end;
  int dropping = 0; /* How deep the walk is in an If or a Loop that nothing needs. */
  for (size_t position = graph->node_count; position > 0; position--) {
    const node_t *node = &graph->nodes[position - 1];
    if (dropping || (marker_closes(node->marker) && !is_needed(node))) {
      dropping += marker_closes(node->marker) - marker_opens(node->marker);
      continue;
    }
    if (!node->marker && !is_needed(node)) continue;
    *--kept = *node;
    if (kept->turn) kept->turn->readers++;
    for (size_t i = 0; i < kept->input_count; i++) {
      if (kept->inputs[i]) kept->inputs[i]->readers++;
    }
    for (size_t i = 0; i < kept->output_count; i++) {
      if (kept->outputs[i]) kept->outputs[i]->producer = kept;
    }
  }
  graph->nodes = kept;
  graph->node_count = (size_t)(end - kept);
  graph_link_markers(graph);
}

void graph_shed_bulk(graph_t *graph) {
  for (size_t i = 0; i < graph->value_count; i++) {
    value_t *value = graph->values[i];
    if (shape_elements(&value->shape) > SMALL_TENSOR && !value->decides_shapes) value->data = NULL;
  }
  arena_shed(&graph->bulk);
  graph->files = NULL;
}

static const attribute_t *find(const attribute_t *attributes, size_t count, const char *name) {
  for (size_t i = 0; i < count; i++) {
    if (strcmp(attributes[i].name, name) == 0) return &attributes[i];
  }
  return NULL;
}

const char *graph_metadata(const graph_t *graph, const char *key) {
  const attribute_t *entry = find(graph->metadata, graph->metadata_count, key);
  return entry ? entry->text : NULL;
}

value_t *node_input(const node_t *node, size_t index) {
  return index < node->input_count ? node->inputs[index] : NULL;
}

bool node_set_inputs(graph_t *graph, node_t *node, value_t *const *inputs, size_t count) {
  value_t **copy = arena_copy(&graph->arena, inputs, count * sizeof(value_t *));
  if (!copy) return false;
  node->inputs = copy;
  node->input_count = count;
  return true;
}

const attribute_t *node_attribute(const node_t *node, const char *name) {
  return find(node->attributes, node->attribute_count, name);
}

int64_t node_int(const node_t *node, const char *name, int64_t fallback) {
  const attribute_t *attribute = node_attribute(node, name);
  return attribute ? attribute->integer : fallback;
}

float node_float(const node_t *node, const char *name, float fallback) {
  const attribute_t *attribute = node_attribute(node, name);
  return attribute ? attribute->real : fallback;
}

const char *node_text(const node_t *node, const char *name, const char *fallback) {
  const attribute_t *attribute = node_attribute(node, name);
  return attribute && *attribute->text ? attribute->text : fallback;
}

bool node_text_is(const node_t *node, const char *name, const char *fallback, const char *text) {
  return strcmp(node_text(node, name, fallback), text) == 0;
}

ints_t node_ints(const node_t *node, const char *name) {
  const attribute_t *attribute = node_attribute(node, name);
  return attribute ? attribute->integers : (ints_t){0};
}

int64_t node_int_at(const node_t *node, const char *name, size_t index, int64_t fallback) {
  const ints_t list = node_ints(node, name);
  return index < list.count ? list.at[index] : fallback;
}

floats_t node_floats(const node_t *node, const char *name) {
  const attribute_t *attribute = node_attribute(node, name);
  const value_t *list = attribute ? attribute->tensor : NULL;
  if (!value_is_float_constant(list) || !list->data) return (floats_t){0};
  return (floats_t){shape_elements(&list->shape), list->data};
}

bool value_as_scalar(const value_t *value, float *out) {
  if (!value_is_float_constant(value) || shape_elements(&value->shape) != 1) return false;
  *out = *(const float *)value->data;
  return true;
}
