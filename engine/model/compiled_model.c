#include "engine/model/compiled_model.h"

#include <stdio.h>

#include "base/float_mode.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/trace.h"
#include "engine/model/claim.h"
#include "engine/passes/passes.h"
#include "engine/plan/weights.h"

const char *const precision_names[] = {"fp32", "tf32", "fp16", NULL};

static void compiled_model_destroy(compiled_model_t *compiled) {
  runtime_t *runtime = compiled->runtime;
  device_t *device = runtime->device;
  if (compiled->loads) device->ops->event_wait(device, compiled->filled);
  if (compiled->host_entry.region) host_cache_remove(&runtime->host_cache, &compiled->host_entry);
  pool_region_destroy(compiled->weights);
  plan_cache_clear(&compiled->plans);
  device->ops->event_destroy(device, compiled->filled);
  for (int lane = 0; lane < LANE_COUNT; lane++) {
    device->ops->event_destroy(device, compiled->last_run[lane]);
  }
  pool_account_close(compiled->account);
  graph_destroy(compiled->program.graph);
  /* A source is left only if this compiled model was never given to a user. */
  source_release(LIST_FIRST(&compiled->sources));
  pthread_mutex_destroy(&compiled->filling);
  memory_free(compiled);
  runtime_release(runtime);
}

static pipeline_status_t report_refusals(const graph_t *graph, pipeline_error_t *error) {
  if (!graph->refusal_count) return PIPELINE_OK;
  error_format(error, PIPELINE_UNSUPPORTED, "Tarn does not support ");
  for (size_t i = 0; i < graph->refusal_count; i++) {
    error_append(error, "%s%s", i ? "; " : "", graph->refusals[i]);
  }
  return PIPELINE_UNSUPPORTED;
}

static pipeline_status_t reserve_weights(compiled_model_t *compiled, const char *name,
                                         pipeline_error_t *error) {
  runtime_t *runtime = compiled->runtime;
  device_t *device = runtime->device;
  pipeline_status_t status = device->ops->event_create_sleeping(device, &compiled->filled, error);
  for (int lane = 0; lane < LANE_COUNT && !status; lane++) {
    status = device->ops->event_create(device, &compiled->last_run[lane], error);
  }
  if (!status) {
    status = pool_account_open(runtime->pool, "model", name, 0, &compiled->account, error);
  }
  if (!status) {
    status = pool_region_fixed(runtime->pool, compiled->weight_bytes, &compiled->weights, error);
  }
  if (status) return status;
  compiled->program.weights = pool_region_address(compiled->weights);
  compiled->host_entry =
      (host_entry_t){compiled->weights, compiled->weight_bytes, &compiled->resident};
  host_cache_add(&runtime->host_cache, &compiled->host_entry);
  pool_make_evictable(compiled->weights, compiled_model_evict, compiled);
  return PIPELINE_OK;
}

static pipeline_status_t upload_if_it_fits(void *context, seat_t *seat, pipeline_error_t *error) {
  const pipeline_status_t status = claim_weights(seat, context, error);
  return status == PIPELINE_OVER_BUDGET ? PIPELINE_OK : status;
}

static pipeline_status_t compile(compiled_model_t *compiled, const char *name, bool lazy,
                                 pipeline_error_t *error) {
  runtime_t *runtime = compiled->runtime;
  program_t *program = &compiled->program;
  program->float_type = compiled->options.precision == PRECISION_FP16 ? DTYPE_F16 : DTYPE_F32;
  program->tf32 = compiled->options.precision == PRECISION_TF32;
  compiled->has_bulk = true;
  pipeline_status_t status = graph_optimize(program->graph, error);
  if (!status) status = report_refusals(program->graph, error);
  if (!status) {
    status = weights_place(program->graph, runtime->backend, program->float_type,
                           &compiled->weight_bytes, error);
  }
  if (!status) status = reserve_weights(compiled, name, error);
  if (!status && !lazy) {
    status = seats_run_load(&runtime->seats, compiled->account, upload_if_it_fits, compiled, error);
  }
  compiled_model_shed_bulk(compiled);
  return status;
}

