/* The cells of RNN, GRU and LSTM, for KERNEL_RECURRENCE. Each device multiplies the hidden values
 * by the weights in its own way, and then calls these on a run of one row's units: all of them on
 * the host, and one on the GPU. */
#ifndef TARN_KERNELS_SHARED_RECURRENCE_H
#define TARN_KERNELS_SHARED_RECURRENCE_H

#include "kernels/shared/element.h"
#include "kernels/shared/epilogue.h"

typedef enum cell_kind { CELL_PLAIN, CELL_GRU, CELL_LSTM } cell_kind_t;
typedef enum squash { SQUASH_SIGMOID, SQUASH_TANH, SQUASH_RELU, SQUASH_HARD_SIGMOID } squash_t;

/* The gates, in ONNX's order. */
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE, MOST_GATES };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

/* Where each part of a row's state starts, in units of H. STATE_EXTRA holds an LSTM's three
 * peepholes, or a GRU's three recurrent biases. The parts after it are room to work in. */
enum {
  STATE_HIDDEN,
  STATE_CELL,
  STATE_EXTRA,
  STATE_OPERAND = STATE_EXTRA + 3,
  STATE_SUMS,
  STATE_PARTS = STATE_SUMS + MOST_GATES,
};

typedef struct recurrence {
  cell_kind_t cell;
  squash_t squashes[3]; /* In the order of ONNX's `activations`. */
  float slope;          /* This and `offset` are those of SQUASH_HARD_SIGMOID. */
  float offset;
  float limit;               /* The input of each gate is clipped to -limit..limit. */
  bool reversed;             /* Whether the first direction runs backwards. A second always does. */
  bool coupled;              /* An LSTM's forget gate is 1 minus its input gate. */
  bool resets_after_product; /* A GRU's `linear_before_reset`. */
  bool rounds_hidden;        /* The hidden values are rounded to 256 levels for each product. */
} recurrence_t;

/* A run of `count` units at one step. Each array has a run for each gate or part, `pitch` apart. */
typedef struct cells {
  float *sums;        /* The gates' terms from the hidden values. They are overwritten. */
  const float *terms; /* The gates' terms from the layer's input. */
  float *state;
  int64_t pitch;
  int32_t count;
} cells_t;

/* Such a GRU takes two products a step, since its candidate's is of the reset hidden values. */
SHARED_INLINE bool resets_before_product(const recurrence_t *how) {
  return how->cell == CELL_GRU && !how->resets_after_product;
}

/* The time that a row is at in this step, or -1 if it has ended. `in` is the kernel's inputs. */
SHARED_INLINE int32_t time_of_step(const recurrence_t *how, const view_t *in, int32_t direction,
                                   int32_t row, int32_t step) {
  const int32_t length =
      in[3].data ? (int32_t)load_integer(in[3].data, in[3].dtype, row * in[3].strides[0])
                 : in[0].shape.dims[2];
  if (step >= length) return -1;
  return how->reversed || direction ? length - 1 - step : step;
}

/* Rounds the `count` hidden values from `first` on, as DynamicQuantizeLinear and its inverse would
 * among all `units`. */
SHARED_INLINE void round_hidden(const float *hidden, int32_t units, int32_t first, int32_t count,
                                float *rounded) {
  float low = 0;
  float high = 0;
  for (int32_t unit = 0; unit < units; unit++) {
    low = hidden[unit] < low ? hidden[unit] : low;
    high = hidden[unit] > high ? hidden[unit] : high;
  }
  const float scale = high > low ? (high - low) / 255 : 1;
  const float zero = rintf(-low / scale);
  EACH_OF(count) {
    rounded[i] = clip_float(rintf(hidden[first + i] / scale), -zero, 255 - zero) * scale;
  }
}

