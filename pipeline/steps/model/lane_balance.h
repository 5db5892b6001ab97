/* The lane balance shares a model step's runs among lanes, so that they end at about the same time.
 * Runs are only queued, and cannot be timed, so it goes by an estimate of each lane's work. */
#ifndef TARN_PIPELINE_STEPS_MODEL_LANE_BALANCE_H
#define TARN_PIPELINE_STEPS_MODEL_LANE_BALANCE_H

#include "engine/runtime/lanes.h"

typedef struct lane_balance {
  const lane_t *own;
  /* The lanes that other branches of the request are using. */
  lane_set_t busy;
  lane_set_t chosen; /* The lanes that the step uses so far. */
  int to_add;        /* How many more lanes the step may borrow. */
  /* The work given to each lane, in input elements, with a fixed cost for each run. */
  int64_t work[LANE_COUNT];
} lane_balance_t;

/* Starts a balance over at most `lanes` lanes, and none of `busy`. `own` is the request's lane,
 * which is one of them if `uses_own`. */
lane_balance_t lane_balance_begin(const lane_t *own, bool uses_own, int lanes, lane_set_t busy);
/* The lanes that the next run must not borrow. ALL_LANES puts the run on the request's own lane. */
lane_set_t lane_balance_avoided(const lane_balance_t *balance);
/* Records a run of `elements` input elements. `avoided` is what lane_balance_avoided gave for it.
 * `borrowed` is the lane that it ran on, or 0 for the request's own. */
void lane_balance_note(lane_balance_t *balance, lane_set_t avoided, lane_set_t borrowed,
                       int64_t elements);

#endif
