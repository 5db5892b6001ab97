/* A fleet is what a stream of load is sent to: pipelines or sessions that all take the same inputs.
 * It hides which of the two they are, so that each kind of load is written once. */
#ifndef TARN_BENCH_LOAD_FLEET_H
#define TARN_BENCH_LOAD_FLEET_H

#include "bench/load/common.h"

/* One of the two is set. */
typedef struct member {
  pipeline_t *pipeline;
  pipeline_session_t *session;
} member_t;

typedef struct fleet {
  member_t *members;
  size_t member_count;
  pipeline_input_t *inputs;
  size_t input_count;
  json_t *models; /* The names of the models whose accounts are read, in each pipeline. */
} fleet_t;

/* Sums over the fleet's models, of the members of pipeline_model_stats_t with these names. */
typedef struct tally {
  uint64_t runs, batched_requests, hits, misses, loads, file_loads, graphs_built, resident;
} tally_t;

/* Opens the members on several threads, and sends each of them each input once. A fleet lasts until
 * the process ends. The order has:
 *   paths     Configs, or ONNX files for sessions.
 *   inputs    Image files.
 *   form      How they are sent: "pixels", "encoded" or "tensor". Tensors lie on the device, and go
 *             to sessions, which run in fp16 with batching.
 *   maker     For tensors, a config whose one output is an image's tensor.
 *   models    For pipelines, the models whose accounts are read. */
fleet_t *fleet_open(const char *device, json_t *order);

pipeline_status_t member_run(const member_t *member, const pipeline_request_t *request,
                             pipeline_result_t **out, pipeline_error_t *error);
pipeline_status_t member_submit(const member_t *member, const pipeline_request_t *request,
                                pipeline_callback_t *callback, void *context,
                                pipeline_error_t *error);

tally_t fleet_tally(const fleet_t *fleet);
/* How many different models Tarn holds on the device, or 0 if the fleet is of sessions. */
size_t fleet_models_held(const fleet_t *fleet);

#endif
