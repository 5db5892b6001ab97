/* One user's reference to a compiled model: its name, its quota, its pin, and the account of its
 * scratch.
 */
#ifndef TARN_ENGINE_MODEL_MODEL_H
#define TARN_ENGINE_MODEL_MODEL_H

#include "engine/model/claim.h"

typedef struct model_options {
  compile_options_t compile;
  size_t quota_bytes; /* For the weights and the scratch on all lanes together; 0 for none. */
  bool pinned;
  bool lazy;
} model_options_t;

typedef struct model {
  LIST_ENTRY(model) link;
  atomic_size_t references;
  compiled_model_t *compiled;
  model_source_t *source;
  const graph_t *graph;
  model_options_t options;
  bool pinning;
  pool_account_t *account;
  atomic_uint_least64_t runs;
  atomic_uint_least64_t waited_microseconds;
  char name[];
} model_t;

/* It does not pin yet; see model_set_pinning. */
pipeline_status_t model_open(runtime_t *runtime, const char *path, const char *name,
                             const model_options_t *options, model_t **out,
                             pipeline_error_t *error);
model_t *model_retain(model_t *model);
void model_release(model_t *model);

/* Applies or lifts the pin of a model whose options ask for one. */
void model_set_pinning(model_t *model, bool pinning);
/* True if any user pins the model's compiled model. */
bool model_is_pinned(const model_t *model);

/* Fails if its weights could never be on the device. */
pipeline_status_t model_check_fits(const model_t *model, pipeline_error_t *error);

/* One run: plan, claim, and then, all on the lane's stream, write the inputs, launch, and copy out
 * the results. Once it is planned it must be ended. */
typedef struct model_run {
  model_t *model;
  lane_t *lane;
  cached_plan_t *cached;
  const plan_t *plan;
  claim_t claim; /* Add the edges that the run needs before claiming. */
  bool claimed;
} model_run_t;

pipeline_status_t model_plan(model_t *model, lane_t *lane, const plan_key_t *key, model_run_t *run,
                             pipeline_error_t *error);
pipeline_status_t model_claim(model_run_t *run, pipeline_error_t *error);
view_t model_input(const model_run_t *run, size_t input);
/* It waits for the device if the model looks up computed indices, to say whether one was wrong. */
pipeline_status_t model_launch(const model_run_t *run, pipeline_error_t *error);
view_t model_result(const model_run_t *run, size_t result);
void model_end(model_run_t *run);

#endif
