#include "engine/model/model.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/trace.h"

static pipeline_status_t open_account(model_t *model, pipeline_error_t *error) {
  const compiled_model_t *compiled = model->compiled;
  size_t quota = model->options.quota_bytes;
  if (quota && quota <= compiled->weight_bytes) {
    return error_set(error, PIPELINE_OVER_QUOTA, "its weights take %s, but its quota is %s",
                     size_text(compiled->weight_bytes).text, size_text(quota).text);
  }
  return pool_account_open(compiled->runtime->pool, "running model", model->name,
                           quota ? quota - compiled->weight_bytes : 0, &model->account, error);
}

pipeline_status_t model_open(runtime_t *runtime, const char *path, const char *name,
                             const model_options_t *options, model_t **out,
                             pipeline_error_t *error) {
  *out = NULL;
  model_t *model = memory_zeroed(1, sizeof *model + strlen(name) + 1);
  if (!model) return error_no_memory(error);
  memcpy(model->name, name, strlen(name) + 1);
  model->references = 1;
  model->options = *options;
  pipeline_status_t status =
      compiled_model_open(runtime, path, name, options->compile, options->lazy, &model->compiled,
                          &model->source, error);
  if (status == PIPELINE_OK) status = open_account(model, error);
  if (status != PIPELINE_OK) {
    model_release(model);
    return error_prefix(error, status, "model '%s'", name);
  }
  model->graph = model->compiled->program.graph;
  pthread_mutex_lock(&runtime->compiled_lock);
  LIST_INSERT_HEAD(&model->compiled->users, model, link);
  pthread_mutex_unlock(&runtime->compiled_lock);
  *out = model;
  return PIPELINE_OK;
}

model_t *model_retain(model_t *model) {
  model->references++;
  return model;
}

void model_release(model_t *model) {
  if (!model || --model->references) return;
  if (model->graph) {
    model_set_pinning(model, false);
    pthread_mutex_lock(&model->compiled->runtime->compiled_lock);
    LIST_REMOVE(model, link);
    pthread_mutex_unlock(&model->compiled->runtime->compiled_lock);
  }
  pool_account_close(model->account);
  compiled_model_release(model->compiled, model->source);
  memory_free(model);
}

void model_set_pinning(model_t *model, bool pinning) {
  compiled_model_t *compiled = model->compiled;
  pinning = pinning && model->options.pinned && compiled->weight_bytes;
  pthread_mutex_lock(&compiled->runtime->compiled_lock);
  pool_pin(compiled->weights, pinning - model->pinning);
  model->pinning = pinning;
  pthread_mutex_unlock(&compiled->runtime->compiled_lock);
}

bool model_is_pinned(const model_t *model) {
  const compiled_model_t *compiled = model->compiled;
  pthread_mutex_lock(&compiled->runtime->compiled_lock);
  const model_t *user = LIST_FIRST(&compiled->users);
  while (user && !user->pinning) user = LIST_NEXT(user, link);
  pthread_mutex_unlock(&compiled->runtime->compiled_lock);
  return user != NULL;
}

pipeline_status_t model_check_fits(const model_t *model, pipeline_error_t *error) {
  const compiled_model_t *compiled = model->compiled;
  return pool_check_demand(
      &(pool_demand_t){model->account,
                       .weights = compiled->weight_bytes ? compiled->weights : NULL},
      error);
}

pipeline_status_t model_plan(model_t *model, lane_t *lane, const plan_key_t *key, model_run_t *run,
                             pipeline_error_t *error) {
  *run = (model_run_t){.model = model, .lane = lane};
  pipeline_status_t status =
      plan_cache_take(&model->compiled->plans, lane, key, &run->cached, error);
  if (status != PIPELINE_OK) return error_prefix(error, status, "model '%s'", model->name);
  run->plan = &run->cached->plan;
  run->claim = (claim_t){model->account, model->compiled, run->plan->scratch_bytes};
  trace_begin(TRACE_MODEL, model->name);
  return PIPELINE_OK;
}

pipeline_status_t model_claim(model_run_t *run, pipeline_error_t *error) {
  const double before = run->lane->waited_seconds;
  pipeline_status_t status = claim_begin(&run->claim, run->lane, error);
  run->model->waited_microseconds += (uint64_t)((run->lane->waited_seconds - before) * 1e6);
  run->claimed = status == PIPELINE_OK;
  if (run->claimed || !run->model->graph->input_count) return status;
  return error_prefix(error, status, "for an input of %s",
                      shape_text(&run->plan->key.shapes[0]).text);
}

view_t model_input(const model_run_t *run, size_t input) {
  return plan_view(&run->plan->inputs[input], pool_region_address(run->lane->scratch));
}

static pipeline_status_t check_indices(const model_run_t *run, pipeline_error_t *error) {
  lane_t *lane = run->lane;
  const view_t word = plan_view(&run->plan->fault, pool_region_address(lane->scratch));
  arena_t arena = {0};
  char *copy = NULL;
  int32_t code = 0;
  pipeline_status_t status = lane_download(lane, word.data, sizeof code, &arena, &copy, error);
  if (!status) memcpy(&code, copy, sizeof code);
  arena_clear(&arena);
  if (status || !code) return status;
  const node_t *node = &run->model->graph->nodes[code - 1];
  return error_set(error, PIPELINE_BAD_INPUT,
                   "model '%s': %s node '%s': an index is outside its axis", run->model->name,
                   node->type, node->name);
}

pipeline_status_t model_launch(const model_run_t *run, pipeline_error_t *error) {
  pipeline_status_t status =
      plan_cache_launch(&run->model->compiled->plans, run->cached, run->lane, error);
  return status || run->plan->fault.block < 0 ? status : check_indices(run, error);
}

view_t model_result(const model_run_t *run, size_t result) {
  return plan_view(&run->plan->results[result], pool_region_address(run->lane->scratch));
}

void model_end(model_run_t *run) {
  if (run->claimed) claim_end(&run->claim, run->lane);
  trace_end();
  plan_cache_give_back(&run->model->compiled->plans, run->cached);
}
