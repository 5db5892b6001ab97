#include "engine/model/session.h"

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

static void session_destroy(session_t *session) {
  runtime_t *runtime = session->runtime;
  device_t *device = runtime->device;
  if (session->loads) device->ops->event_wait(device, session->filled);
  pool_region_destroy(session->weights);
  host_cache_drop(&runtime->host_cache, session);
  plan_cache_clear(&session->plans);
  device->ops->event_destroy(device, session->filled);
  for (int lane = 0; lane < LANE_COUNT; lane++)
    device->ops->event_destroy(device, session->last_run[lane]);
  pool_account_close(session->account);
  graph_destroy(session->program.graph);
  source_release(LIST_FIRST(&session->sources)); /* Only one that was never opened has any left. */
  pthread_mutex_destroy(&session->filling);
  memory_free(session);
  runtime_release(runtime);
}

static pipeline_status_t report_refusals(const graph_t *graph, pipeline_error_t *error) {
  if (!graph->refusal_count) return PIPELINE_OK;
  error_format(error, PIPELINE_UNSUPPORTED, "Tarn does not support ");
  for (size_t i = 0; i < graph->refusal_count; i++)
    error_append(error, "%s%s", i ? "; " : "", graph->refusals[i]);
  return PIPELINE_UNSUPPORTED;
}

static pipeline_status_t reserve_weights(session_t *session, const char *name,
                                         pipeline_error_t *error) {
  runtime_t *runtime = session->runtime;
  device_t *device = runtime->device;
  pipeline_status_t status = device->ops->event_create(device, &session->filled, error);
  for (int lane = 0; lane < LANE_COUNT && !status; lane++)
    status = device->ops->event_create(device, &session->last_run[lane], error);
  if (!status)
    status = pool_account_open(runtime->pool, "model", name, 0, &session->account, error);
  if (!status)
    status = pool_region_fixed(runtime->pool, session->weight_bytes, &session->weights, error);
  if (status) return status;
  session->program.weights = pool_region_address(session->weights);
  pool_make_evictable(session->weights, session_evict, session);
  return PIPELINE_OK;
}

static pipeline_status_t upload_if_it_fits(void *context, lane_t *lane, pipeline_error_t *error) {
  const claim_t claim = {.session = context};
  pipeline_status_t status = claim_begin(&claim, lane, error);
  if (status == PIPELINE_OK) claim_end(&claim, lane);
  return status == PIPELINE_OVER_BUDGET ? PIPELINE_OK : status;
}

static pipeline_status_t compile(session_t *session, const char *name, bool lazy,
                                 pipeline_error_t *error) {
  runtime_t *runtime = session->runtime;
  program_t *program = &session->program;
  program->float_type = session->options.precision == PRECISION_FP16 ? DTYPE_F16 : DTYPE_F32;
  program->tf32 = session->options.precision == PRECISION_TF32;
  session->has_bulk = true;
  pipeline_status_t status = graph_optimize(program->graph, error);
  if (!status) status = report_refusals(program->graph, error);
  if (!status)
    status = weights_place(program->graph, runtime->backend, program->float_type,
                           &session->weight_bytes, error);
  if (!status) status = reserve_weights(session, name, error);
  if (!status && !lazy)
    status = lanes_run_load(&runtime->lanes, session->account, upload_if_it_fits, session, error);
  session_shed_bulk(session);
  return status;
}

static session_t *share_twin(const session_t *wanted) {
  runtime_t *runtime = wanted->runtime;
  pthread_mutex_lock(&runtime->session_lock);
  session_t *session;
  LIST_FOREACH(session, &runtime->sessions, link) {
    if (strcmp(session->sha256, wanted->sha256) != 0 ||
        session->options.precision != wanted->options.precision ||
        session->options.graphs != wanted->options.graphs) {
      continue;
    }
    session->references++;
    break;
  }
  pthread_mutex_unlock(&runtime->session_lock);
  return session;
}

static pipeline_status_t share_or_compile(session_t *fresh, const char *name, bool lazy,
                                          session_t **out, pipeline_error_t *error) {
  runtime_t *runtime = fresh->runtime;
  pthread_mutex_lock(&runtime->load_lock);
  *out = share_twin(fresh);
  pipeline_status_t status = *out ? PIPELINE_OK : compile(fresh, name, lazy, error);
  if (!*out && status == PIPELINE_OK) {
    pthread_mutex_lock(&runtime->session_lock);
    LIST_INSERT_HEAD(&runtime->sessions, fresh, link);
    pthread_mutex_unlock(&runtime->session_lock);
    *out = fresh;
  }
  pthread_mutex_unlock(&runtime->load_lock);
  return status;
}

pipeline_status_t session_open(runtime_t *runtime, const char *path, const char *name,
                               session_options_t options, bool lazy, session_t **out,
                               model_source_t **source, pipeline_error_t *error) {
  *out = NULL;
  session_t *fresh = memory_zeroed(1, sizeof *fresh);
  if (!fresh) return error_no_memory(error);
  if (!runtime->backend->computes_in_half) options.precision = PRECISION_FP32;
  *fresh = (session_t){.runtime = runtime_retain(runtime), .references = 1, .options = options};
  snprintf(fresh->name, sizeof fresh->name, "%s", name);
  pthread_mutex_init(&fresh->filling, NULL);
  plan_cache_init(&fresh->plans, &fresh->program, fresh->name, runtime->device, options.graphs);
  trace_begin_for_model(TRACE_LOAD, "load", name);
  const fenv_t mode = float_mode_reset();
  pipeline_status_t status = sources_open(&fresh->sources, path, source, error);
  if (!status)
    status = import_graph(&(*source)->files, &fresh->program.graph, fresh->sha256, error);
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
  if (*out != fresh) session_destroy(fresh);
  if (status != PIPELINE_OK) memory_trim();
  return status == PIPELINE_OK ? status : error_prefix(error, status, "%s", path);
}

void session_release(session_t *session, model_source_t *source) {
  if (!session) return;
  pthread_mutex_lock(&session->filling);
  source_release(source);
  pthread_mutex_unlock(&session->filling);
  runtime_t *runtime = session->runtime;
  pthread_mutex_lock(&runtime->session_lock);
  bool last = --session->references == 0;
  if (last) LIST_REMOVE(session, link);
  pthread_mutex_unlock(&runtime->session_lock);
  if (!last) return;
  session_destroy(session);
  memory_trim();
}
