/* A pipeline's life: loading, replacing and releasing it. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/handle.h"
#include "pipeline/api/request_trace.h"
#include "pipeline/steps/table.h"

const definition_t *version_take(pipeline_t *pipeline) {
  pthread_mutex_lock(&pipeline->lock);
  const definition_t *definition = pipeline->current;
  pipeline->current_users++;
  pthread_mutex_unlock(&pipeline->lock);
  return definition;
}

void version_give_back(pipeline_t *pipeline, const definition_t *definition) {
  pthread_mutex_lock(&pipeline->lock);
  if (definition == pipeline->current) {
    pipeline->current_users--;
  } else if (--pipeline->previous_users == 0) {
    pthread_cond_signal(&pipeline->drained);
  }
  pthread_mutex_unlock(&pipeline->lock);
}

/* Makes `definition` current, and waits until nothing uses the version that it replaces. */
static void publish(pipeline_t *pipeline, definition_t *definition) {
  pthread_mutex_lock(&pipeline->lock);
  pipeline->current = definition;
  pipeline->previous_users = pipeline->current_users;
  pipeline->current_users = 0;
  while (pipeline->previous_users) pthread_cond_wait(&pipeline->drained, &pipeline->lock);
  pthread_mutex_unlock(&pipeline->lock);
}

/* Turns pinning on or off for the definition's models, except those that `other` has too. `other`
 * may be NULL. */
static void set_pins(const definition_t *definition, const definition_t *other, bool pinning) {
  for (size_t i = 0; i < definition->model_count; i++) {
    if (!definition_has_model(other, definition->models[i])) {
      model_set_pinning(definition->models[i], pinning);
    }
  }
}

static const model_t *first_to_pin(const definition_t *definition,
                                   const compiled_model_t *compiled) {
  for (size_t i = 0; i < definition->model_count; i++) {
    const model_t *model = definition->models[i];
    if (model->compiled == compiled && model->options.pinned) return model;
  }
  return NULL;
}

/* Checks that, with all the definition's pins in place, each model would still have room for its
 * weights. This comes before pinning, which could make other requests fail. */
static pipeline_status_t check_pins_fit(const definition_t *definition, pipeline_error_t *error) {
  size_t added = 0;
  size_t largest_other = 0;
  for (size_t i = 0; i < definition->model_count; i++) {
    const model_t *model = definition->models[i];
    const size_t bytes =
        model_is_pinned(model) ? 0 : round_up(model->compiled->weight_bytes, DEVICE_GRANULE);
    const model_t *pinner = first_to_pin(definition, model->compiled);
    if (pinner == model) added += bytes;
    if (!pinner) largest_other = max_int(largest_other, bytes);
  }
  const pool_totals_t totals = pool_totals(definition->runtime->pool);
  const size_t needed = totals.pinned_bytes + added + largest_other;
  if (!added || needed <= totals.budget_bytes) return PIPELINE_OK;
  return error_set(error, PIPELINE_OVER_BUDGET,
                   "%s needs %s for weights alone (%s that it pins, %s that is pinned already, and "
                   "%s for its largest other model), but the budget is %s",
                   definition->name, size_text(needed).text, size_text(added).text,
                   size_text(totals.pinned_bytes).text, size_text(largest_other).text,
                   size_text(totals.budget_bytes).text);
}

pipeline_status_t pipeline_load(const char *yaml_path, const pipeline_options_t *options,
                                pipeline_t **out, pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!yaml_path || !out) return error_null_argument(error);
  pipeline_options_t own;
  pipeline_status_t status = read_sized(&own, sizeof own, options, "pipeline_options_t", error);
  if (status == PIPELINE_OK) status = process_check(error);
  if (status != PIPELINE_OK) return status;
  pipeline_t *pipeline = memory_zeroed(1, sizeof *pipeline);
  if (!pipeline) return error_no_memory(error);
  pipeline->references = 1;
  pipeline->allow_pdf = own.allow_pdf != 0;
  pthread_mutex_init(&pipeline->replacing, NULL);
  pthread_mutex_init(&pipeline->lock, NULL);
  pthread_cond_init(&pipeline->drained, NULL);
  counters_init(&pipeline->counters);
  pipeline_error_t cause;
  if (!error) error = &cause; /* For the log. */
  const double start = monotonic_seconds();
  trace_begin(TRACE_LOAD, yaml_path);
  const definition_source_t source = {yaml_path, own.device, own.model_folder};
  status = definition_load(&source, &all_steps, &pipeline->current, error);
  if (status == PIPELINE_OK) status = queue_create(pipeline, &own, &pipeline->queue, error);
  if (status == PIPELINE_OK) status = check_pins_fit(pipeline->current, error);
  if (status == PIPELINE_OK) {
    set_pins(pipeline->current, NULL, true);
    status = definition_warm(pipeline->current, NULL, error);
  }
  if (status == PIPELINE_OK) {
    status = counters_follow(&pipeline->counters, pipeline->current, error);
  }
  trace_end();
  trace_change(NULL, &source, start, status, error);
  if (status != PIPELINE_OK) {
    handle_destroy(pipeline);
    return status;
  }
  pipeline->lanes = &pipeline->current->runtime->lanes;
  *out = pipeline;
  return PIPELINE_OK;
}

