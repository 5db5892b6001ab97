/* Shares a model step's runs among a request's branches, so that they end at about the same time.
 * Runs are only queued, and cannot be timed, so it goes by an estimate of each branch's work. */
#ifndef TARN_PIPELINE_STEPS_MODEL_BRANCH_BALANCE_H
#define TARN_PIPELINE_STEPS_MODEL_BRANCH_BALANCE_H

#include "engine/runtime/seats.h"

typedef struct branch_balance {
  int64_t run_cost;    /* What a run costs besides its elements, in elements. */
  branch_set_t busy;   /* The branches that other steps of the request are using. */
  branch_set_t chosen; /* The branches that the step uses so far. */
  int to_add;          /* How many more it may use. */
  int64_t work[BRANCH_COUNT];
} branch_balance_t;

/* Starts a balance over at most `branches` branches, and none of `busy`. The main stream is one of
 * them if `uses_main`. */
branch_balance_t branch_balance_begin(const backend_t *backend, bool uses_main, int branches,
                                      branch_set_t busy);
/* The branches that the next run may take, as a job's `allowed`. With none it goes on the main
 * stream. */
branch_set_t branch_balance_allowed(const branch_balance_t *balance);
/* Records that a run of `elements` input elements, which was given `allowed`, went on `branch`. */
void branch_balance_note(branch_balance_t *balance, branch_set_t allowed, int branch,
                         int64_t elements);

#endif
