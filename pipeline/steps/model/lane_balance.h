/* Shares a model step's runs among lanes, by an estimate of the work that each has been given. */
#ifndef TARN_PIPELINE_STEPS_MODEL_LANE_BALANCE_H
#define TARN_PIPELINE_STEPS_MODEL_LANE_BALANCE_H

#include "engine/runtime/lanes.h"

typedef struct lane_balance {
  const lane_t *own;
  lane_set_t busy;
  lane_set_t chosen; /* The step's lanes so far... */
  int to_add;        /* ...and how many more it may borrow. */
  int64_t work[LANE_COUNT];
} lane_balance_t;

/* Over at most `lanes` lanes, and none of `busy`. */
lane_balance_t lane_balance_begin(const lane_t *own, bool uses_own, int lanes, lane_set_t busy);
/* The lanes that the next run must not borrow. ALL_LANES puts it on the request's own. */
lane_set_t lane_balance_avoided(const lane_balance_t *balance);
/* After a run with that choice. `borrowed` is 0 if it went on the request's own lane. */
void lane_balance_note(lane_balance_t *balance, lane_set_t avoided, lane_set_t borrowed,
                       int64_t elements);

#endif
