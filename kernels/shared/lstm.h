/* The elementwise part of one time step of an LSTM. The matrix products are left to the kernels
 * that do those well, and this formula combines their results. */
#ifndef TARN_KERNELS_SHARED_LSTM_H
#define TARN_KERNELS_SHARED_LSTM_H

#include "kernels/shared/lookup.h"

/* The gates, in their order in memory. Each starts `hidden` elements after the one before. */
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE, LSTM_GATES };

typedef struct lstm_cell {
  int32_t hidden;
  float limit;  /* The input of each gate is clipped to -limit..limit. */
  bool coupled; /* If set, the forget gate is 1 minus the input gate. */
} lstm_cell_t;

SHARED_INLINE float logistic(float x) {
  return 1 / (1 + expf(-x));
}

/* in[0] and in[1] are the first gate's terms from the input and from the last step; in[2] is the
 * state, which is fp32 and is updated; in[3], if given, is the first gate's peephole. */
SHARED_INLINE void lstm_element(const lstm_cell_t *cell, const view_t *out, const view_t *in,
                                int32_t element) {
  float sums[LSTM_GATES] = {0};
  float peepholes[LSTM_CANDIDATE] = {0};
  for (int gate = 0; gate < LSTM_GATES; gate++) {
    const int32_t shift = gate * cell->hidden;
    for (int k = 0; k < 2; k++) {
      sums[gate] += load_float(in[k].data, in[k].dtype, element_offset(&in[k], element) + shift);
    }
    if (!in[3].data || gate == LSTM_CANDIDATE) continue;
    peepholes[gate] = load_float(in[3].data, in[3].dtype, element_offset(&in[3], element) + shift);
  }
  float *state = (float *)in[2].data + element_offset(&in[2], element);
  const float limit = cell->limit;
  const float input =
      logistic(clip_float(sums[LSTM_INPUT] + peepholes[LSTM_INPUT] * *state, -limit, limit));
  const float forget =
      logistic(clip_float(sums[LSTM_FORGET] + peepholes[LSTM_FORGET] * *state, -limit, limit));
  const float candidate = tanhf(clip_float(sums[LSTM_CANDIDATE], -limit, limit));
  *state = (cell->coupled ? 1 - input : forget) * *state + input * candidate;
  const float output =
      logistic(clip_float(sums[LSTM_OUTPUT] + peepholes[LSTM_OUTPUT] * *state, -limit, limit));
  store_float(out->data, out->dtype, element_offset(out, element), output * tanhf(*state));
}

#endif
