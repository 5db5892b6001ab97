/* A model is one user's reference to a compiled model. The compiled model is shared, so what can
 * differ between its users is kept here: a name, a quota, a pin, and the account for scratch. */
#ifndef TARN_ENGINE_MODEL_MODEL_H
#define TARN_ENGINE_MODEL_MODEL_H

#include "engine/model/claim.h"

typedef struct model_options {
  compile_options_t compile;
  size_t quota_bytes; /* For the weights and the scratch on all lanes together; 0 for none. */
  bool pinned;        /* Whether the weights are to be kept from eviction; see model_set_pinning. */
  bool lazy;          /* Whether to leave the weights off the device until they are first needed. */
} model_options_t;

typedef struct model {
  LIST_ENTRY(model) link;
  atomic_size_t references;
  compiled_model_t *compiled;
  model_source_t *source;
  const graph_t *graph;
  model_options_t options;
  bool pinning; /* Whether this user's pin is in force. Guarded by the runtime's `compiled_lock`. */
  pool_account_t *account; /* The account that the scratch of this user's runs is charged to. */
  atomic_uint_least64_t runs;
  atomic_uint_least64_t waited_microseconds; /* Time that its runs have spent waiting for memory. */
  char name[];
} model_t;

/* Opens the ONNX file at `path`. On success the caller releases `*out`; on failure it is NULL. Even
 * with `pinned` set, the weights are not pinned until model_set_pinning. */
pipeline_status_t model_open(runtime_t *runtime, const char *path, const char *name,
                             const model_options_t *options, model_t **out,
                             pipeline_error_t *error);
model_t *model_retain(model_t *model);
void model_release(model_t *model);

/* Applies or lifts the pin of a model whose options ask for one. */
void model_set_pinning(model_t *model, bool pinning);
/* True if any user pins the model's compiled model. */
bool model_is_pinned(const model_t *model);

/* Fails if the model's weights could not be on the device even if all other work ended. */
pipeline_status_t model_check_fits(const model_t *model, pipeline_error_t *error);

/* One run of a model. Call model_plan and model_claim; then, all on the lane's stream, write the
 * inputs, call model_launch and copy out the results. Once model_plan has succeeded, model_end must
 * follow. */
typedef struct model_run {
  model_t *model;
  lane_t *lane;
  cached_plan_t *cached;
  const plan_t *plan;
  claim_t claim; /* The caller adds the edges that the run needs before model_claim. */
  bool claimed;
} model_run_t;

/* Starts `*run` with the plan for `key`, which is built if it is not cached. */
pipeline_status_t model_plan(model_t *model, lane_t *lane, const plan_key_t *key, model_run_t *run,
                             pipeline_error_t *error);
/* Takes the run's scratch, edges and weights, waiting for memory if need be. */
pipeline_status_t model_claim(model_run_t *run, pipeline_error_t *error);
/* Where the caller writes an input, in the lane's scratch. Valid from model_claim to model_end. */
view_t model_input(const model_run_t *run, size_t input);
/* Queues the run's kernels. If the model looks up indices that are not known when planning, this
 * also waits for the device, and fails if one was outside its axis. */
pipeline_status_t model_launch(const model_run_t *run, pipeline_error_t *error);
/* Where the run leaves a result that its key wants, by result_index. Valid from model_claim to
 * model_end. */
view_t model_result(const model_run_t *run, size_t result);
/* Ends the run's claim, if it has one, and gives back its plan. It does not wait for the device. */
void model_end(model_run_t *run);

#endif