SHARED_INLINE void squash_all(const recurrence_t *how, int number, float *x, int32_t count) {
  const float slope = how->slope;
  const float offset = how->offset;
  switch (how->squashes[number]) {
    case SQUASH_SIGMOID:
      EACH_OF(count) x[i] = fast_divide(1.0f, 1 + fast_exp(-x[i]));
      break;
    case SQUASH_TANH:
      EACH_OF(count) x[i] = float_tanh(x[i]);
      break;
    case SQUASH_RELU:
      EACH_OF(count) x[i] = clip_float(x[i], 0, INFINITY);
      break;
    case SQUASH_HARD_SIGMOID:
      EACH_OF(count) x[i] = clip_float(slope * x[i] + offset, 0, 1);
      break;
  }
}

/* Turns a gate's sums into its values, and returns them. */
SHARED_INLINE float *open_gate(const recurrence_t *how, cells_t cells, int gate, int squash) {
  float *sums = cells.sums + gate * cells.pitch;
  const float *terms = cells.terms + gate * cells.pitch;
  const float limit = how->limit;
  EACH_OF(cells.count) sums[i] = clip_float(terms[i] + sums[i], -limit, limit);
  squash_all(how, squash, sums, cells.count);
  return sums;
}

SHARED_INLINE float *open_lstm_gate(const recurrence_t *how, cells_t cells, int gate) {
  float *sums = cells.sums + gate * cells.pitch;
  const float *peepholes = cells.state + (STATE_EXTRA + gate) * cells.pitch;
  const float *memory = cells.state + STATE_CELL * cells.pitch;
  EACH_OF(cells.count) sums[i] += peepholes[i] * memory[i];
  return open_gate(how, cells, gate, 0);
}

SHARED_INLINE void step_lstm(const recurrence_t *how, cells_t cells) {
  float *hidden = cells.state + STATE_HIDDEN * cells.pitch;
  float *memory = cells.state + STATE_CELL * cells.pitch;
  const float *input = open_lstm_gate(how, cells, LSTM_INPUT);
  float *forget = open_lstm_gate(how, cells, LSTM_FORGET);
  const float *candidate = open_gate(how, cells, LSTM_CANDIDATE, 1);
  if (how->coupled) EACH_OF(cells.count) forget[i] = 1 - input[i];
  EACH_OF(cells.count) hidden[i] = memory[i] = forget[i] * memory[i] + input[i] * candidate[i];
  const float *output = open_lstm_gate(how, cells, LSTM_OUTPUT);
  squash_all(how, 2, hidden, cells.count);
  EACH_OF(cells.count) hidden[i] *= output[i];
}

SHARED_INLINE float *add_gru_bias(cells_t cells, int gate) {
  float *sums = cells.sums + gate * cells.pitch;
  const float *bias = cells.state + (STATE_EXTRA + gate) * cells.pitch;
  EACH_OF(cells.count) sums[i] += bias[i];
  return sums;
}

/* Writes `values` times the reset gate to `reset`, which may be `values`. */
SHARED_INLINE void apply_reset(const recurrence_t *how, cells_t cells, const float *values,
                               float *reset) {
  add_gru_bias(cells, GRU_RESET);
  const float *gate = open_gate(how, cells, GRU_RESET, 0);
  EACH_OF(cells.count) reset[i] = gate[i] * values[i];
}

SHARED_INLINE void step_gru(const recurrence_t *how, cells_t cells) {
  float *hidden = cells.state + STATE_HIDDEN * cells.pitch;
  float *sums = add_gru_bias(cells, GRU_CANDIDATE);
  if (how->resets_after_product) apply_reset(how, cells, sums, sums);
  const float *candidate = open_gate(how, cells, GRU_CANDIDATE, 1);
  add_gru_bias(cells, GRU_UPDATE);
  const float *update = open_gate(how, cells, GRU_UPDATE, 0);
  EACH_OF(cells.count) hidden[i] = (1 - update[i]) * candidate[i] + update[i] * hidden[i];
}

/* Moves the state on by one step. */
SHARED_INLINE void step_cells(const recurrence_t *how, cells_t cells) {
  if (how->cell == CELL_LSTM) {
    step_lstm(how, cells);
  } else if (how->cell == CELL_GRU) {
    step_gru(how, cells);
  } else {
    const float *values = open_gate(how, cells, 0, 0);
    EACH_OF(cells.count) cells.state[STATE_HIDDEN * cells.pitch + i] = values[i];
  }
}

#endif