static compiled_model_t *share_twin(const compiled_model_t *wanted) {
  runtime_t *runtime = wanted->runtime;
  pthread_mutex_lock(&runtime->compiled_lock);
  compiled_model_t *compiled;
  LIST_FOREACH(compiled, &runtime->compiled_models, link) {
    if (strcmp(compiled->sha256, wanted->sha256) != 0 ||
        compiled->options.precision != wanted->options.precision ||
        compiled->options.graphs != wanted->options.graphs) {
      continue;
    }
    compiled->references++;
    break;
  }
  pthread_mutex_unlock(&runtime->compiled_lock);
  return compiled;
}

static pipeline_status_t share_or_compile(compiled_model_t *fresh, const char *name, bool lazy,
                                          compiled_model_t **out, pipeline_error_t *error) {
  runtime_t *runtime = fresh->runtime;
  pthread_mutex_lock(&runtime->load_lock);
  *out = share_twin(fresh);
  pipeline_status_t status = *out ? PIPELINE_OK : compile(fresh, name, lazy, error);
  if (!*out && status == PIPELINE_OK) {
    pthread_mutex_lock(&runtime->compiled_lock);
    LIST_INSERT_HEAD(&runtime->compiled_models, fresh, link);
    pthread_mutex_unlock(&runtime->compiled_lock);
    *out = fresh;
  }
  pthread_mutex_unlock(&runtime->load_lock);
  return status;
}

pipeline_status_t compiled_model_open(runtime_t *runtime, const char *path, const char *name,
                                      compile_options_t options, bool lazy, compiled_model_t **out,
                                      model_source_t **source, pipeline_error_t *error) {
  *out = NULL;
  compiled_model_t *fresh = memory_zeroed(1, sizeof *fresh);
  if (!fresh) return error_no_memory(error);
  if (!runtime->backend->computes_in_half) options.precision = PRECISION_FP32;
  *fresh =
      (compiled_model_t){.runtime = runtime_retain(runtime), .references = 1, .options = options};
  snprintf(fresh->name, sizeof fresh->name, "%s", name);
  pthread_mutex_init(&fresh->filling, NULL);
  plan_cache_init(&fresh->plans, &fresh->program, fresh->name, runtime->device, runtime->pool,
                  options.graphs);
  trace_begin_for_model(TRACE_LOAD, "load", name);
  const fenv_t mode = float_mode_reset();
  pipeline_status_t status = sources_open(&fresh->sources, path, source, error);
  if (!status) {
    status = import_graph(&(*source)->files, &fresh->program.graph, fresh->sha256, error);
  }
  if (!status) status = share_or_compile(fresh, name, lazy, out, error);
  if (!status && *out != fresh) {
    pthread_mutex_lock(&(*out)->filling);
    *source = sources_adopt(&(*out)->sources, *source);
    pthread_mutex_unlock(&(*out)->filling);
  }
  float_mode_restore(&mode);
  trace_end();
  if (status == PIPELINE_OK) {
    log_note(PIPELINE_LOG_INFO, "model '%s': %s %s on %s (%s, %s, sha256 %.12s)", name,
             *out == fresh ? "loaded" : "shares the loaded", path, runtime->device->name,
             size_text((*out)->weight_bytes).text, precision_names[options.precision],
             (*out)->sha256);
  }
  if (status != PIPELINE_OK) *source = NULL;
  if (*out != fresh) compiled_model_destroy(fresh);
  if (status != PIPELINE_OK) memory_trim();
  return status == PIPELINE_OK ? status : error_prefix(error, status, "%s", path);
}

void compiled_model_release(compiled_model_t *compiled, model_source_t *source) {
  if (!compiled) return;
  pthread_mutex_lock(&compiled->filling);
  source_release(source);
  pthread_mutex_unlock(&compiled->filling);
  runtime_t *runtime = compiled->runtime;
  pthread_mutex_lock(&runtime->compiled_lock);
  bool last = --compiled->references == 0;
  if (last) LIST_REMOVE(compiled, link);
  pthread_mutex_unlock(&runtime->compiled_lock);
  if (!last) return;
  compiled_model_destroy(compiled);
  memory_trim();
}
