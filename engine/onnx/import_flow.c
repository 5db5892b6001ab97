/* Writes If, Loop and Scan in the form of engine/graph/flow.h. A Scan becomes a Loop, and what
 * either collects from its turns is carried as a sequence. */
#include "base/numbers.h"
#include "engine/onnx/importer.h"

/* A subgraph that is being written. */
typedef struct body {
  importer_t *importer;
  name_scope_t *outer;
  const node_t *node;
  const Onnx__Graph *source;
} body_t;

static value_t **take_list(importer_t *importer, size_t count) {
  value_t **list = arena_zeroed(&importer->graph->arena, count, sizeof(value_t *));
  writer_have_memory(&importer->writer, list);
  return list;
}

static void write_marker(const body_t *body, marker_t marker, value_t *const *inputs,
                         size_t input_count, value_t *const *outputs, size_t output_count) {
  static const char *const types[] = {
      [MARKER_IF] = OP_IF,     [MARKER_ELSE] = OP_ELSE,   [MARKER_END_IF] = OP_END_IF,
      [MARKER_LOOP] = OP_LOOP, [MARKER_WHILE] = OP_WHILE, [MARKER_END_LOOP] = OP_END_LOOP};
  writer_t *writer = &body->importer->writer;
  writer->name = body->node->name;
  node_t *node = write_ports(writer, types[marker], inputs, input_count, outputs, output_count);
  if (node) node->marker = marker;
}

static bool expect_fit(const body_t *body, bool fits) {
  if (!fits) {
    importer_fail(body->importer, PIPELINE_BAD_MODEL,
                  "%s node '%s' lacks an input or a subgraph, or does not fit its subgraph's "
                  "inputs and outputs",
                  body->node->type, body->node->name);
  }
  return fits && !body->importer->writer.status;
}

/* Writes the subgraph's nodes. `inputs` and `results` have a value for each of its ports. */
static void write_body(const body_t *body, value_t *const *inputs, value_t **results) {
  importer_t *importer = body->importer;
  const Onnx__Graph *source = body->source;
  name_scope_t scope = {body->outer, body->outer->call};
  scope_open_graph(importer, &scope, source);
  for (size_t i = 0; inputs && i < source->n_input; i++) {
    scope_define(importer, &scope, source->input[i]->name, inputs[i]);
  }
  import_nodes(importer, &scope, source->node, source->n_node);
  for (size_t i = 0; i < source->n_output; i++) {
    results[i] = scope_find(&scope, source->output[i]->name);
    if (results[i] && results[i] != &importer->omitted) continue;
    importer_fail(importer, PIPELINE_BAD_MODEL, "nothing in %s node '%s' produces its output '%s'",
                  body->node->type, body->node->name, text_of(source->output[i]->name));
  }
  scope_close(importer, &scope);
  importer->writer.name = body->node->name;
}

static const Onnx__Graph *subgraph(const body_t *body, const Onnx__Node *source, const char *name) {
  const Onnx__Attribute *attribute = find_attribute(body->outer->call, source, name);
  return attribute ? attribute->g : NULL;
}

static void write_if(body_t body, const Onnx__Node *source, value_t **outputs) {
  const size_t count = body.node->output_count;
  value_t **results = take_list(body.importer, count);
  if (!results || !expect_fit(&body, body.node->input_count == 1 && body.node->inputs[0])) return;
  for (size_t i = 0; i < count; i++) outputs[i] = write_value(&body.importer->writer);
  write_marker(&body, MARKER_IF, body.node->inputs, 1, NULL, 0);
  for (marker_t end = MARKER_ELSE; end <= MARKER_END_IF; end++) {
    body.source = subgraph(&body, source, end == MARKER_ELSE ? "then_branch" : "else_branch");
    if (!expect_fit(&body, body.source && body.source->n_output == count)) return;
    write_body(&body, NULL, results);
    write_marker(&body, end, results, count, outputs, count);
  }
}

/* ---- Loops ----------------------------------------------------------------------------------- */

/* A loop carries its condition, then its states, and then a sequence for each value that it
 * collects. */
typedef struct loop {
  body_t body;
  size_t states;
  size_t collected;
  value_t **carried;
  value_t **next; /* What the carried values become, at the start and after a turn. */
  value_t *turn;
  value_t *outer_turn;
} loop_t;

static size_t carried_count(const loop_t *loop) {
  return 1 + loop->states + loop->collected;
}

