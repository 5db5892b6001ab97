/* One model, with no YAML. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/change_log.h"
#include "pipeline/api/handle.h"
#include "pipeline/api/queue.h"

static pipeline_status_t read_model_options(const pipeline_session_options_t *given,
                                            model_options_t *out, pipeline_error_t *error) {
  static const char *const switches[] = {"on", "off", NULL};
  int precision = 0;
  int graphs_off = 0;
  pipeline_status_t status =
      read_choice(given->precision, "precision", precision_names, &precision, error);
  if (!status) status = read_choice(given->graphs, "graphs", switches, &graphs_off, error);
  const double wait = given->batch_wait_seconds;
  if (!status &&
      (given->batch_max_rows > BATCHING_ROW_LIMIT || !(wait >= 0 && wait <= BATCHING_WAIT_LIMIT))) {
    status = error_set(error, PIPELINE_BAD_CONFIG,
                       "'batch_max_rows' may be at most %d, and 'batch_wait_seconds' from 0 to %d",
                       BATCHING_ROW_LIMIT, BATCHING_WAIT_LIMIT);
  }
  const bool batching = given->batching || given->batch_max_rows || wait > 0;
  *out = (model_options_t){{precision, !graphs_off},
                           given->quota_bytes,
                           given->pinned,
                           given->lazy,
                           {batching, (int32_t)given->batch_max_rows, wait}};
  return status;
}

/* Planning opens the libraries that a model needs, which takes up to half a second that no request
 * should pay. The shapes are a guess, so it may well fail part of the way. */
static pipeline_status_t open_libraries(void *context, seat_t *seat, pipeline_error_t *error) {
  enum { GUESSED_EXTENT = 64 };
  (void)error;
  const model_t *model = context;
  shape_t shapes[MAX_PORTS];
  for (size_t i = 0; i < model->graph->input_count; i++) {
    shapes[i] = model->graph->inputs[i].shape;
    if (shapes[i].rank < 0) return PIPELINE_OK;
    for (int axis = 0; axis < shapes[i].rank; axis++) {
      if (shapes[i].dims[axis] < 0) shapes[i].dims[axis] = axis ? GUESSED_EXTENT : 1;
    }
  }
  const plan_key_t key = {all_outputs(model->graph, OUTPUT_WHOLE), shapes};
  plan_t plan;
  (void)plan_build(&model->compiled->program, &seat->launcher, &key, &plan, NULL);
  plan_clear(&plan);
  return PIPELINE_OK;
}

static pipeline_status_t open_session(pipeline_session_t *session, const char *path,
                                      const pipeline_session_options_t *options,
                                      pipeline_error_t *error) {
  const char *name = options->name ? options->name : basename(path);
  const service_options_t serving = {options->queue_size, options->threads, options->priority,
                                     options->refuse_late};
  model_options_t model;
  pipeline_status_t status = read_model_options(options, &model, error);
  if (!status) status = runtime_get_for_work(options->device, &session->runtime, error);
  if (!status) {
    status = service_start(&session->service, name, session->runtime, &serving,
                           model.batching.enabled, error);
  }
  if (!status) {
    status =
        pool_account_open(session->runtime->pool, "session", name, 0, &session->account, error);
  }
  if (!status) status = model_open(session->runtime, path, name, &model, &session->model, error);
  if (!status) status = model_check_fits(session->model, error);
  if (!status) status = models_check_pins(name, &session->model, 1, error);
  if (!status && !model.lazy) {
    status = seats_run_load(&session->runtime->seats, session->account, open_libraries,
                            session->model, error);
  }
  if (!status) model_set_pinning(session->model, true);
  return status ? status : counters_follow(&session->service.counters, &session->model, 1, error);
}

static void destroy(service_t *service) {
  pipeline_session_t *session = (pipeline_session_t *)service;
  service_clear(service);
  model_release(session->model);
  pool_account_close(session->account);
  runtime_release(session->runtime);
  memory_free(session);
}

pipeline_status_t pipeline_session_open(const char *onnx_path,
                                        const pipeline_session_options_t *options,
                                        pipeline_session_t **out, pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!onnx_path || !out) return error_null_argument(error);
  pipeline_session_options_t own;
  pipeline_status_t status =
      read_sized(&own, sizeof own, options, "pipeline_session_options_t", error);
  if (status != PIPELINE_OK) return status;
  pipeline_session_t *session = memory_zeroed(1, sizeof *session);
  if (!session) return error_no_memory(error);
  service_init(&session->service, answer_with_session, destroy);
  pipeline_error_t cause;
  if (!error) error = &cause; /* For the log. */
  const double start = monotonic_seconds();
  status = open_session(session, onnx_path, &own, error);
  if (!process_is_inherited()) {
    log_change(NULL, &(definition_source_t){onnx_path}, start, status, error);
  }
  if (status != PIPELINE_OK) {
    destroy(&session->service);
    return status;
  }
  *out = session;
  return PIPELINE_OK;
}

pipeline_session_t *pipeline_session_retain(pipeline_session_t *session) {
  if (session) session->service.references++;
  return session;
}

void pipeline_session_release(pipeline_session_t *session) {
  if (session) service_release(&session->service);
}

/* ---- Requests -------------------------------------------------------------------------------- */

pipeline_status_t pipeline_session_run(pipeline_session_t *session,
                                       const pipeline_request_t *request, pipeline_result_t **out,
                                       pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!session || !request || !out) return error_null_argument(error);
  return service_run(&session->service, request, out, error);
}

pipeline_status_t pipeline_session_submit(pipeline_session_t *session,
                                          const pipeline_request_t *request,
                                          pipeline_callback_t *callback, void *context,
                                          uint64_t *id, pipeline_error_t *error) {
  if (id) *id = 0;
  if (!session || !request || !callback) return error_null_argument(error);
  return queue_submit(session->service.queue, request, callback, context, id, error);
}

size_t pipeline_session_cancel(pipeline_session_t *session, uint64_t id) {
  return session && !process_is_inherited() ? queue_cancel(session->service.queue, id) : 0;
}
