/* RNN, GRU and LSTM. One product covers the input at every time, and one kernel then takes all the
 * steps, so a plan does not grow with the length. The variant is a cell_kind_t. */
#include "engine/operators/operators.h"

enum { X, WEIGHTS, RECURRENCE, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};

static const struct {
  int32_t gates;
  size_t squashes;
  const char *usual;
} cells[] = {[CELL_PLAIN] = {1, 1, "Tanh"},
             [CELL_GRU] = {3, 2, "Sigmoid Tanh"},
             [CELL_LSTM] = {4, 3, "Sigmoid Tanh Tanh"}};

/* The squash that `*text` starts with, or -1. */
static int next_squash(const char **text) {
  static const char *const names[] = {"Sigmoid", "Tanh", "Relu", "HardSigmoid"};
  const char *word = *text;
  const size_t length = strcspn(word, " ");
  *text += length + (word[length] == ' ');
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    if (strlen(names[i]) == length && strncasecmp(word, names[i], length) == 0) return (int)i;
  }
  return -1;
}

/* False unless the attribute is omitted, or is one number however often. */
static bool read_factor(const node_t *node, const char *name, float *factor) {
  const floats_t list = node_floats(node, name);
  for (size_t i = 0; i < list.count; i++) {
    *factor = list.at[0];
    if (list.at[i] != *factor) return false;
  }
  return true;
}

/* False if the activations are not supported. */
static bool read_recurrence(const node_t *node, recurrence_t *how) {
  *how = (recurrence_t){
      .cell = node->op->variant,
      .slope = 0.2f,
      .offset = 0.5f,
      .limit = node_float(node, "clip", INFINITY),
      .reversed = node_choice(node, "direction", directions) == REVERSE,
      .coupled = node_int(node, "input_forget", 0),
      .resets_after_product = node_int(node, "linear_before_reset", 0),
      .rounds_hidden = node->internal && node_int(node, "rounds_hidden", 0),
  };
  const size_t count = cells[how->cell].squashes;
  const char *text = node_text(node, "activations", cells[how->cell].usual);
  for (bool first = true; first || *text; first = false) {
    for (size_t i = 0; i < count; i++) {
      const int squash = next_squash(&text);
      if (squash < 0 || (!first && squash != (int)how->squashes[i])) return false;
      how->squashes[i] = squash;
    }
  }
  return read_factor(node, "activation_alpha", &how->slope) &&
         read_factor(node, "activation_beta", &how->offset);
}

pipeline_status_t prepare_recurrent(graph_t *graph, node_t *node, pipeline_error_t *error) {
  recurrence_t how;
  if (read_recurrence(node, &how)) return check_choice(graph, node, "direction", directions, error);
  return graph_refuse(graph, error, "%s with activations '%s'", node->type,
                      node_text(node, "activations", cells[how.cell].usual));
}

static void check_shapes(builder_t *builder, const tensor_t *in, cell_kind_t cell, int32_t count) {
  const int32_t *x = in[X].shape.dims;
  const int32_t hidden = in[RECURRENCE].shape.dims[2];
  const int32_t gates =
      builder_dim(builder, (int64_t)STATE_PARTS * hidden) / STATE_PARTS * cells[cell].gates;
  const shape_t shapes[] = {
      [X] = in[X].shape,
      [WEIGHTS] = {3, {count, gates, x[2]}},
      [RECURRENCE] = {3, {count, gates, hidden}},
      [BIAS] = {2, {count, 2 * gates}},
      [LENGTHS] = {1, {x[1]}},
      [FIRST_HIDDEN] = {3, {count, x[1], hidden}},
      [FIRST_CELL] = {3, {count, x[1], hidden}},
      [PEEPHOLES] = {2, {count, gates - hidden}},
  };
  for (size_t i = 0; i < COUNT_OF(shapes); i++) {
    if (!in[i].buffer) continue;
    if (i != LENGTHS) builder_expect_float(builder, in[i], 0, MAX_RANK);
    if (shape_equal(&in[i].shape, &shapes[i])) continue;
    builder_fail(builder, PIPELINE_BAD_INPUT, "its input %zu must be %s, not %s", i + 1,
                 shape_text(&shapes[i]).text, shape_text(&in[i].shape).text);
  }
}

/* The rows' lengths, or an omitted tensor if all are whole. */
static tensor_t checked_lengths(builder_t *builder, tensor_t given, int32_t times) {
  const ints_t lengths = builder_ints(builder, given);
  bool whole = true;
  for (size_t i = 0; i < lengths.count; i++) {
    whole &= lengths.at[i] == times;
    if (lengths.at[i] >= 0 && lengths.at[i] <= times) continue;
    builder_fail(builder, PIPELINE_BAD_INPUT, "a sequence of %lld does not fit in %d steps",
                 (long long)lengths.at[i], times);
  }
  return whole ? (tensor_t){0} : builder_constant(builder, DTYPE_I64, &given.shape, lengths.at);
}