static bool begin_loop(loop_t *loop, value_t *most_turns, value_t *condition,
                       value_t *const *states) {
  enum { TURN_FACTOR = 1 << 21 }; /* More than a loop's turns, so that no two numbers are alike. */
  importer_t *importer = loop->body.importer;
  writer_t *writer = &importer->writer;
  const size_t count = carried_count(loop);
  bool complete = true;
  for (size_t i = 0; i < loop->states; i++) complete &= states[i] != NULL;
  loop->carried = take_list(importer, count);
  loop->next = take_list(importer, count);
  if (!loop->carried || !loop->next || !expect_fit(&loop->body, complete)) return false;
  loop->next[0] =
      condition ? condition : write_constant(writer, DTYPE_BOOL, &(shape_t){0}, &(bool){true});
  for (size_t i = 1; i < count; i++) {
    loop->next[i] =
        i <= loop->states ? states[i - 1] : write_node(writer, "SequenceEmpty", NULL, 0);
  }
  for (size_t i = 0; i < count; i++) loop->carried[i] = write_value(writer);
  if (!most_turns) most_turns = write_int(writer, INT64_MAX);
  loop->turn = write_value(writer);
  write_marker(&loop->body, MARKER_LOOP, loop->next, count, loop->carried, count);
  write_marker(&loop->body, MARKER_WHILE, VALUES(most_turns, loop->carried[0]), &loop->turn, 1);
  loop->outer_turn = importer->turn;
  importer->turn = loop->turn;
  if (loop->outer_turn) {
    value_t *scaled = WRITE(writer, "Mul", loop->outer_turn, write_int(writer, TURN_FACTOR));
    importer->turn = WRITE(writer, "Add", scaled, loop->turn);
  }
  return true;
}

/* `next` has the body's results, with a turn's own value in place of each sequence. */
static void end_loop(const loop_t *loop) {
  writer_t *writer = &loop->body.importer->writer;
  const size_t count = carried_count(loop);
  for (size_t i = 1 + loop->states; i < count; i++) {
    loop->next[i] = WRITE(writer, "SequenceInsert", loop->carried[i], loop->next[i]);
  }
  write_marker(&loop->body, MARKER_END_LOOP, loop->next, count, loop->carried, count);
  loop->body.importer->turn = loop->outer_turn;
}

/* After no turns, only the subgraph's declaration says what an item would have been. */
static value_t *stacked(const loop_t *loop, size_t number) {
  const body_t *body = &loop->body;
  writer_t *writer = &body->importer->writer;
  const Onnx__Type *declared =
      body->source->output[body->source->n_output - loop->collected + number]->type;
  const Onnx__TensorType *type = declared ? declared->tensor_type : NULL;
  int64_t dims[MAX_RANK];
  size_t rank = 0;
  for (; type && type->shape && rank < type->shape->n_dim && rank < MAX_RANK - 1; rank++) {
    dims[rank] = clamp_int(type->shape->dim[rank]->dim_value, 0, INT32_MAX);
  }
  value_t *result = WRITE(writer, "ConcatFromSequence", loop->carried[1 + loop->states + number]);
  with_int(writer, result, "new_axis", 1);
  with_int(writer, result, "axis", node_int_at(body->node, "scan_output_axes", number, 0));
  with_int(writer, result, "reverse", node_int_at(body->node, "scan_output_directions", number, 0));
  with_int(writer, result, "item_type", type ? type->elem_type : 0);
  return with_ints(writer, result, "item_shape", (ints_t){rank, dims});
}

static void give_outputs(const loop_t *loop, value_t **outputs) {
  for (size_t i = 0; i < loop->body.node->output_count; i++) {
    outputs[i] = i < loop->states ? loop->carried[1 + i] : stacked(loop, i - loop->states);
  }
}

static void write_loop(body_t body, value_t **outputs) {
  const node_t *node = body.node;
  const Onnx__Graph *source = body.source;
  const size_t states = max_int(node->input_count, 2) - 2;
  if (!expect_fit(&body, source && source->n_input == 2 + states && source->n_output > states &&
                             source->n_output > node->output_count)) {
    return;
  }
  loop_t loop = {body, states, source->n_output - 1 - states};
  value_t **inputs = take_list(body.importer, source->n_input);
  if (!inputs || !begin_loop(&loop, node_input(node, 0), node_input(node, 1),
                             node->inputs + node->input_count - states)) {
    return;
  }
  inputs[0] = loop.turn;
  memcpy(inputs + 1, loop.carried, (1 + states) * sizeof(value_t *));
  write_body(&body, inputs, loop.next);
  end_loop(&loop);
  give_outputs(&loop, outputs);
}

