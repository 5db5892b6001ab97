#include "engine/model.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/trace.h"

static pipeline_status_t open_account(model_t *model, pipeline_error_t *error) {
  const session_t *session = model->session;
  size_t quota = model->options.quota_bytes;
  if (quota && quota <= session->weight_bytes) {
    return error_set(error, PIPELINE_OVER_QUOTA, "its weights take %s, but its quota is %s",
                     size_text(session->weight_bytes).text, size_text(quota).text);
  }
  return pool_account_open(session->runtime->pool, "running model", model->name,
                           quota ? quota - session->weight_bytes : 0, &model->account, error);
}

pipeline_status_t model_open(runtime_t *runtime, const char *path, const char *name,
                             const model_options_t *options, model_t **out,
                             pipeline_error_t *error) {
  *out = NULL;
  model_t *model = memory_zeroed(1, sizeof *model + strlen(name) + 1);
  if (!model) return error_no_memory(error);
  memcpy(model->name, name, strlen(name) + 1);
  model->options = *options;
  pipeline_status_t status =
      session_open(runtime, path, name, options->session, &model->session, error);
  if (status == PIPELINE_OK) status = open_account(model, error);
  if (status != PIPELINE_OK) {
    model_close(model);
    return error_prefix(error, status, "model '%s'", name);
  }
  model->graph = model->session->program.graph;
  *out = model;
  return PIPELINE_OK;
}

void model_close(model_t *model) {
  if (!model) return;
  pool_account_close(model->account);
  session_release(model->session);
  memory_free(model);
}

pipeline_status_t model_begin(model_t *model, lane_t *lane, const plan_key_t *key, model_run_t *run,
                              pipeline_error_t *error) {
  plan_cache_t *plans = &model->session->plans;
  *run = (model_run_t){.model = model, .lane = lane};
  pipeline_status_t status = plan_cache_take(plans, lane, key, &run->cached, error);
  if (status != PIPELINE_OK) return error_prefix(error, status, "model '%s'", model->name);
  run->plan = &run->cached->plan;
  run->scratch_bytes = run->plan->scratch_bytes;
  status = pool_claim(lane->scratch, model->account, POOL_SCRATCH, run->scratch_bytes, error);
  if (status != PIPELINE_OK) {
    plan_cache_give_back(plans, run->cached);
    if (!model->graph->input_count) return status;
    return error_prefix(error, status, "for an input of %s", shape_text(&key->shapes[0]).text);
  }
  trace_begin(TRACE_MODEL, model->name);
  return PIPELINE_OK;
}

view_t model_input(const model_run_t *run, size_t input) {
  return plan_view(&run->plan->inputs[input], pool_region_address(run->lane->scratch));
}

pipeline_status_t model_launch(const model_run_t *run, pipeline_error_t *error) {
  run->model->runs++;
  return plan_cache_launch(&run->model->session->plans, run->cached, run->lane, error);
}

view_t model_result(const model_run_t *run, size_t result) {
  return plan_view(&run->plan->results[result], pool_region_address(run->lane->scratch));
}

void model_end(model_run_t *run) {
  trace_end();
  pool_park(run->lane->scratch, run->lane->launcher.stream);
  plan_cache_give_back(&run->model->session->plans, run->cached);
}
