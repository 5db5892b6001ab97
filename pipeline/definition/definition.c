#include "pipeline/definition/definition.h"

#include "base/memory.h"
#include "pipeline/definition/step_type.h"

void definition_destroy(definition_t *definition) {
  if (!definition) return;
  for (size_t i = 0; i < definition->model_count; i++) model_release(definition->models[i]);
  for (size_t i = 0; i < definition->step_count; i++) {
    const step_t *step = definition->steps[i];
    if (step->state) step->type->release(step->state);
  }
  pool_account_close(definition->account);
  runtime_release(definition->runtime);
  arena_clear(&definition->arena);
  memory_free(definition);
}

pipeline_status_t definition_find_model(const definition_t *definition, const char *name,
                                        const model_t **out, pipeline_error_t *error) {
  for (size_t i = 0; i < definition->model_count; i++) {
    *out = definition->models[i];
    if (strcmp((*out)->name, name) == 0) return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_BAD_INPUT, "%s has no model '%s'", definition->name, name);
}

bool definition_has_model(const definition_t *definition, const model_t *model) {
  for (size_t i = 0; definition && i < definition->model_count; i++) {
    if (definition->models[i] == model) return true;
  }
  return false;
}

const step_t *definition_step(const definition_t *definition, const char *name) {
  for (size_t i = 0; definition && i < definition->step_count; i++) {
    if (strcmp(definition->steps[i]->name, name) == 0) return definition->steps[i];
  }
  return NULL;
}

const model_t *slot_model(const slot_t *slot) {
  while (slot && slot->kind == KIND_TENSOR && slot->producer) {
    if (slot->producer->model) return slot->producer->model;
    slot = slot->producer->inputs[0];
  }
  return NULL;
}

pipeline_status_t definition_warm(definition_t *definition, const definition_t *previous,
                                  pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < definition->model_count && !status; i++) {
    status = model_check_fits(definition->models[i], error);
  }
  for (size_t i = 0; i < definition->step_count && !status; i++) {
    step_t *step = definition->steps[i];
    if (step->type->warm) status = step->type->warm(definition, step, previous, error);
  }
  return status;
}