/* Half 0 of the biases goes with the input's weights, and half 1 with the recurrent ones. */
static tensor_t bias_half(const tensor_t *in, int half) {
  const int32_t gates = in[WEIGHTS].shape.dims[1];
  return tensor_slice(tensor_insert_axis(in[BIAS], 1), 2, (int64_t)half * gates, gates, 1);
}

/* A GRU's recurrent biases are left out, since its reset gate may scale them. */
static tensor_t input_terms(builder_t *builder, const tensor_t *in, cell_kind_t cell) {
  const int32_t *x = in[X].shape.dims;
  const int32_t *weights = in[WEIGHTS].shape.dims;
  const tensor_t terms = multiply_matrices(builder, builder_rows(builder, in[X], PACKING_ROWS),
                                           tensor_move_axis(in[WEIGHTS], 1, 2));
  if (in[BIAS].buffer) {
    builder_map_into(builder, terms, cell == CELL_GRU ? MAP_ADD : MAP_ADD_THREE,
                     (tensor_t[]){terms, bias_half(in, 0), bias_half(in, 1)}, NULL);
  }
  const shape_t by_time = {4, {weights[0], x[0], x[1], weights[1]}};
  return tensor_move_axis(builder_reshape(builder, terms, &by_time), 1, 2);
}

static tensor_t state_parts(tensor_t state, int first, int count) {
  const int64_t hidden = state.shape.dims[2] / STATE_PARTS;
  return tensor_slice(state, 2, first * hidden, count * hidden, 1);
}

static tensor_t first_state(builder_t *builder, const tensor_t *in, cell_kind_t cell) {
  const int32_t *weights = in[RECURRENCE].shape.dims;
  const shape_t shape = {3, {weights[0], in[X].shape.dims[1], STATE_PARTS * weights[2]}};
  const tensor_t state = builder_new_fp32(builder, &shape, PACKING_DENSE);
  const tensor_t extra = state_parts(state, STATE_EXTRA, STATE_OPERAND - STATE_EXTRA);
  builder_copy(builder, state, builder_scalar(builder, 0));
  for (int part = STATE_HIDDEN; part <= STATE_CELL; part++) {
    const tensor_t given = in[FIRST_HIDDEN + part];
    if (given.buffer) builder_copy(builder, state_parts(state, part, 1), given);
  }
  if (in[PEEPHOLES].buffer) builder_copy(builder, extra, tensor_insert_axis(in[PEEPHOLES], 1));
  if (in[BIAS].buffer && cell == CELL_GRU) builder_copy(builder, extra, bias_half(in, 1));
  return state;
}

static tensor_t swap_first_axes(tensor_t tensor, bool swaps) {
  return swaps && tensor.shape.rank >= 2 ? tensor_move_axis(tensor, 0, 1) : tensor;
}

void lower_recurrent(builder_t *builder, const node_t *node, const tensor_t *given, tensor_t *out) {
  const bool batch_first = node_int(node, "layout", 0);
  const int32_t count = node_choice(node, "direction", directions) == BIDIRECTIONAL ? 2 : 1;
  kernel_t kernel = {KERNEL_RECURRENCE};
  read_recurrence(node, &kernel.recurrence);
  const cell_kind_t cell = kernel.recurrence.cell;
  tensor_t in[PEEPHOLES + 1];
  for (int i = X; i <= PEEPHOLES; i++) {
    in[i] =
        swap_first_axes(given[i], batch_first && (i == X || i == FIRST_HIDDEN || i == FIRST_CELL));
  }
  if (builder_expect_rank(builder, in[X], 3, 3)) check_shapes(builder, in, cell, count);
  if (builder->status) return;
  const int32_t *x = in[X].shape.dims;
  const tensor_t lengths = checked_lengths(builder, in[LENGTHS], x[0]);
  const tensor_t terms = input_terms(builder, in, cell);
  const tensor_t weights = builder_pack(builder, in[RECURRENCE], PACKING_ALIGNED);
  const tensor_t state = first_state(builder, in, cell);
  /* Models join the directions next, which in this layout needs no copy. */
  const shape_t by_time = {4, {x[0], x[1], count, in[RECURRENCE].shape.dims[2]}};
  const tensor_t all = builder_new(builder, DTYPE_F32, &by_time, PACKING_DENSE);
  if (lengths.buffer) builder_copy(builder, all, builder_scalar(builder, 0));
  builder_emit(builder, kernel, tensor_permute(all, (int[]){2, 1, 0, 3}),
               (tensor_t[]){terms, weights, state, lengths}, KERNEL_INPUTS);
  const tensor_t results[] = {
      batch_first ? tensor_move_axis(all, 0, 1) : tensor_move_axis(all, 1, 2),
      swap_first_axes(state_parts(state, STATE_HIDDEN, 1), batch_first),
      swap_first_axes(state_parts(state, STATE_CELL, 1), batch_first),
  };
  memcpy(out, results, node->output_count * sizeof *out);
}
