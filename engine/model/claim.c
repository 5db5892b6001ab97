#include "engine/model/claim.h"

#include "base/numbers.h"

pool_demand_t claim_demand(const seat_t *seat, size_t edge_bytes, size_t result_bytes) {
  return (pool_demand_t){
      .account = seat->edges.account,
      .edge_bytes = round_up(edges_claim_for(&seat->edges, edge_bytes), DEVICE_GRANULE) +
                    round_up(edges_claim_for(&seat->results, result_bytes), DEVICE_GRANULE),
  };
}

typedef struct growth {
  edges_t *edges;
  size_t bytes;
} growth_t;

static pipeline_status_t check_growth(void *context, seat_t *seat, pipeline_error_t *error) {
  const growth_t *growth = context;
  const bool results = growth->edges == &seat->results;
  const pool_demand_t demand =
      claim_demand(seat, results ? 0 : growth->bytes, results ? growth->bytes : 0);
  return pool_check_demand(&demand, error);
}

static pipeline_status_t grow(void *context, seat_t *seat, pipeline_error_t *error) {
  (void)seat;
  const growth_t *growth = context;
  return edges_set_claim(growth->edges, edges_claim_for(growth->edges, growth->bytes), error);
}

static pipeline_status_t make_room_in(seat_t *seat, edges_t *edges, size_t bytes,
                                      pipeline_error_t *error) {
  if (edges_claim_for(edges, bytes) == edges->claimed) return PIPELINE_OK;
  return memory_claim(seat, check_growth, grow, &(growth_t){edges, bytes}, error);
}

pipeline_status_t claim_edge(seat_t *seat, size_t bytes, void **out, pipeline_error_t *error) {
  const pipeline_status_t status = make_room_in(seat, &seat->edges, edge_size(bytes), error);
  return status ? status : edges_take(&seat->edges, bytes, out, error);
}

pipeline_status_t claim_results(seat_t *seat, size_t bytes, pipeline_error_t *error) {
  return make_room_in(seat, &seat->results, bytes, error);
}

static pipeline_status_t check_weights(void *context, seat_t *seat, pipeline_error_t *error) {
  const compiled_model_t *compiled = context;
  pool_demand_t demand = claim_demand(seat, 0, 0);
  demand.weights = compiled_model_demanded(compiled);
  return pool_check_demand(&demand, error);
}

static pipeline_status_t take_weights(void *context, seat_t *seat, pipeline_error_t *error) {
  compiled_model_t *compiled = context;
  pool_hold(compiled->weights);
  const pipeline_status_t status = compiled_model_make_resident(compiled, error);
  if (!status) seat->device->ops->stream_follow(seat->launcher.stream, compiled->filled);
  pool_let_go(compiled->weights);
  return status;
}

pipeline_status_t claim_weights(seat_t *seat, compiled_model_t *compiled, pipeline_error_t *error) {
  return memory_claim(seat, check_weights, take_weights, compiled, error);
}
