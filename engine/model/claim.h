/* A claim takes the device memory that one piece of work on a lane needs: scratch, a model's
 * weights, and edges, which hold the tensors that pass between a request's steps. It takes them
 * together or not at all, so that it can wait under the rules in lanes.h without holding a part. */
#ifndef TARN_ENGINE_MODEL_CLAIM_H
#define TARN_ENGINE_MODEL_CLAIM_H

#include "engine/model/compiled_model.h"

typedef struct claim {
  /* The account that the scratch is charged to. NULL stands for the account of the lane's edges. */
  pool_account_t *account;
  /* The model whose weights must be on the device. If it is NULL, no scratch is taken either. */
  compiled_model_t *compiled;
  size_t scratch_bytes;
  size_t edge_bytes;   /* Room to add to the lane's `edges`, as a sum of edge_size values. */
  size_t result_bytes; /* Room to add to the lane's `results`, as a sum of edge_size values. */
} claim_t;

/* Takes all that `claim` lists, or nothing, waiting for memory as lane_claim does. After success, a
 * claim that has a compiled model must be ended with claim_end. */
pipeline_status_t claim_begin(const claim_t *claim, lane_t *lane, pipeline_error_t *error);
/* Gives up the scratch and the weights of a claim that has a compiled model, once the work that is
 * queued on `lane` has finished; it does not wait for that. The edges stay with the request. */
void claim_end(const claim_t *claim, lane_t *lane);

/* Borrows an idle lane that is not in `avoided`, begins on it a claim that has a compiled model,
 * and returns it. The edges are still taken from `lane`. claim_end on the borrowed lane gives that
 * back. Returns NULL rather than wait or displace other memory. */
lane_t *claim_aside(const claim_t *claim, lane_t *lane, lane_set_t avoided);

/* Takes `bytes` from the lane's edges, first claiming more room, and perhaps waiting, if need
 * be. */
pipeline_status_t claim_edge(lane_t *lane, size_t bytes, void **out, pipeline_error_t *error);

#endif
