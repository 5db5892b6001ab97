/* Taking device memory for a request's work other than a run of a model, under the rules of
 * memory_wait.h. Each function may wait for memory, and takes all that it is asked for or nothing.
 */
#ifndef TARN_ENGINE_MODEL_CLAIM_H
#define TARN_ENGINE_MODEL_CLAIM_H

#include "engine/model/compiled_model.h"
#include "engine/runtime/memory_wait.h"

/* Takes `bytes` from the seat's edges, which hold the tensors that pass between a request's steps.
 */
pipeline_status_t claim_edge(seat_t *seat, size_t bytes, void **out, pipeline_error_t *error);
/* Makes room in the seat's `results` for `bytes`, a sum of edge_size values. They can be claimed
 * only once. */
pipeline_status_t claim_results(seat_t *seat, size_t bytes, pipeline_error_t *error);
/* Brings a model's weights to the device, where they stay until something needs their room. */
pipeline_status_t claim_weights(seat_t *seat, compiled_model_t *compiled, pipeline_error_t *error);

/* What the seat would need in all, with `edge_bytes` and `result_bytes` more than it has taken. */
pool_demand_t claim_demand(const seat_t *seat, size_t edge_bytes, size_t result_bytes);

#endif
