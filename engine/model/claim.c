#include "engine/model/claim.h"

#include "base/numbers.h"

static pool_account_t *account_of(const claim_t *claim, const lane_t *lane) {
  return claim->account ? claim->account : lane->edges.account;
}

static pipeline_status_t check(void *context, lane_t *lane, pipeline_error_t *error) {
  const claim_t *claim = context;
  const pool_demand_t demand = {
      .account = account_of(claim, lane),
      .scratch_bytes = claim->scratch_bytes,
      .edge_bytes = round_up(edges_claim_for(&lane->edges, claim->edge_bytes), DEVICE_GRANULE) +
                    round_up(edges_claim_for(&lane->results, claim->result_bytes), DEVICE_GRANULE),
      .weights = claim->compiled && claim->compiled->weight_bytes ? claim->compiled->weights : NULL,
  };
  return pool_check_demand(&demand, error);
}

static void let_go(const claim_t *claim, lane_t *lane) {
  if (!claim->compiled) return;
  pool_park(lane->scratch, lane->launcher.stream);
  pool_let_go(claim->compiled->weights);
}

/* The weights are held first, so that making room cannot evict them, and brought in last, so that
 * a claim that fails has not copied them for nothing. */
static pipeline_status_t take(void *context, lane_t *runner, pipeline_error_t *error) {
  const claim_t *claim = context;
  lane_t *lane = runner->borrower ? runner->borrower : runner;
  const size_t edges_before = lane->edges.claimed;
  const size_t results_before = lane->results.claimed;
  pipeline_status_t status = PIPELINE_OK;
  if (claim->compiled) {
    pool_hold(claim->compiled->weights);
    status = pool_claim(runner->scratch, account_of(claim, lane), POOL_SCRATCH,
                        claim->scratch_bytes, error);
  }
  if (!status) {
    status = edges_set_claim(&lane->edges, edges_claim_for(&lane->edges, claim->edge_bytes), error);
  }
  if (!status) {
    status = edges_set_claim(&lane->results, edges_claim_for(&lane->results, claim->result_bytes),
                             error);
  }
  if (!status && claim->compiled) status = compiled_model_make_resident(claim->compiled, error);
  if (status == PIPELINE_OK) return status;
  edges_set_claim(&lane->edges, edges_before, NULL);
  edges_set_claim(&lane->results, results_before, NULL);
  let_go(claim, runner);
  return status;
}

pipeline_status_t claim_begin(const claim_t *claim, lane_t *lane, pipeline_error_t *error) {
  pipeline_status_t status = lane_claim(lane, check, take, (void *)claim, error);
  if (!status && claim->compiled) {
    lane->device->ops->stream_follow(lane->launcher.stream, claim->compiled->filled);
  }
  return status;
}

lane_t *claim_aside(const claim_t *claim, lane_t *lane, lane_set_t avoided) {
  lane_t *borrowed = lane_borrow(lane, avoided);
  if (!borrowed) return NULL;
  const compiled_model_t *compiled = claim->compiled;
  const size_t more = round_up(edges_claim_for(&lane->edges, claim->edge_bytes), DEVICE_GRANULE) -
                      round_up(lane->edges.claimed, DEVICE_GRANULE) +
                      (compiled->resident ? 0 : round_up(compiled->weight_bytes, DEVICE_GRANULE));
  if (!pool_has_spare(borrowed->scratch, claim->scratch_bytes, more) ||
      take((void *)claim, borrowed, NULL) != PIPELINE_OK) {
    lane_give_back(borrowed);
    return NULL;
  }
  lane->device->ops->stream_follow(borrowed->launcher.stream, compiled->filled);
  return borrowed;
}

void claim_end(const claim_t *claim, lane_t *lane) {
  lane->device->ops->event_record(lane->launcher.stream, claim->compiled->last_run[lane->index]);
  let_go(claim, lane);
  (lane->borrower ? lane_give_back : lane_released)(lane);
}

pipeline_status_t claim_edge(lane_t *lane, size_t bytes, void **out, pipeline_error_t *error) {
  const claim_t claim = {.edge_bytes = edge_size(bytes)};
  const bool has_room = edges_claim_for(&lane->edges, claim.edge_bytes) == lane->edges.claimed;
  pipeline_status_t status = has_room ? PIPELINE_OK : claim_begin(&claim, lane, error);
  return status ? status : edges_take(&lane->edges, bytes, out, error);
}
