/* Reads nodes and their attributes, and writes out the calls of the model's own functions. */
#include "base/numbers.h"
#include "engine/onnx/import_tensor.h"
#include "engine/onnx/importer.h"

/* A function that calls another twice, and so on, makes much of a small file. */
#define INLINED_BYTE_LIMIT (256 * MIB)
enum { CALL_ATTRIBUTE_LIMIT = 256 };

/* ---- Attributes ------------------------------------------------------------------------------ */

static const Onnx__Attribute *named(Onnx__Attribute *const *attributes, size_t count,
                                    const char *name) {
  for (size_t i = 0; i < count; i++) {
    if (strcmp(text_of(attributes[i]->name), name) == 0) return attributes[i];
  }
  return NULL;
}

static const Onnx__Attribute *resolved(const call_t *call, const Onnx__Attribute *attribute) {
  if (!attribute || !*text_of(attribute->ref_attr_name)) return attribute;
  if (!call) return NULL;
  const char *name = attribute->ref_attr_name;
  const Onnx__Attribute *given = find_attribute(call->caller, call->node, name);
  return given ? given : named(call->function->defaults, call->function->n_defaults, name);
}

const Onnx__Attribute *find_attribute(const call_t *call, const Onnx__Node *node,
                                      const char *name) {
  return resolved(call, named(node->attribute, node->n_attribute, name));
}

static void count_inlined(importer_t *importer, const ProtobufCMessage *message) {
  importer->inlined_bytes += protobuf_c_message_get_packed_size(message);
  if (importer->inlined_bytes <= INLINED_BYTE_LIMIT) return;
  importer_fail(importer, PIPELINE_UNSUPPORTED,
                "its functions, written out, are past the limit of %s",
                size_text(INLINED_BYTE_LIMIT).text);
}

/* An attribute's text, or its list of texts joined by spaces. No operator needs more than the first
 * few. */
static const char *attribute_text(importer_t *importer, const Onnx__Attribute *source) {
  enum { MOST_TEXTS = 8 };
  const char *text = source->n_strings ? source->strings[0] : source->s;
  for (size_t i = 1; text && i < source->n_strings && i < MOST_TEXTS; i++) {
    text = arena_format(&importer->graph->bulk, "%s %s", text, source->strings[i]);
    writer_have_memory(&importer->writer, text);
  }
  return keep_text(importer, text);
}

static attribute_t import_attribute(importer_t *importer, const char *name,
                                    const Onnx__Attribute *source) {
  writer_t *writer = &importer->writer;
  attribute_t attribute = {keep_text(importer, name), source->i, source->f,
                           attribute_text(importer, source)};
  attribute.integers = (ints_t){
      source->n_ints, arena_copy(&importer->graph->arena, source->ints, source->n_ints * 8)};
  value_t *tensor = NULL;
  if (writer_have_memory(writer, attribute.integers.at) && !writer->status && source->t) {
    writer->status = import_tensor(importer->graph, source->t, "", true, &tensor, writer->error);
    if (writer->status) error_prepend(writer->error, writer->status, "node '%s'", writer->name);
  } else if (source->n_floats) {
    tensor = write_constant(writer, DTYPE_F32, &(shape_t){1, {(int32_t)source->n_floats}},
                            source->floats);
  }
  attribute.tensor = tensor;
  return attribute;
}

static void import_attributes(importer_t *importer, const call_t *call, const Onnx__Node *source,
                              node_t *node) {
  attribute_t *attributes =
      arena_zeroed(&importer->graph->arena, source->n_attribute, sizeof *attributes);
  node->attributes = attributes;
  writer_have_memory(&importer->writer, attributes);
  for (size_t i = 0; attributes && i < source->n_attribute && !importer->writer.status; i++) {
    const Onnx__Attribute *own = source->attribute[i];
    const Onnx__Attribute *given = resolved(call, own);
    if (given && given != own) count_inlined(importer, &given->base);
    if (given) attributes[node->attribute_count++] = import_attribute(importer, own->name, given);
  }
}

/* ---- Functions ------------------------------------------------------------------------------- */

static char *function_key(importer_t *importer, const char *domain, const char *name,
                          const char *overload) {
  char *key =
      arena_format(&importer->graph->bulk, "%s\n%s\n%s", is_standard_domain(domain) ? "" : domain,
                   text_of(name), text_of(overload));
  return writer_have_memory(&importer->writer, key) ? key : "";
}

void import_functions(importer_t *importer, const Onnx__Model *model) {
  importer->has_functions =
      model->n_functions && writer_have_memory(&importer->writer, hcreate_r(2 * model->n_functions,
                                                                            &importer->functions));
  for (size_t i = 0; importer->has_functions && i < model->n_functions; i++) {
    Onnx__Function *function = model->functions[i];
    char *key = function_key(importer, function->domain, function->name, function->overload);
    ENTRY *entry = NULL;
    hsearch_r((ENTRY){key, function}, ENTER, &entry, &importer->functions);
  }
}

static const Onnx__Function *function_called(importer_t *importer, const Onnx__Node *source) {
  if (!importer->has_functions) return NULL;
  char *key = function_key(importer, source->domain, source->op_type, source->overload);
  ENTRY *found = NULL;
  hsearch_r((ENTRY){key, NULL}, FIND, &found, &importer->functions);
  return found ? found->data : NULL;
}

