/* One user's reference to a session: its name, its quota, and the account of its scratch. */
#ifndef TARN_ENGINE_MODEL_H
#define TARN_ENGINE_MODEL_H

#include "engine/session.h"

typedef struct model_options {
  session_options_t session;
  size_t quota_bytes; /* For the weights and the scratch on all lanes together; 0 for none. */
  bool pinned;
} model_options_t;

typedef struct model {
  session_t *session;
  const graph_t *graph;
  model_options_t options;
  pool_account_t *account;
  atomic_uint_least64_t runs;
  char name[];
} model_t;

pipeline_status_t model_open(runtime_t *runtime, const char *path, const char *name,
                             const model_options_t *options, model_t **out,
                             pipeline_error_t *error);
void model_close(model_t *model);

/* One run. Between model_begin and model_end, and all on the lane's stream: write the inputs,
 * launch, and copy out the results. */
typedef struct model_run {
  model_t *model;
  lane_t *lane;
  cached_plan_t *cached;
  const plan_t *plan;
  size_t scratch_bytes; /* Set even if that much could not be had. */
} model_run_t;

/* Finds the plan and claims its scratch. On failure there is nothing to end. */
pipeline_status_t model_begin(model_t *model, lane_t *lane, const plan_key_t *key, model_run_t *run,
                              pipeline_error_t *error);
view_t model_input(const model_run_t *run, size_t input);
pipeline_status_t model_launch(const model_run_t *run, pipeline_error_t *error);
view_t model_result(const model_run_t *run, size_t result);
void model_end(model_run_t *run);

#endif
