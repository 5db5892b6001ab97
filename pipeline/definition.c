#include "pipeline/definition.h"

#include "base/memory.h"
#include "pipeline/steps/step.h"

void definition_destroy(definition_t *definition) {
  if (!definition) return;
  for (size_t i = 0; i < definition->model_count; i++) model_release(definition->models[i]);
  pool_account_close(definition->account);
  runtime_release(definition->runtime);
  arena_clear(&definition->arena);
  memory_free(definition);
}

model_t *definition_model(const definition_t *definition, const char *name) {
  for (size_t i = 0; i < definition->model_count; i++) {
    if (strcmp(definition->models[i]->name, name) == 0) return definition->models[i];
  }
  return NULL;
}

bool definition_has_model(const definition_t *definition, const model_t *model) {
  return definition && definition_model(definition, model->name) == model;
}

static bool example_fitted(const definition_t *definition, const char *name) {
  for (size_t i = 0; definition && i < definition->step_count; i++) {
    const step_t *step = definition->steps[i];
    if (step->model && strcmp(step->name, name) == 0)
      return ((model_step_settings_t *)step->settings)->example_fits;
  }
  return false;
}

pipeline_status_t definition_warm(definition_t *definition, const definition_t *previous,
                                  pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < definition->model_count && !status; i++)
    status = model_check_fits(definition->models[i], error);
  for (size_t i = 0; i < definition->step_count && !status; i++) {
    step_t *step = definition->steps[i];
    if (!step->model) continue;
    const bool fitted = example_fitted(previous, step->name);
    const bool runs = !step->model->options.lazy && !definition_has_model(previous, step->model);
    ((model_step_settings_t *)step->settings)->example_fits = fitted;
    status = model_step_warm(step, runs, definition->account, error);
    /* Real inputs may be smaller than the example. */
    if ((status == PIPELINE_OVER_BUDGET || status == PIPELINE_OVER_QUOTA) && !fitted)
      status = PIPELINE_OK;
  }
  return status;
}
