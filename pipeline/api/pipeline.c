/* A pipeline's life: loading, replacing and releasing it. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/change_log.h"
#include "pipeline/api/handle.h"
#include "pipeline/api/queue.h"
#include "pipeline/image/device/decoders.h"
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

static pipeline_status_t check_pins_fit(const definition_t *definition, pipeline_error_t *error) {
  return models_check_pins(definition->title, definition->models, definition->model_count, error);
}

static void destroy(service_t *service) {
  pipeline_t *pipeline = (pipeline_t *)service;
  service_clear(service);
  decoders_release(pipeline->decoders);
  definition_destroy(pipeline->current);
  pthread_cond_destroy(&pipeline->drained);
  pthread_mutex_destroy(&pipeline->lock);
  pthread_mutex_destroy(&pipeline->replacing);
  memory_free(pipeline);
}

/* Takes from a config what the program has left to it. */
static void follow_config(pipeline_t *pipeline, const definition_t *definition) {
  if (!pipeline->options.priority) pipeline->service.priority = definition->priority;
  pipeline->service.refuse_late = pipeline->options.refuse_late || definition->refuse_late;
  sequences_follow(pipeline->service.sequences, definition);
}

static pipeline_status_t start_serving(pipeline_t *pipeline, pipeline_error_t *error) {
  const definition_t *definition = pipeline->current;
  bool batches = false;
  for (size_t i = 0; i < definition->model_count; i++) {
    batches |= definition->models[i]->options.batching.enabled;
  }
  const pipeline_status_t status =
      sequences_create(definition->runtime, &pipeline->service.sequences, error);
  if (status != PIPELINE_OK) return status;
  follow_config(pipeline, definition);
  return service_start(&pipeline->service, definition->title, definition->runtime,
                       &pipeline->options, batches, error);
}

pipeline_status_t pipeline_load(const char *yaml_path, const pipeline_options_t *options,
                                pipeline_t **out, pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!yaml_path || !out) return error_null_argument(error);
  pipeline_options_t own;
  pipeline_status_t status = read_sized(&own, sizeof own, options, "pipeline_options_t", error);
  int precision = 0;
  if (!status) status = read_choice(own.precision, "precision", precision_names, &precision, error);
  if (status == PIPELINE_OK) status = process_check(error);
  if (status != PIPELINE_OK) return status;
  pipeline_t *pipeline = memory_zeroed(1, sizeof *pipeline);
  if (!pipeline) return error_no_memory(error);
  service_init(&pipeline->service, answer_with_pipeline, destroy);
  pipeline->options =
      (service_options_t){own.queue_size, own.threads, own.priority, own.refuse_late};
  pipeline->allow_pdf = own.allow_pdf != 0;
  pthread_mutex_init(&pipeline->replacing, NULL);
  pthread_mutex_init(&pipeline->lock, NULL);
  pthread_cond_init(&pipeline->drained, NULL);
  pipeline_error_t cause;
  if (!error) error = &cause; /* For the log. */
  const double start = monotonic_seconds();
  trace_begin(TRACE_LOAD, yaml_path);
  const definition_source_t source = {
      yaml_path, own.device, own.model_folder, .title = own.name,
      .model_overrides = {own.precision != NULL, precision, own.lazy != 0}};
  status = definition_load(&source, &all_steps, &pipeline->current, error);
  if (!status) status = decoders_get(pipeline->current->runtime, &pipeline->decoders, error);
  if (status == PIPELINE_OK) status = start_serving(pipeline, error);
  if (status == PIPELINE_OK) status = check_pins_fit(pipeline->current, error);
  if (status == PIPELINE_OK) {
    set_pins(pipeline->current, NULL, true);
    status = definition_warm(pipeline->current, NULL, error);
  }
  if (status == PIPELINE_OK) {
    status = counters_follow(&pipeline->service.counters, pipeline->current->models,
                             pipeline->current->model_count, error);
  }
  trace_end();
  log_change(NULL, &source, start, status, error);
  if (status != PIPELINE_OK) {
    destroy(&pipeline->service);
    return status;
  }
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
  if (status == PIPELINE_OK) {
    status = counters_follow(&pipeline->service.counters, fresh->models, fresh->model_count, error);
  }
  if (status != PIPELINE_OK) {
    set_pins(previous, fresh, true);
    definition_destroy(fresh);
    return status;
  }
  follow_config(pipeline, fresh);
  publish(pipeline, fresh);
  counters_retire(&pipeline->service.counters);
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
  log_change(&pipeline->service.counters, source, start, status, error);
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
  if (pipeline) pipeline->service.references++;
  return pipeline;
}

void pipeline_release(pipeline_t *pipeline) {
  if (pipeline) service_release(&pipeline->service);
}

/* ---- Requests -------------------------------------------------------------------------------- */

pipeline_status_t pipeline_run(pipeline_t *pipeline, const pipeline_request_t *request,
                               pipeline_result_t **out, pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!pipeline || !request || !out) return error_null_argument(error);
  return service_run(&pipeline->service, request, out, error);
}

pipeline_status_t pipeline_submit(pipeline_t *pipeline, const pipeline_request_t *request,
                                  pipeline_callback_t *callback, void *context, uint64_t *id,
                                  pipeline_error_t *error) {
  if (id) *id = 0;
  if (!pipeline || !request || !callback) return error_null_argument(error);
  return queue_submit(pipeline->service.queue, request, callback, context, id, error);
}

size_t pipeline_cancel(pipeline_t *pipeline, uint64_t id) {
  return pipeline && !process_is_inherited() ? queue_cancel(pipeline->service.queue, id) : 0;
}

bool pipeline_close_sequence(pipeline_t *pipeline, const char *sequence) {
  return pipeline && sequence && !process_is_inherited() &&
         sequences_close(pipeline->service.sequences, sequence);
}