static void inline_call(importer_t *importer, const call_t *call, node_t *node) {
  const Onnx__Function *function = call->function;
  name_scope_t scope = {.call = call};
  count_inlined(importer, &function->base);
  if (node->input_count > function->n_input || node->output_count > function->n_output ||
      call->node->n_attribute + function->n_defaults > CALL_ATTRIBUTE_LIMIT) {
    importer_fail(importer, PIPELINE_BAD_MODEL,
                  "node '%s' has more inputs or outputs than its function, or over %d attributes",
                  node->name, CALL_ATTRIBUTE_LIMIT);
  }
  scope_open(importer, &scope, function->n_input, function->node, function->n_node);
  for (size_t i = 0; i < function->n_input; i++) {
    value_t *given = node_input(node, i);
    scope_define(importer, &scope, function->input[i], given ? given : &importer->omitted);
  }
  import_nodes(importer, &scope, function->node, function->n_node);
  for (size_t i = 0; i < node->output_count && !importer->writer.status; i++) {
    node->outputs[i] = scope_find(&scope, function->output[i]);
    if (node->outputs[i] || !*call->node->output[i]) continue;
    importer_fail(importer, PIPELINE_BAD_MODEL, "nothing in function '%s' produces '%s'",
                  text_of(function->name), function->output[i]);
  }
  scope_close(importer, &scope);
}

/* ---- Nodes ----------------------------------------------------------------------------------- */

/* A Constant node is only another way to write an initializer. */
static value_t *constant_of(importer_t *importer, const attribute_t *given) {
  writer_t *writer = &importer->writer;
  if (given->tensor) return (value_t *)given->tensor;
  if (strcmp(given->name, "value_float") == 0) return write_float(writer, given->real);
  if (strcmp(given->name, "value_int") == 0) return write_int(writer, given->integer);
  if (strcmp(given->name, "value_ints") == 0) return write_ints(writer, given->integers);
  writer->status = graph_refuse(importer->graph, writer->error, "Constant with %s", given->name);
  return write_value(writer);
}

static void find_inputs(importer_t *importer, name_scope_t *scope, const Onnx__Node *source,
                        node_t *node) {
  for (size_t i = 0; i < source->n_input; i++) {
    value_t *input = *source->input[i] ? scope_find(scope, source->input[i]) : &importer->omitted;
    if (input != &importer->omitted) node->inputs[i] = input;
    if (input) continue;
    importer_fail(importer, PIPELINE_BAD_MODEL,
                  "%s node '%s' reads '%s', which nothing before it produces", node->type,
                  node->name, source->input[i]);
  }
}

/* Fetches the node's deferred inputs, except for weights that may become a filter. */
static void fetch_inputs(importer_t *importer, const node_t *node) {
  writer_t *writer = &importer->writer;
  const bool has_weights = node_is(node, "Conv") || node_is(node, "ConvTranspose") ||
                           node_is(node, "MatMul") || node_is(node, "Gemm");
  for (size_t i = 0; i < node->input_count && !writer->status; i++) {
    if (!node->inputs[i] || (has_weights && i == 1)) continue;
    writer->status =
        model_files_fetch(importer->graph->files, node->inputs[i]->data, writer->error);
  }
}

static void write_plain_node(importer_t *importer, const Onnx__Node *source, node_t *node) {
  for (size_t i = 0; i < node->output_count; i++) {
    if (!*source->output[i]) continue;
    node->outputs[i] = graph_add_value(importer->graph, "");
    writer_have_memory(&importer->writer, node->outputs[i]);
  }
  node->turn = importer->turn;
  fetch_inputs(importer, node);
  write_copy(&importer->writer, node);
}

static void import_node(importer_t *importer, name_scope_t *scope, const Onnx__Node *source) {
  writer_t *writer = &importer->writer;
  arena_t *arena = &importer->graph->arena;
  const char *first_output = source->n_output ? source->output[0] : "";
  node_t node = {
      .type = is_standard_domain(source->domain)
                  ? keep_text(importer, source->op_type)
                  : arena_format(arena, "%s.%s", source->domain, text_of(source->op_type)),
      .name = keep_text(importer, *text_of(source->name) ? source->name : first_output),
      .inputs = arena_zeroed(arena, source->n_input, sizeof(value_t *)),
      .outputs = arena_zeroed(arena, source->n_output, sizeof(value_t *)),
      .input_count = source->n_input,
      .output_count = source->n_output,
  };
  if (!node.type || !node.inputs || !node.outputs) {
    writer_have_memory(writer, false);
    return;
  }
  const call_t call = {source, function_called(importer, source), scope->call};
  writer->name = node.name;
  find_inputs(importer, scope, source, &node);
  if (!call.function) import_attributes(importer, scope->call, source, &node);
  if (writer->status) return;
  if (call.function) {
    inline_call(importer, &call, &node);
  } else if (node_is(&node, "Constant") && node.attribute_count == 1 && node.output_count == 1) {
    node.outputs[0] = constant_of(importer, node.attributes);
  } else if (!import_control_flow(importer, scope, source, &node)) {
    write_plain_node(importer, source, &node);
  }
  for (size_t i = 0; i < node.output_count; i++) {
    if (*source->output[i]) scope_define(importer, scope, source->output[i], node.outputs[i]);
  }
}

void import_nodes(importer_t *importer, name_scope_t *scope, Onnx__Node *const *nodes,
                  size_t count) {
  for (size_t i = 0; i < count && !importer->writer.status; i++) {
    importer_note(importer, check_node_count(++importer->nodes_read, importer->writer.error));
    import_node(importer, scope, nodes[i]);
  }
}
