/* Moving a session's weights off the device and back. */
#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/trace.h"
#include "engine/model/session.h"
#include "engine/passes/passes.h"
#include "engine/plan/weights.h"

void session_evict(void *context) {
  session_t *session = context;
  runtime_t *runtime = session->runtime;
  device_t *device = runtime->device;
  trace_begin_for_model(TRACE_RESIDENCY, "evict", session->name);
  log_note(PIPELINE_LOG_DEBUG, "model '%s': evicted from %s (%s)", session->name, device->name,
           size_text(session->weight_bytes).text);
  session->resident = false;
  session->evictions++;
  if (host_cache_save(&runtime->host_cache, session, session->program.weights,
                      session->weight_bytes))
    keeper_call(&runtime->keeper);
  device->ops->event_wait(device, session->filled);
  for (int lane = 0; lane < LANE_COUNT; lane++)
    device->ops->event_wait(device, session->last_run[lane]);
  trace_end();
}

void session_shed_bulk(session_t *session) {
  model_files_unmap(session->program.graph->files);
  graph_shed_bulk(session->program.graph);
  session->has_bulk = false;
  memory_trim();
}

static pipeline_status_t upload_from(session_t *session, const graph_t *graph,
                                     pipeline_error_t *error) {
  const runtime_t *runtime = session->runtime;
  const weights_target_t target = {runtime->device, runtime->transfers, session->program.weights,
                                   session->program.float_type};
  return weights_upload(graph, graph->files, &target, error);
}

/* Compiling is deterministic, so the same files give the same weights at the same offsets. */
static pipeline_status_t rebuild_from(session_t *session, model_files_t *files,
                                      pipeline_error_t *error) {
  graph_t *graph = NULL;
  char sha256[SHA256_TEXT];
  size_t bytes = 0;
  pipeline_status_t status = import_graph(files, &graph, sha256, error);
  if (status ? status != PIPELINE_OUT_OF_MEMORY : strcmp(sha256, session->sha256) != 0) {
    status = error_set(
        error, PIPELINE_BAD_MODEL,
        "it was overwritten after it was loaded, so its weights cannot be read again; reload "
        "it, and replace models by renaming");
  }
  if (!status) status = graph_optimize(graph, error);
  if (!status)
    status =
        weights_place(graph, session->runtime->backend, session->program.float_type, &bytes, error);
  if (!status) status = upload_from(session, graph, error);
  graph_destroy(graph);
  model_files_unmap(files);
  memory_trim();
  return status == PIPELINE_OK ? status : error_prefix(error, status, "%s", files->path);
}

/* One user's files may have been overwritten while another's have not. */
static pipeline_status_t rebuild(session_t *session, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_BAD_MODEL;
  model_source_t *source;
  LIST_FOREACH(source, &session->sources, link) {
    status = rebuild_from(session, &source->files, error);
    if (status != PIPELINE_BAD_MODEL) break;
  }
  return status;
}

/* Each piece is mapped, and what it displaces unmapped, while the one before is being copied.
 * A trim may drop the host's copy meanwhile, and a prefetch is not worth reading the files for. */
static pipeline_status_t fill(session_t *session, bool prefetch, pipeline_error_t *error) {
  bool cached = true;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t first = 0; first < session->weight_bytes && !status; first += POOL_FIXED_PIECE) {
    const size_t bytes = min_int(POOL_FIXED_PIECE, session->weight_bytes - first);
    status = pool_claim(session->weights, session->account, POOL_WEIGHTS, first + bytes, error);
    if (status || !cached) continue;
    status = host_cache_restore(&session->runtime->host_cache, session, session->program.weights,
                                first, bytes, &cached, error);
  }
  if (status || cached) return status;
  if (prefetch) return error_set(error, PIPELINE_BUSY, "the host's copy was dropped");
  if (session->file_loads++) {
    log_note(PIPELINE_LOG_INFO, "model '%s': not in the host cache, so its file is read again",
             session->name);
  }
  return session->has_bulk ? upload_from(session, session->program.graph, error)
                           : rebuild(session, error);
}

/* The caller holds `filling`. */
static pipeline_status_t bring_in(session_t *session, bool prefetch, pipeline_error_t *error) {
  const runtime_t *runtime = session->runtime;
  if (session->resident) return PIPELINE_OK;
  pipeline_status_t status = pool_make_room(session->weights, session->account, POOL_WEIGHTS,
                                            session->weight_bytes, error);
  if (status != PIPELINE_OK) return status;
  trace_begin_for_model(TRACE_RESIDENCY, "swap in", session->name);
  status = fill(session, prefetch, error);
  trace_end();
  if (status != PIPELINE_OK) {
    pool_park(session->weights, runtime->transfers);
    return status;
  }
  runtime->device->ops->event_record(runtime->transfers, session->filled);
  if (session->loads++) {
    log_note(PIPELINE_LOG_DEBUG, "model '%s': swapped in to %s", session->name,
             runtime->device->name);
  }
  session->resident = true;
  return PIPELINE_OK;
}

pipeline_status_t session_make_resident(session_t *session, pipeline_error_t *error) {
  if (session->resident || !session->weight_bytes) return PIPELINE_OK;
  pthread_mutex_lock(&session->filling);
  pipeline_status_t status = bring_in(session, false, error);
  pthread_mutex_unlock(&session->filling);
  return status;
}

void session_prefetch(session_t *session) {
  if (session->resident || !host_cache_share(&session->runtime->host_cache, session).pinned_bytes)
    return;
  pool_hold(session->weights);
  if (pthread_mutex_trylock(&session->filling) == 0) {
    if (!session->resident && bring_in(session, true, NULL) == PIPELINE_OK) session->prefetches++;
    pthread_mutex_unlock(&session->filling);
  }
  pool_let_go(session->weights);
}
