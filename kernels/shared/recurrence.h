/* TEAM_RECURRENCE: every time step of an RNN, a GRU or an LSTM, for one direction of one row. */
#ifndef TARN_KERNELS_SHARED_RECURRENCE_H
#define TARN_KERNELS_SHARED_RECURRENCE_H

#include "kernels/shared/epilogue.h"
#include "kernels/shared/team.h"

#ifdef __CUDACC__
#define SUMMING_LOOP _Pragma("unroll 4")
#else
#define SUMMING_LOOP _Pragma("omp simd reduction(+ : a, b, c, d)")
#endif

/* The gates, in ONNX's order. */
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

typedef struct recurrent_row {
  const recurrence_t *how;
  const view_t *terms;
  const view_t *weights;
  int32_t terms_start; /* Of the present time. */
  int32_t weights_start;
  int32_t units;
  float *state;
} recurrent_row_t;

SHARED_INLINE float *state_part(const recurrent_row_t *row, int part) {
  return row->state + (int64_t)part * row->units;
}

/* A crew takes four of the weights' rows at a time, so that it has more loads in flight. */
SHARED_INLINE void multiply_as(const recurrent_row_t *row, dtype_t dtype, const float *operand,
                               int32_t first, int32_t end) {
  const void *weights = row->weights->data;
  const int32_t units = row->units;
  const int32_t place = team_member() % CREW_SIZE;
  float *sums = state_part(row, STATE_SUMS);
  for (int32_t next = first + team_member() / CREW_SIZE * 4; next < end;
       next += team_size() / CREW_SIZE * 4) {
    int32_t starts[4];
    EACH_OF(4) {
      starts[i] =
          row->weights_start + (next + i < end ? next + i : next) * row->weights->strides[1];
    }
    float a = 0;
    float b = 0;
    float c = 0;
    float d = 0;
    SUMMING_LOOP
    for (int32_t k = place; k < units; k += CREW_SIZE) {
      a += operand[k] * load_float(weights, dtype, starts[0] + k);
      b += operand[k] * load_float(weights, dtype, starts[1] + k);
      c += operand[k] * load_float(weights, dtype, starts[2] + k);
      d += operand[k] * load_float(weights, dtype, starts[3] + k);
    }
    const float totals[] = {crew_sum(a), crew_sum(b), crew_sum(c), crew_sum(d)};
    EACH_OF(4) {
      if (!place && next + i < end) sums[next + i] = totals[i];
    }
  }
}

/* Sets the sums of gates `first` to `end` - 1 to their weights times a part of the state. The team
 * meets before and after. */
SHARED_INLINE void multiply_gates(const recurrent_row_t *row, int part, int first, int end) {
  team_meet();
  if (row->weights->dtype == DTYPE_F16) {
    multiply_as(row, DTYPE_F16, state_part(row, part), first * row->units, end * row->units);
  } else {
    multiply_as(row, DTYPE_F32, state_part(row, part), first * row->units, end * row->units);
  }
  team_meet();
}

/* Rounds the hidden values into STATE_OPERAND, as DynamicQuantizeLinear and its inverse would. */
SHARED_INLINE void round_hidden(const recurrent_row_t *row) {
  const float *hidden = state_part(row, STATE_HIDDEN);
  float low = 0;
  float high = 0;
  team_meet();
  for (int32_t unit = 0; unit < row->units; unit++) {
    low = hidden[unit] < low ? hidden[unit] : low;
    high = hidden[unit] > high ? hidden[unit] : high;
  }
  const float scale = high > low ? (high - low) / 255 : 1;
  const float zero = rintf(-low / scale);
  for (int32_t unit = team_member(); unit < row->units; unit += team_size()) {
    state_part(row, STATE_OPERAND)[unit] =
        clip_float(rintf(hidden[unit] / scale), -zero, 255 - zero) * scale;
  }
}

SHARED_INLINE float squashed(const recurrence_t *how, int number, float x) {
  const squash_t squash = how->squashes[number];
  if (squash == SQUASH_SIGMOID) return 1 / (1 + float_exp(-x));
  if (squash == SQUASH_TANH) return float_tanh(x);
  if (squash == SQUASH_RELU) return clip_float(x, 0, INFINITY);
  return clip_float(how->slope * x + how->offset, 0, 1);
}

/* A gate's value, where `recurrent` is all of its input but the term from the layer's. */
SHARED_INLINE float gate_of(const recurrent_row_t *row, int gate, int32_t unit, int squash,
                            float recurrent) {
  const view_t *terms = row->terms;
  const float term = load_float(terms->data, terms->dtype,
                                row->terms_start + (gate * row->units + unit) * terms->strides[3]);
  const float limit = row->how->limit;
  return squashed(row->how, squash, clip_float(term + recurrent, -limit, limit));
}