static value_t *write_items(writer_t *writer, value_t *tensor, int64_t axis, bool reversed) {
  value_t *items = WRITE(writer, "SplitToSequence", tensor);
  with_int(writer, items, "keepdims", 0);
  with_int(writer, items, "reverse", reversed);
  return with_int(writer, items, "axis", axis);
}

/* Begins a loop over the sequences among `inputs`, which follow the states. Each of `inputs` then
 * becomes what a turn has of it. */
static bool begin_scan(loop_t *loop, value_t **inputs, size_t count) {
  writer_t *writer = &loop->body.importer->writer;
  value_t *length = NULL;
  for (size_t i = loop->states; i < count; i++) {
    value_t *own = WRITE(writer, "SequenceLength", inputs[i]);
    /* With the longest, inputs that differ in length fail at the end of the shorter. */
    length = length ? WRITE(writer, "Max", length, own) : own;
  }
  if (!begin_loop(loop, length, NULL, inputs)) return false;
  for (size_t i = 0; i < count; i++) {
    inputs[i] = i < loop->states ? loop->carried[1 + i]
                                 : WRITE(writer, "SequenceAt", inputs[i], loop->turn);
  }
  return true;
}

/* `inputs` has `count` values, and is overwritten. */
static void scan_once(body_t body, value_t **inputs, size_t count, value_t **outputs) {
  const node_t *node = body.node;
  const Onnx__Graph *source = body.source;
  const size_t scanned = clamp_int(node_int(node, "num_scan_inputs", 0), 0, INT32_MAX);
  const size_t states = count - scanned;
  if (!expect_fit(&body, source && scanned && scanned <= count && source->n_input == count &&
                             source->n_output >= states &&
                             source->n_output >= node->output_count)) {
    return;
  }
  loop_t loop = {body, states, source->n_output - states};
  for (size_t i = 0; i < scanned; i++) {
    const bool reversed =
        node_int_at(node, "scan_input_directions", i, 0) || node_int_at(node, "directions", i, 0);
    inputs[states + i] = write_items(&body.importer->writer, inputs[states + i],
                                     node_int_at(node, "scan_input_axes", i, 0), reversed);
  }
  if (!begin_scan(&loop, inputs, count)) return;
  write_body(&body, inputs, loop.next + 1);
  end_loop(&loop);
  give_outputs(&loop, outputs);
}

/* In opset 8, the first input is for lengths, and every other tensor starts with a batch axis. */
static void scan_each_row(body_t body, value_t **inputs, size_t count, value_t **outputs) {
  loop_t rows = {body, 0, body.node->output_count};
  if (!expect_fit(&body, count && body.source && body.source->n_output >= rows.collected)) return;
  for (size_t i = 0; i < count; i++) {
    inputs[i] = write_items(&body.importer->writer, inputs[i], 0, false);
  }
  if (!begin_scan(&rows, inputs, count)) return;
  scan_once(body, inputs, count, rows.next + 1);
  end_loop(&rows);
  give_outputs(&rows, outputs);
}

/* Returns false if the Scan has lengths, which are not supported. */
static bool write_scan(body_t body, value_t **outputs) {
  enum { FIRST_OPSET_WITHOUT_BATCHES = 9 };
  const size_t count = body.node->input_count;
  const bool has_rows = count && body.importer->graph->opset < FIRST_OPSET_WITHOUT_BATCHES;
  if (has_rows && body.node->inputs[0]) return false;
  value_t **inputs = take_list(body.importer, count);
  if (!inputs) return true;
  memcpy(inputs, body.node->inputs, count * sizeof(value_t *));
  (has_rows ? scan_each_row : scan_once)(body, inputs + has_rows, count - has_rows, outputs);
  return true;
}

bool import_control_flow(importer_t *importer, name_scope_t *scope, const Onnx__Node *source,
                         node_t *node) {
  body_t body = {importer, scope, node};
  body.source = subgraph(&body, source, "body");
  if (node_is(node, "If")) {
    write_if(body, source, node->outputs);
  } else if (node_is(node, "Loop")) {
    write_loop(body, node->outputs);
  } else {
    return node_is(node, "Scan") && write_scan(body, node->outputs);
  }
  return true;
}
