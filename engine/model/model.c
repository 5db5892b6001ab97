#include "engine/model/model.h"

#include "base/memory.h"
#include "base/numbers.h"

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
  const pool_demand_t demand = {model->account,
                                .weights = compiled_model_demanded(model->compiled)};
  return pool_check_demand(&demand, error);
}

static const model_t *first_to_pin(model_t *const *models, size_t count,
                                   const compiled_model_t *compiled) {
  for (size_t i = 0; i < count; i++) {
    const model_t *model = models[i];
    if (model->compiled == compiled && model->options.pinned) return model;
  }
  return NULL;
}

pipeline_status_t models_check_pins(const char *owner, model_t *const *models, size_t count,
                                    pipeline_error_t *error) {
  size_t added = 0;
  size_t largest_other = 0;
  for (size_t i = 0; i < count; i++) {
    const model_t *model = models[i];
    const size_t bytes =
        model_is_pinned(model) ? 0 : round_up(model->compiled->weight_bytes, DEVICE_GRANULE);
    const model_t *pinner = first_to_pin(models, count, model->compiled);
    if (pinner == model) added += bytes;
    if (!pinner) largest_other = max_int(largest_other, bytes);
  }
  if (!added) return PIPELINE_OK;
  const pool_totals_t totals = pool_totals(models[0]->compiled->runtime->pool);
  const size_t needed = totals.pinned_bytes + added + largest_other;
  if (needed <= totals.budget_bytes) return PIPELINE_OK;
  return error_set(error, PIPELINE_OVER_BUDGET,
                   "%s needs %s for weights alone (%s that it pins, %s that is pinned already, and "
                   "%s for its largest other model), but the budget is %s",
                   owner, size_text(needed).text, size_text(added).text,
                   size_text(totals.pinned_bytes).text, size_text(largest_other).text,
                   size_text(totals.budget_bytes).text);
}
