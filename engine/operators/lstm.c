/* LSTM. One product covers the input at every time; then each step is a product and a formula, with
 * both directions in the same launches. */
#include "engine/operators/operators.h"

enum { X, WEIGHTS, RECURRENCE, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_STATE, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};

pipeline_status_t prepare_lstm(graph_t *graph, node_t *node, pipeline_error_t *error) {
  static const char *const usual[] = {"Sigmoid Tanh Tanh", "Sigmoid Tanh Tanh Sigmoid Tanh Tanh",
                                      NULL};
  pipeline_status_t status = check_choice(graph, node, "direction", directions, error);
  return status ? status : check_choice(graph, node, "activations", usual, error);
}

/* D is the directions, T the times, B the batch and H the hidden units. */
typedef struct lstm {
  builder_t *builder;
  int direction;
  lstm_cell_t cell;
  tensor_t recurrence; /* D, H, 4H */
  tensor_t peepholes;  /* D, 1, 3H, or omitted */
  tensor_t from_input; /* D, T, B, 4H */
  tensor_t outputs;    /* D, T, B, H */
  tensor_t hidden;     /* D, B, H; this and the state go from their first values to their last. */
  tensor_t state;
} lstm_t;

/* Drops the time axis, leaving each direction at its own time. */
static tensor_t at_step(const lstm_t *lstm, tensor_t tensor, int32_t step, int32_t length) {
  const int32_t backwards = length - 1 - step;
  if (lstm->direction == BIDIRECTIONAL) tensor.strides[0] += (backwards - step) * tensor.strides[1];
  return tensor_remove_axis(
      tensor_slice(tensor, 1, lstm->direction == REVERSE ? backwards : step, 1, 1), 1);
}

static tensor_t first_gate(tensor_t gates, const shape_t *shape) {
  if (gates.buffer) tensor_broadcast(tensor_slice(gates, 2, 0, shape->dims[2], 1), shape, &gates);
  return gates;
}

/* Emits the steps of `count` sequences of the batch, from `first` on, which all have this
 * length. */
static void run_sequences(const lstm_t *lstm, int32_t first, int32_t count, int32_t length) {
  const kernel_t kernel = {KERNEL_FORMULA, .formula = {FORMULA_LSTM, .lstm = lstm->cell}};
  const tensor_t from_input = tensor_slice(lstm->from_input, 2, first, count, 1);
  const tensor_t outputs = tensor_slice(lstm->outputs, 2, first, count, 1);
  const tensor_t ends = tensor_slice(lstm->hidden, 1, first, count, 1);
  tensor_t hidden = ends;
  /* Empty steps emit nothing, so the limit on launches would not cut a very long loop short. */
  if (!shape_elements(&ends.shape)) return;
  for (int32_t step = 0; step < length && !lstm->builder->status; step++) {
    const tensor_t in[] = {
        first_gate(at_step(lstm, from_input, step, length), &ends.shape),
        first_gate(multiply_matrices(lstm->builder, hidden, lstm->recurrence), &ends.shape),
        tensor_slice(lstm->state, 1, first, count, 1),
        first_gate(lstm->peepholes, &ends.shape),
    };
    hidden = at_step(lstm, outputs, step, length);
    builder_emit(lstm->builder, kernel, hidden, in, COUNT_OF(in));
  }
  if (length) builder_copy(lstm->builder, ends, hidden);
}

static void run_batch(const lstm_t *lstm, tensor_t given_lengths) {
  builder_t *builder = lstm->builder;
  const int32_t times = lstm->outputs.shape.dims[1];
  const int32_t batch = lstm->outputs.shape.dims[2];
  const ints_t lengths = builder_ints(builder, given_lengths);
  if (!lengths.at) {
    run_sequences(lstm, 0, batch, times);
    return;
  }
  builder_copy(builder, lstm->outputs, builder_scalar(builder, 0));
  for (int32_t first = 0, end = 0; first < batch && !builder->status; first = end) {
    const int64_t length = lengths.at[first];
    while (end < batch && lengths.at[end] == length) end++;
    if (length < 0 || length > times) {
      builder_fail(builder, PIPELINE_BAD_INPUT, "a sequence of %lld does not fit in %d steps",
                   (long long)length, times);
    }
    run_sequences(lstm, first, end - first, (int32_t)length);
  }
}