SHARED_INLINE float lstm_gate(const recurrent_row_t *row, int gate, int32_t unit) {
  const float peeped =
      state_part(row, STATE_EXTRA + gate)[unit] * state_part(row, STATE_CELL)[unit];
  return gate_of(row, gate, unit, 0, state_part(row, STATE_SUMS + gate)[unit] + peeped);
}

SHARED_INLINE float lstm_unit(const recurrent_row_t *row, int32_t unit) {
  float *cell = state_part(row, STATE_CELL) + unit;
  const float input = lstm_gate(row, LSTM_INPUT, unit);
  const float forget = row->how->coupled ? 1 - input : lstm_gate(row, LSTM_FORGET, unit);
  const float sum = state_part(row, STATE_SUMS + LSTM_CANDIDATE)[unit];
  *cell = forget * *cell + input * gate_of(row, LSTM_CANDIDATE, unit, 1, sum);
  return lstm_gate(row, LSTM_OUTPUT, unit) * squashed(row->how, 2, *cell);
}

SHARED_INLINE float gru_sum(const recurrent_row_t *row, int gate, int32_t unit) {
  return state_part(row, STATE_SUMS + gate)[unit] + state_part(row, STATE_EXTRA + gate)[unit];
}

SHARED_INLINE float gru_gate(const recurrent_row_t *row, int gate, int32_t unit) {
  return gate_of(row, gate, unit, 0, gru_sum(row, gate, unit));
}

SHARED_INLINE float gru_unit(const recurrent_row_t *row, int32_t unit) {
  const float reset = row->how->resets_after_product ? gru_gate(row, GRU_RESET, unit) : 1;
  const float candidate =
      gate_of(row, GRU_CANDIDATE, unit, 1, reset * gru_sum(row, GRU_CANDIDATE, unit));
  const float update = gru_gate(row, GRU_UPDATE, unit);
  return (1 - update) * candidate + update * state_part(row, STATE_HIDDEN)[unit];
}

SHARED_INLINE void sum_gates(const recurrent_row_t *row) {
  const recurrence_t *how = row->how;
  const bool resets_first = how->cell == CELL_GRU && !how->resets_after_product;
  const int gates = resets_first ? GRU_CANDIDATE : row->weights->shape.dims[1] / row->units;
  if (how->rounds_hidden) round_hidden(row);
  multiply_gates(row, how->rounds_hidden ? STATE_OPERAND : STATE_HIDDEN, 0, gates);
  if (!resets_first) return;
  for (int32_t unit = team_member(); unit < row->units; unit += team_size()) {
    state_part(row, STATE_OPERAND)[unit] =
        gru_gate(row, GRU_RESET, unit) * state_part(row, STATE_HIDDEN)[unit];
  }
  multiply_gates(row, STATE_OPERAND, GRU_CANDIDATE, GRU_CANDIDATE + 1);
}

SHARED_INLINE float next_hidden(const recurrent_row_t *row, int32_t unit) {
  if (row->how->cell == CELL_LSTM) return lstm_unit(row, unit);
  if (row->how->cell == CELL_GRU) return gru_unit(row, unit);
  return gate_of(row, 0, unit, 0, state_part(row, STATE_SUMS)[unit]);
}

SHARED_INLINE void recur(const recurrence_t *how, const view_t *out, const view_t *in,
                         int32_t team) {
  const int32_t *dims = out->shape.dims;
  const int32_t direction = team / dims[1];
  const int32_t length =
      in[3].data ? (int32_t)load_integer(in[3].data, in[3].dtype, team % dims[1] * in[3].strides[0])
                 : dims[2];
  float *state = (float *)in[2].data + team_offset(&in[2], team);
  recurrent_row_t row = {how, &in[0], &in[1], 0, direction * in[1].strides[0], dims[3], state};
  for (int32_t step = 0; step < length; step++) {
    const int32_t time = how->reversed || direction ? length - 1 - step : step;
    const int32_t first_out = team_offset(out, team) + time * out->strides[2];
    row.terms_start = team_offset(&in[0], team) + time * in[0].strides[2];
    sum_gates(&row);
    for (int32_t unit = team_member(); unit < row.units; unit += team_size()) {
      state[unit] = next_hidden(&row, unit);
      store_float(out->data, out->dtype, first_out + unit * out->strides[3], state[unit]);
    }
  }
}

#endif
