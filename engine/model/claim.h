/* Taking memory for work on a lane, under the lanes' rules for waiting. */
#ifndef TARN_ENGINE_MODEL_CLAIM_H
#define TARN_ENGINE_MODEL_CLAIM_H

#include "engine/model/compiled_model.h"

typedef struct claim {
  pool_account_t *account;    /* Of the scratch. NULL stands for that of the lane's edges. */
  compiled_model_t *compiled; /* Whose weights must be on the device. May be NULL. */
  size_t scratch_bytes;
  size_t edge_bytes;   /* Sums of edge sizes, to be taken from the lane's edges... */
  size_t result_bytes; /* ...and from its results. */
} claim_t;

/* Takes all of it, or nothing. A claim with a compiled model must be ended, in the order of the
 * stream. */
pipeline_status_t claim_begin(const claim_t *claim, lane_t *lane, pipeline_error_t *error);
void claim_end(const claim_t *claim, lane_t *lane);

/* Begins a claim with a compiled model on a borrowed lane, which ending the claim gives back. The
 * edges are still `lane`'s. It never waits and displaces nothing: it gives NULL instead. */
lane_t *claim_aside(const claim_t *claim, lane_t *lane, lane_set_t avoided);

/* One edge. */
pipeline_status_t claim_edge(lane_t *lane, size_t bytes, void **out, pipeline_error_t *error);

#endif