static void check_shapes(builder_t *builder, const tensor_t *in, int32_t count) {
  const int32_t *x = in[X].shape.dims;
  const int32_t hidden = in[RECURRENCE].shape.dims[2];
  const int32_t gates = builder_dim(builder, (int64_t)2 * LSTM_GATES * hidden) / 2;
  const shape_t shapes[] = {
      [X] = in[X].shape,
      [WEIGHTS] = {3, {count, gates, x[2]}},
      [RECURRENCE] = {3, {count, gates, hidden}},
      [BIAS] = {2, {count, 2 * gates}},
      [LENGTHS] = {1, {x[1]}},
      [FIRST_HIDDEN] = {3, {count, x[1], hidden}},
      [FIRST_STATE] = {3, {count, x[1], hidden}},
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

static tensor_t input_terms(builder_t *builder, const tensor_t *in) {
  const int32_t *x = in[X].shape.dims;
  const int32_t *weights = in[WEIGHTS].shape.dims;
  const tensor_t terms = multiply_matrices(builder, builder_rows(builder, in[X], PACKING_ROWS),
                                           tensor_move_axis(in[WEIGHTS], 1, 2));
  if (in[BIAS].buffer) {
    const tensor_t bias = tensor_insert_axis(in[BIAS], 1);
    const tensor_t sum[] = {terms, tensor_slice(bias, 2, 0, weights[1], 1),
                            tensor_slice(bias, 2, weights[1], weights[1], 1)};
    builder_map_into(builder, terms, MAP_ADD_THREE, sum, NULL);
  }
  return builder_reshape(builder, terms, &(shape_t){4, {weights[0], x[0], x[1], weights[1]}});
}

static tensor_t starting_from(builder_t *builder, tensor_t tensor, tensor_t given) {
  builder_copy(builder, tensor, given.buffer ? given : builder_scalar(builder, 0));
  return tensor;
}

static tensor_t swap_first_axes(tensor_t tensor, bool swaps) {
  return swaps && tensor.shape.rank >= 2 ? tensor_move_axis(tensor, 0, 1) : tensor;
}

void lower_lstm(builder_t *builder, const node_t *node, const tensor_t *given, tensor_t *out) {
  const bool batch_first = node_int(node, "layout", 0);
  const int direction = node_choice(node, "direction", directions);
  const int32_t count = direction == BIDIRECTIONAL ? 2 : 1;
  tensor_t in[PEEPHOLES + 1];
  for (int i = X; i <= PEEPHOLES; i++) {
    in[i] =
        swap_first_axes(given[i], batch_first && (i == X || i == FIRST_HIDDEN || i == FIRST_STATE));
  }
  if (builder_expect_rank(builder, in[X], 3, 3)) check_shapes(builder, in, count);
  if (builder->status) return;
  const int32_t *x = in[X].shape.dims;
  const shape_t each_step = {3, {count, x[1], in[RECURRENCE].shape.dims[2]}};
  const lstm_t lstm = {
      .builder = builder,
      .direction = direction,
      .cell = {each_step.dims[2], node_float(node, "clip", INFINITY),
               node_int(node, "input_forget", 0)},
      .recurrence = tensor_move_axis(in[RECURRENCE], 1, 2),
      .peepholes = swap_first_axes(tensor_insert_axis(in[PEEPHOLES], 0), true),
      .from_input = input_terms(builder, in),
      .outputs = builder_new(builder, DTYPE_F32,
                             &(shape_t){4, {count, x[0], x[1], each_step.dims[2]}}, PACKING_DENSE),
      .hidden = starting_from(builder, builder_new(builder, DTYPE_F32, &each_step, PACKING_DENSE),
                              in[FIRST_HIDDEN]),
      .state = starting_from(builder, builder_new_fp32(builder, &each_step, PACKING_DENSE),
                             in[FIRST_STATE]),
  };
  if (!builder->status) run_batch(&lstm, in[LENGTHS]);
  const tensor_t results[] = {
      tensor_permute(lstm.outputs, batch_first ? (int[]){2, 1, 0, 3} : (int[]){1, 0, 2, 3}),
      swap_first_axes(lstm.hidden, batch_first),
      swap_first_axes(lstm.state, batch_first),
  };
  memcpy(out, results, node->output_count * sizeof *out);
}
