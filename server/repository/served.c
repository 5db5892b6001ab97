#include "server/repository/served.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/common/settings.h"

/* What a model with free first axes and no configured limit tells clients. It takes more. */
enum { USUAL_BATCH_SIZE = 256 };

/* Whether the handle of `previous` was opened with the options that `served` needs. */
static bool has_same_options(const served_t *served, const served_t *previous) {
  const json_t *tree = served->config->tree;
  return previous && text_is(served->path, previous->path) &&
         (tree == previous->config->tree || json_equal(tree, previous->config->tree));
}

static pipeline_status_t open_pipeline(served_t *served, const source_t *source,
                                       const served_t *previous, pipeline_error_t *error) {
  if (has_same_options(served, previous)) {
    served->pipeline = pipeline_retain(previous->pipeline);
    return pipeline_reload(served->pipeline, NULL, error);
  }
  const pipeline_options_t options = {.size = sizeof options,
                                      .device = settings.device,
                                      .model_folder = settings.model_folder,
                                      .queue_size = served->config->queue_size,
                                      .allow_pdf = settings.allow_pdf,
                                      .name = source->title,
                                      .priority = served->config->priority,
                                      .lazy = true};
  return pipeline_load(source->path, &options, &served->pipeline, error);
}

static pipeline_status_t open_session(served_t *served, const source_t *source,
                                      pipeline_error_t *error) {
  const model_config_t *config = served->config;
  const pipeline_session_options_t options = {
      .size = sizeof options,
      .device = settings.device,
      .name = source->title,
      .precision = settings.precision,
      .lazy = true,
      .batching = config->batches,
      .batch_max_rows = config->batches ? MAX(config->max_batch_size, 0) : 0,
      .batch_wait_seconds = (double)config->delay_microseconds / 1e6,
      .queue_size = config->queue_size,
      .priority = config->priority};
  return pipeline_session_open(source->path, &options, &served->session, error);
}

static bool open_handle(served_t *served, const source_t *source, const served_t *previous,
                        failure_t *failure) {
  pipeline_error_t error;
  pipeline_result_t *report = NULL;
  const bool opened = source->is_pipeline
                          ? !open_pipeline(served, source, previous, &error) &&
                                !pipeline_describe(served->pipeline, &report, &error)
                          : !open_session(served, source, &error) &&
                                !pipeline_session_describe(served->session, &report, &error);
  if (!opened) return fail_invalid(failure, "%s", error.message);
  served->description = json_loads(pipeline_result_json(report), 0, NULL);
  pipeline_result_release(report);
  /* The description has the model's hash. An unchanged session goes on, and so do its metrics. */
  if (served->session && has_same_options(served, previous) &&
      json_equal(served->description, previous->description)) {
    pipeline_session_release(served->session);
    served->session = pipeline_session_retain(previous->session);
  }
  return served->description || fail_no_memory(failure);
}

static bool all_have_free_rows(const ports_t *ports) {
  for (const port_t *port = ports->at; port < ports->at + ports->count; port++) {
    if (port->shape.rank < 2 || port->shape.dims[0] >= 0) return false;
  }
  return ports->count;
}

static int64_t batch_size_of(const served_t *served) {
  if (served->pipeline) return 0;
  if (served->config->max_batch_size >= 0) return served->config->max_batch_size;
  const bool declares_ports = pbtxt_value(served->config->tree, "input");
  return !declares_ports && all_have_free_rows(&served->inputs) &&
                 all_have_free_rows(&served->outputs)
             ? USUAL_BATCH_SIZE
             : 0;
}

bool served_open(const source_t *source, const model_config_t *config, const served_t *previous,
                 served_t *out, failure_t *failure) {
  *out = (served_t){source->version, .path = strdup(source->path), config,
                    .record = previous ? record_retain(previous->record) : record_create()};
  snprintf(out->version_text, sizeof out->version_text, "%" PRId64, source->version);
  if (!out->path || !out->record) return fail_no_memory(failure);
  const model_config_t *declared = source->is_pipeline ? NULL : config;
  if (!open_handle(out, source, previous, failure) ||
      !ports_read(out->description, false, declared, source->folder, &out->inputs, failure) ||
      !ports_read(out->description, true, declared, source->folder, &out->outputs, failure)) {
    return false;
  }
  out->max_batch_size = batch_size_of(out);
  return true;
}

void served_close(served_t *served) {
  pipeline_release(served->pipeline);
  pipeline_session_release(served->session);
  ports_clear(&served->inputs);
  ports_clear(&served->outputs);
  json_decref(served->description);
  record_release(served->record);
  free(served->path);
}

pipeline_status_t served_submit(const served_t *served, const pipeline_request_t *request,
                                pipeline_callback_t *callback, void *context, uint64_t *id,
                                pipeline_error_t *error) {
  return served->pipeline
             ? pipeline_submit(served->pipeline, request, callback, context, id, error)
             : pipeline_session_submit(served->session, request, callback, context, id, error);
}

void served_cancel(const served_t *served, uint64_t id) {
  pipeline_cancel(served->pipeline, id);
  pipeline_session_cancel(served->session, id);
}

pipeline_model_stats_t served_account(const served_t *served, const char *model) {
  pipeline_model_stats_t stats = {sizeof stats};
  if (served->pipeline) pipeline_model_account(served->pipeline, model, &stats, NULL);
  if (served->session) pipeline_session_account(served->session, &stats, NULL);
  return stats;
}
