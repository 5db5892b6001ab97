#include "engine/graph/writer.h"

#include "base/memory.h"

pipeline_status_t check_node_count(size_t count, pipeline_error_t *error) {
  if (count <= NODE_LIMIT) return PIPELINE_OK;
  return error_set(error, PIPELINE_UNSUPPORTED, "it has more than the limit of %d nodes",
                   NODE_LIMIT);
}

pipeline_status_t writer_finish(writer_t *writer) {
  graph_t *graph = writer->graph;
  memory_free(writer->status ? writer->nodes : graph->node_memory);
  if (writer->status) return writer->status;
  graph->nodes = graph->node_memory = writer->nodes;
  graph->node_count = writer->count;
  return PIPELINE_OK;
}

bool writer_have_memory(writer_t *writer, bool succeeded) {
  if (!succeeded && !writer->status) writer->status = error_no_memory(writer->error);
  return succeeded;
}

/* Until graph_mark_lifetimes, a value's `first_write` serves to find its node here. */
void write_copy(writer_t *writer, const node_t *node) {
  if (!writer->status) writer->status = check_node_count(writer->count + 1, writer->error);
  if (writer->status ||
      !writer_have_memory(writer, memory_reserve(&writer->nodes, &writer->capacity,
                                                 writer->count + 1, sizeof *node))) {
    return;
  }
  for (size_t i = 0; i < node->output_count; i++) {
    if (node->outputs[i]) node->outputs[i]->first_write = (int64_t)writer->count;
  }
  writer->nodes[writer->count++] = *node;
}

node_t *write_ports(writer_t *writer, const char *type, value_t *const *inputs, size_t input_count,
                    value_t *const *outputs, size_t output_count) {
  arena_t *arena = &writer->graph->arena;
  while (input_count && !inputs[input_count - 1]) input_count--;
  const node_t node = {
      .type = type,
      .name = writer->name,
      .inputs = arena_copy(arena, inputs, input_count * sizeof(value_t *)),
      .outputs = arena_copy(arena, outputs, output_count * sizeof(value_t *)),
      .input_count = input_count,
      .output_count = output_count,
      .internal = true,
  };
  if (writer_have_memory(writer, node.inputs && node.outputs)) write_copy(writer, &node);
  return writer->status ? NULL : &writer->nodes[writer->count - 1];
}

value_t *write_value(writer_t *writer) {
  value_t *value = writer->status ? NULL : graph_add_value(writer->graph, writer->name);
  return writer_have_memory(writer, value) ? value : &writer->placeholder;
}

value_t *write_node(writer_t *writer, const char *type, value_t *const *inputs, size_t count) {
  value_t *result = write_value(writer);
  write_ports(writer, type, inputs, count, &result, 1);
  return result;
}

value_t *with_attribute(writer_t *writer, value_t *result, attribute_t attribute) {
  if (writer->status) return result;
  node_t *node = &writer->nodes[result->first_write];
  attribute_t *all = arena_take(&writer->graph->arena, (node->attribute_count + 1) * sizeof *all);
  if (!writer_have_memory(writer, all)) return result;
  all[0] = attribute;
  if (!attribute.text) all[0].text = "";
  for (size_t i = 0; i < node->attribute_count; i++) all[i + 1] = node->attributes[i];
  node->attributes = all;
  node->attribute_count++;
  return result;
}

value_t *with_int(writer_t *writer, value_t *result, const char *name, int64_t integer) {
  return with_attribute(writer, result, (attribute_t){name, .integer = integer});
}

value_t *with_float(writer_t *writer, value_t *result, const char *name, float real) {
  return with_attribute(writer, result, (attribute_t){name, .real = real});
}

value_t *with_ints(writer_t *writer, value_t *result, const char *name, ints_t list) {
  list.at = arena_copy(&writer->graph->arena, list.at, list.count * sizeof *list.at);
  writer_have_memory(writer, list.at);
  return with_attribute(writer, result, (attribute_t){name, .integers = list});
}

value_t *with_attributes_of(writer_t *writer, value_t *result, const node_t *node) {
  if (writer->status) return result;
  writer->nodes[result->first_write].attributes = node->attributes;
  writer->nodes[result->first_write].attribute_count = node->attribute_count;
  return result;
}

value_t *write_constant(writer_t *writer, dtype_t dtype, const shape_t *shape, const void *data) {
  void *elements = NULL;
  value_t *value = graph_add_constant(writer->graph, writer->name, dtype, shape, &elements);
  if (!writer_have_memory(writer, value)) return &writer->placeholder;
  if (shape_elements(shape)) memcpy(elements, data, tensor_bytes(dtype, shape));
  return value;
}

value_t *write_float(writer_t *writer, float real) {
  return write_constant(writer, DTYPE_F32, &(shape_t){0}, &real);
}

value_t *write_int(writer_t *writer, int64_t integer) {
  return write_constant(writer, DTYPE_I64, &(shape_t){0}, &integer);
}

value_t *write_ints(writer_t *writer, ints_t list) {
  return write_constant(writer, DTYPE_I64, &(shape_t){1, {(int32_t)list.count}}, list.at);
}
