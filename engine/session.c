#include "engine/session.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>

#include "base/memory.h"
#include "base/trace.h"
#include "engine/import.h"
#include "engine/passes/passes.h"
#include "engine/weights.h"

const char *const precision_names[] = {"fp32", "tf32", "fp16", NULL};

static void session_destroy(session_t *session) {
  plan_cache_clear(&session->plans);
  pool_region_destroy(session->weights);
  pool_account_close(session->account);
  graph_destroy(session->program.graph);
  memory_free(session);
}

static void hash_content(const file_content_t *file, char *hex) {
  struct sha256_ctx context;
  uint8_t digest[SHA256_DIGEST_SIZE];
  sha256_init(&context);
  sha256_update(&context, file->bytes, (const uint8_t *)file->data);
  sha256_digest(&context, sizeof digest, digest);
  base16_encode_update(hex, sizeof digest, digest);
}

static pipeline_status_t report_refusals(const graph_t *graph, pipeline_error_t *error) {
  if (!graph->refusal_count) return PIPELINE_OK;
  error_format(error, PIPELINE_UNSUPPORTED, "Tarn does not support ");
  for (size_t i = 0; i < graph->refusal_count; i++) {
    error_append(error, "%s%s", i ? "; " : "", graph->refusals[i]);
  }
  return PIPELINE_UNSUPPORTED;
}

static pipeline_status_t upload_weights(void *context, lane_t *lane, pipeline_error_t *error) {
  session_t *session = context;
  const program_t *program = &session->program;
  pipeline_status_t status =
      pool_claim(session->weights, session->account, POOL_WEIGHTS, session->weight_bytes, error);
  if (status != PIPELINE_OK) return status;
  return weights_upload(program->graph, program->float_type, lane->device, lane->launcher.stream,
                        program->weights, error);
}

/* Frees the file's content as soon as it has been read. */
static pipeline_status_t compile(session_t *session, file_content_t *file, const char *name,
                                 pipeline_error_t *error) {
  runtime_t *runtime = session->runtime;
  program_t *program = &session->program;
  program->float_type = session->options.precision == PRECISION_FP16 ? DTYPE_F16 : DTYPE_F32;
  program->tf32 = session->options.precision == PRECISION_TF32;
  pipeline_status_t status = import_graph(file, &program->graph, error);
  memory_free(file->data);
  file->data = NULL;
  if (!status) status = graph_optimize(program->graph, error);
  if (!status) status = report_refusals(program->graph, error);
  if (status) return status;
  status = weights_place(program->graph, runtime->backend, program->float_type,
                         &session->weight_bytes, error);
  if (!status)
    status = pool_account_open(runtime->pool, "model", name, 0, &session->account, error);
  if (!status)
    status = pool_region_fixed(runtime->pool, session->weight_bytes, &session->weights, error);
  if (status) return status;
  program->weights = pool_region_address(session->weights);
  status = lanes_run(&runtime->lanes, upload_weights, session, error);
  graph_shed_bulk(program->graph);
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

static pipeline_status_t share_or_compile(session_t *fresh, file_content_t *file, const char *name,
                                          session_t **out, pipeline_error_t *error) {
  runtime_t *runtime = fresh->runtime;
  pthread_mutex_lock(&runtime->load_lock);
  *out = share_twin(fresh);
  pipeline_status_t status = *out ? PIPELINE_OK : compile(fresh, file, name, error);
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
                               session_options_t options, session_t **out,
                               pipeline_error_t *error) {
  *out = NULL;
  session_t *fresh = memory_zeroed(1, sizeof *fresh);
  if (!fresh) return error_no_memory(error);
  if (!runtime->backend->computes_in_half) options.precision = PRECISION_FP32;
  *fresh = (session_t){.runtime = runtime, .references = 1, .options = options};
  plan_cache_init(&fresh->plans, &fresh->program, runtime->device, options.graphs);
  trace_begin(TRACE_LOAD, name);
  file_content_t file;
  pipeline_status_t status = import_read_file(path, &file, error);
  if (status == PIPELINE_OK) {
    hash_content(&file, fresh->sha256);
    status = share_or_compile(fresh, &file, name, out, error);
  }
  trace_end();
  memory_free(file.data);
  if (*out != fresh) session_destroy(fresh);
  return status == PIPELINE_OK ? status : error_prefix(error, status, "%s", path);
}

void session_release(session_t *session) {
  if (!session) return;
  runtime_t *runtime = session->runtime;
  pthread_mutex_lock(&runtime->session_lock);
  bool last = --session->references == 0;
  if (last) LIST_REMOVE(session, link);
  pthread_mutex_unlock(&runtime->session_lock);
  if (last) session_destroy(session);
}
