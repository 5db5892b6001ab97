/* Moving a compiled model's weights off the device and back. */
#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/trace.h"
#include "engine/model/compiled_model.h"
#include "engine/passes/passes.h"
#include "engine/plan/weights.h"

/* How much longer weights take to come from their files than from the host cache. */
enum { COST_FROM_FILES = 16 };

static void set_resident(compiled_model_t *compiled, bool resident) {
  __atomic_store_n(&compiled->resident, resident, __ATOMIC_SEQ_CST);
}

void compiled_model_evict(void *context, bool for_room) {
  compiled_model_t *compiled = context;
  runtime_t *runtime = compiled->runtime;
  device_t *device = runtime->device;
  trace_begin_for_model(TRACE_RESIDENCY, "evict", compiled->name);
  log_note(PIPELINE_LOG_DEBUG, "model '%s': evicted from %s (%s)", compiled->name, device->name,
           size_text(compiled->weight_bytes).text);
  set_resident(compiled, false);
  compiled->evictions++;
  device->ops->event_wait(device, compiled->filled);
  const bool locked =
      host_cache_usage(&runtime->host_cache, &compiled->host_entry).page_locked_bytes;
  const bool saved = host_cache_save(&runtime->host_cache, &compiled->host_entry, for_room);
  if (saved && !locked) housekeeper_call(&runtime->housekeeper);
  pool_set_cost(compiled->weights, saved ? 1 : COST_FROM_FILES);
  for (int lane = 0; lane < LANE_COUNT; lane++) {
    device->ops->event_wait(device, compiled->last_run[lane]);
  }
  trace_end();
}

void compiled_model_shed_bulk(compiled_model_t *compiled) {
  model_files_unmap(compiled->program.graph->files);
  graph_shed_bulk(compiled->program.graph);
  compiled->has_bulk = false;
  memory_trim();
}

static pipeline_status_t upload_from(compiled_model_t *compiled, const graph_t *graph,
                                     pipeline_error_t *error) {
  const runtime_t *runtime = compiled->runtime;
  const weights_target_t target = {runtime->device, runtime->transfers, compiled->program.weights,
                                   compiled->program.float_type};
  return weights_upload(graph, graph->files, &target, error);
}

/* Compiling is deterministic, so the same files give the same weights at the same offsets. */
static pipeline_status_t rebuild_from(compiled_model_t *compiled, model_files_t *files,
                                      pipeline_error_t *error) {
  graph_t *graph = NULL;
  char sha256[SHA256_TEXT];
  size_t bytes = 0;
  pipeline_status_t status = import_graph(files, &graph, sha256, error);
  if (status ? status != PIPELINE_OUT_OF_MEMORY : strcmp(sha256, compiled->sha256) != 0) {
    status = error_set(
        error, PIPELINE_BAD_MODEL,
        "it was overwritten after it was loaded, so its weights cannot be read again; reload "
        "it, and replace models by renaming");
  }
  if (!status) status = graph_optimize(graph, error);
  if (!status) {
    status = weights_place(graph, compiled->runtime->backend, compiled->program.float_type, &bytes,
                           error);
  }
  if (!status) status = upload_from(compiled, graph, error);
  graph_destroy(graph);
  model_files_unmap(files);
  memory_trim();
  return status == PIPELINE_OK ? status : error_prefix(error, status, "%s", files->path);
}

/* One user's files may have been overwritten while another's have not. */
static pipeline_status_t rebuild(compiled_model_t *compiled, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_BAD_MODEL;
  model_source_t *source;
  LIST_FOREACH(source, &compiled->sources, link) {
    status = rebuild_from(compiled, &source->files, error);
    if (status != PIPELINE_BAD_MODEL) break;
  }
  return status;
}

/* Maps the weights' region and fills it a piece at a time, so that each piece is mapped, and what
 * it displaces unmapped, while the one before is being copied. Pieces that outlasted an
 * eviction need no copy. A trim may drop the host's copy meanwhile. The files are then read
 * instead, except for a prefetch, which is not worth that. */
static pipeline_status_t fill(compiled_model_t *compiled, bool prefetch, pipeline_error_t *error) {
  bool cached = true;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t first = 0; first < compiled->weight_bytes && !status; first += POOL_FIXED_PIECE) {
    const size_t bytes = min_int(POOL_FIXED_PIECE, compiled->weight_bytes - first);
    status = pool_claim(compiled->weights, compiled->account, POOL_WEIGHTS, first + bytes, error);
    if (status || !cached || first + bytes <= pool_intact_bytes(compiled->weights)) continue;
    status = host_cache_restore(&compiled->runtime->host_cache, &compiled->host_entry, first, bytes,
                                &cached, error);
  }
  if (status || cached) return status;
  if (prefetch) return error_set(error, PIPELINE_BUSY, "the host's copy was dropped");
  if (compiled->file_loads++) {
    log_note(PIPELINE_LOG_INFO, "model '%s': not in the host cache, so its file is read again",
             compiled->name);
  }
  return compiled->has_bulk ? upload_from(compiled, compiled->program.graph, error)
                            : rebuild(compiled, error);
}

/* The caller holds `filling`. */
static pipeline_status_t bring_in(compiled_model_t *compiled, bool prefetch,
                                  pipeline_error_t *error) {
  const runtime_t *runtime = compiled->runtime;
  if (compiled_model_is_resident(compiled)) return PIPELINE_OK;
  pipeline_status_t status = pool_make_room(compiled->weights, compiled->account, POOL_WEIGHTS,
                                            compiled->weight_bytes, error);
  if (status != PIPELINE_OK) return status;
  trace_begin_for_model(TRACE_RESIDENCY, "swap in", compiled->name);
  status = fill(compiled, prefetch, error);
  trace_end();
  if (status != PIPELINE_OK) {
    pool_park(compiled->weights, runtime->transfers);
    return status;
  }
  runtime->device->ops->event_record(runtime->transfers, compiled->filled);
  pool_note_filled(compiled->weights);
  if (compiled->loads++) {
    log_note(PIPELINE_LOG_DEBUG, "model '%s': swapped in to %s", compiled->name,
             runtime->device->name);
  }
  compiled->arriving = true;
  set_resident(compiled, true);
  return PIPELINE_OK;
}

pipeline_status_t compiled_model_make_resident(compiled_model_t *compiled,
                                               pipeline_error_t *error) {
  if (compiled_model_is_resident(compiled)) return PIPELINE_OK;
  pthread_mutex_lock(&compiled->filling);
  const uint64_t file_loads = compiled->file_loads;
  pipeline_status_t status = bring_in(compiled, false, error);
  const bool from_files = !status && compiled->file_loads != file_loads;
  pthread_mutex_unlock(&compiled->filling);
  /* New weights are one more chore, and many loads at once would outrun the housekeeper. */
  if (from_files) host_cache_prepare(&compiled->runtime->host_cache);
  return status;
}

void compiled_model_prefetch(compiled_model_t *compiled) {
  if (compiled_model_is_resident(compiled) ||
      !host_cache_usage(&compiled->runtime->host_cache, &compiled->host_entry).page_locked_bytes) {
    return;
  }
  pool_hold(compiled->weights);
  if (pthread_mutex_trylock(&compiled->filling) == 0) {
    if (!compiled_model_is_resident(compiled) && bring_in(compiled, true, NULL) == PIPELINE_OK) {
      compiled->prefetches++;
    }
    pthread_mutex_unlock(&compiled->filling);
  }
  pool_let_go(compiled->weights);
}