/* While both versions serve, the weights that differ between them are pinned by neither. So where
 * the budget cannot hold both, they evict each other through the host cache, and no request fails.
 */
static pipeline_status_t replace(pipeline_t *pipeline, definition_source_t source,
                                 pipeline_error_t *error) {
  definition_t *previous = pipeline->current;
  definition_t *fresh = NULL;
  source.previous = previous;
  pipeline_status_t status = definition_load(&source, &all_steps, &fresh, error);
  if (status != PIPELINE_OK) return status;
  for (size_t i = 0; i < fresh->model_count; i++) {
    if (model_is_pinned(fresh->models[i])) model_set_pinning(fresh->models[i], true);
  }
  set_pins(previous, fresh, false);
  status = check_pins_fit(fresh, error);
  if (status == PIPELINE_OK) status = definition_warm(fresh, previous, error);
  if (status == PIPELINE_OK) status = counters_follow(&pipeline->counters, fresh, error);
  if (status != PIPELINE_OK) {
    set_pins(previous, fresh, true);
    definition_destroy(fresh);
    return status;
  }
  publish(pipeline, fresh);
  counters_retire(&pipeline->counters);
  definition_destroy(previous);
  set_pins(fresh, NULL, true);
  return PIPELINE_OK;
}

static pipeline_status_t check_gallery_swap(const definition_t *definition, const char *name,
                                            pipeline_error_t *error) {
  const step_t *step = definition_step(definition, name);
  if (step && step->type == &match_step) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_INPUT, "%s has no 'match' step called '%s'",
                   definition->name, name);
}

/* Each file that comes with the model must have a step to go to. */
static pipeline_status_t check_model_swap(const definition_t *definition,
                                          const definition_source_t *source,
                                          pipeline_error_t *error) {
  const model_t *model = NULL;
  pipeline_status_t status = definition_find_model(definition, source->swap.model, &model, error);
  if (status != PIPELINE_OK) return status;
  bool decoded = false;
  bool matched = false;
  for (size_t i = 0; i < definition->step_count; i++) {
    const step_t *step = definition->steps[i];
    if (!step->input_count || slot_model(step->inputs[0]) != model) continue;
    decoded |= step->words.at != NULL;
    matched |= step->type == &match_step;
  }
  if (source->swap.classes_path && !decoded) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "no step decodes model '%s' with labels or an alphabet", model->name);
  }
  if (!source->swap.gallery_path || matched) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_INPUT, "no step matches model '%s' against a gallery",
                   model->name);
}

static pipeline_status_t change(pipeline_t *pipeline, const definition_source_t *source,
                                pipeline_error_t *error) {
  pipeline_status_t status = process_check(error);
  if (status != PIPELINE_OK) return status;
  pipeline_error_t cause;
  if (!error) error = &cause; /* For the log. */
  const double start = monotonic_seconds();
  pthread_mutex_lock(&pipeline->replacing);
  trace_begin(TRACE_LOAD, source_is_swap(source) ? "swap" : "reload");
  if (source->swap.model) status = check_model_swap(pipeline->current, source, error);
  if (source->swap.step) status = check_gallery_swap(pipeline->current, source->swap.step, error);
  if (status == PIPELINE_OK) status = replace(pipeline, *source, error);
  trace_end();
  pthread_mutex_unlock(&pipeline->replacing);
  trace_change(&pipeline->counters, source, start, status, error);
  return status;
}

pipeline_status_t pipeline_swap_model(pipeline_t *pipeline, const char *model,
                                      const char *onnx_path, const pipeline_swap_options_t *options,
                                      pipeline_error_t *error) {
  if (!pipeline || !model || !onnx_path) return error_null_argument(error);
  pipeline_swap_options_t own;
  pipeline_status_t status =
      read_sized(&own, sizeof own, options, "pipeline_swap_options_t", error);
  const definition_source_t source = {
      .swap = {model, onnx_path, own.classes_path, own.gallery_path, own.ids_path}};
  return status ? status : change(pipeline, &source, error);
}

pipeline_status_t pipeline_swap_gallery(pipeline_t *pipeline, const char *step,
                                        const char *gallery_path, const char *ids_path,
                                        pipeline_error_t *error) {
  if (!pipeline || !step || !gallery_path) return error_null_argument(error);
  const definition_source_t source = {.swap = {.gallery_path = gallery_path, ids_path, step}};
  return change(pipeline, &source, error);
}

pipeline_status_t pipeline_reload(pipeline_t *pipeline, const char *yaml_path,
                                  pipeline_error_t *error) {
  if (!pipeline) return error_null_argument(error);
  return change(pipeline, &(definition_source_t){yaml_path}, error);
}

pipeline_t *pipeline_retain(pipeline_t *pipeline) {
  if (pipeline) pipeline->references++;
  return pipeline;
}

void pipeline_release(pipeline_t *pipeline) {
  if (!pipeline || process_is_inherited() || --pipeline->references) return;
  queue_close(pipeline->queue);
}

void handle_destroy(pipeline_t *pipeline) {
  queue_destroy(pipeline->queue);
  definition_destroy(pipeline->current);
  counters_clear(&pipeline->counters);
  pthread_cond_destroy(&pipeline->drained);
  pthread_mutex_destroy(&pipeline->lock);
  pthread_mutex_destroy(&pipeline->replacing);
  memory_free(pipeline);
}
