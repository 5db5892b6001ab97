/* Work that goes in steps, each of which needs all of the one before. A team of threads does it,
 * and meets between steps: on the GPU a block, and on the host a single thread. So one definition
 * serves both devices, and takes one launch however many steps there are. Each position of the
 * output's first two axes has a team. */
#ifndef TARN_KERNELS_SHARED_TEAM_H
#define TARN_KERNELS_SHARED_TEAM_H

#include "kernels/shared/element.h"

typedef enum team_job {
  /* A recurrent layer, over D directions, B rows, T times, G gates and H hidden units. Out
   * [D, B, T, H] is the hidden values. in[0] [D, B, T, G * H] is the gates' terms from the input;
   * in[1] [D, G * H, H] is the weights, whose last axis is adjacent; in[2] [D, B, STATE_PARTS * H]
   * is the fp32 state, which is updated; and the optional in[3] [B] is the rows' lengths. */
  TEAM_RECURRENCE,
  /* Greedy non-maximum suppression of N boxes. Int64 out [B, C, K] is the numbers of those that are
   * kept, best first, and then -1. in[0] [B, C, N, 4] is the boxes, in[1] [B, C, N] their scores,
   * and in[2] [B, C, N] is int32 room for the kernel to work in. */
  TEAM_SUPPRESSION,
} team_job_t;

typedef enum cell_kind { CELL_PLAIN, CELL_GRU, CELL_LSTM } cell_kind_t;
typedef enum squash { SQUASH_SIGMOID, SQUASH_TANH, SQUASH_RELU, SQUASH_HARD_SIGMOID } squash_t;

/* Where each part of a row's state starts, in units of H. STATE_EXTRA holds an LSTM's three
 * peepholes, or a GRU's three recurrent biases. The parts after it are room to work in. */
enum {
  STATE_HIDDEN,
  STATE_CELL,
  STATE_EXTRA,
  STATE_OPERAND = STATE_EXTRA + 3,
  STATE_SUMS,
  STATE_PARTS = STATE_SUMS + 4,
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

typedef struct box_rules {
  float most_overlap; /* As intersection over union. */
  float least_score;  /* A box must score more than this, unless it is NaN. */
  bool centred;       /* Boxes are a centre and a size, and not two corners. */
} box_rules_t;

typedef struct team_work {
  team_job_t job;
  union {
    recurrence_t recurrence;
    box_rules_t suppression;
  };
} team_work_t;

/* A team's members are in crews of CREW_SIZE, which can add up their values without meeting. Every
 * member must call team_meet and team_highest alike, and every member of a crew crew_sum. */
#ifdef __CUDACC__

enum { CREW_SIZE = 32 };

SHARED_INLINE int32_t team_member(void) {
  return threadIdx.x;
}

SHARED_INLINE int32_t team_size(void) {
  return blockDim.x;
}

/* What members have written before this, all can read after it. */
SHARED_INLINE void team_meet(void) {
  __syncthreads();
}

SHARED_INLINE float crew_sum(float value) {
  for (int distance = CREW_SIZE / 2; distance; distance /= 2) {
    value += __shfl_xor_sync(~0U, value, distance);
  }
  return value;
}

SHARED_INLINE uint64_t crew_highest(uint64_t value) {
  for (int distance = CREW_SIZE / 2; distance; distance /= 2) {
    const uint64_t other = __shfl_xor_sync(~0U, value, distance);
    value = other > value ? other : value;
  }
  return value;
}

SHARED_INLINE uint64_t team_highest(uint64_t value) {
  __shared__ uint64_t of_crews[CREW_SIZE];
  const int32_t place = team_member() % CREW_SIZE;
  value = crew_highest(value);
  team_meet();
  if (!place) of_crews[team_member() / CREW_SIZE] = value;
  team_meet();
  return crew_highest(place < team_size() / CREW_SIZE ? of_crews[place] : 0);
}

#else

enum { CREW_SIZE = 1 };

SHARED_INLINE int32_t team_member(void) {
  return 0;
}

SHARED_INLINE int32_t team_size(void) {
  return 1;
}

SHARED_INLINE void team_meet(void) {}

SHARED_INLINE float crew_sum(float value) {
  return value;
}

SHARED_INLINE uint64_t team_highest(uint64_t value) {
  return value;
}

#endif

/* The offset of a team's part of an operand whose first two axes are the output's. */
SHARED_INLINE int32_t team_offset(const view_t *view, int32_t team) {
  return view_offset(view, 0, 2, team);
}

#endif
