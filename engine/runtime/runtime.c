#include "engine/runtime/runtime.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"

static pthread_mutex_t runtimes_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, runtime) runtimes;

static void runtime_destroy(runtime_t *runtime, bool reset_device) {
  housekeeper_clear(&runtime->housekeeper);
  host_cache_clear(&runtime->host_cache);
  if (runtime->transfers) runtime->device->ops->stream_destroy(runtime->transfers);
  if (runtime->saves) runtime->device->ops->stream_destroy(runtime->saves);
  seats_clear(&runtime->seats);
  pool_destroy(runtime->pool);
  if (runtime->backend) runtime->backend->ops->close(runtime->backend);
  if (runtime->device) runtime->device->ops->close(runtime->device, reset_device);
  pthread_mutex_destroy(&runtime->load_lock);
  pthread_mutex_destroy(&runtime->compiled_lock);
  memory_free(runtime);
}

static pipeline_status_t first_budget(device_t *device, uint64_t *bytes, pipeline_error_t *error) {
  const char *setting = getenv("TARN_BUDGET");
  if (setting && *setting) {
    if (parse_size(setting, bytes)) return PIPELINE_OK;
    return error_set(error, PIPELINE_BAD_CONFIG, "TARN_BUDGET is '%s'; use a size such as 512MiB",
                     setting);
  }
  device_memory_t memory = {0};
  pipeline_status_t status = device->ops->memory(device, &memory, error);
  *bytes = memory.free_bytes / 10 * 9;
  return status;
}

static pipeline_status_t runtime_create(device_id_t id, runtime_t **out, pipeline_error_t *error) {
  runtime_t *runtime = memory_zeroed(1, sizeof *runtime);
  if (!runtime) return error_no_memory(error);
  pthread_mutex_init(&runtime->load_lock, NULL);
  pthread_mutex_init(&runtime->compiled_lock, NULL);
  uint64_t budget = 0;
  pipeline_status_t status = device_open(id, &runtime->device, error);
  if (status == PIPELINE_OK) status = backend_open(runtime->device, &runtime->backend, error);
  if (status == PIPELINE_OK) status = first_budget(runtime->device, &budget, error);
  if (status == PIPELINE_OK) status = pool_create(runtime->device, budget, &runtime->pool, error);
  if (status == PIPELINE_OK) {
    status = runtime->device->ops->stream_create(runtime->device, "tarn weights", DEVICE_ROUTINE,
                                                 &runtime->transfers, error);
  }
  if (status == PIPELINE_OK) {
    status = runtime->device->ops->stream_create(runtime->device, "tarn evictions", DEVICE_ROUTINE,
                                                 &runtime->saves, error);
  }
  if (status != PIPELINE_OK) {
    runtime_destroy(runtime, false);
    return status;
  }
  seats_init(&runtime->seats, runtime->device, runtime->backend, runtime->pool);
  host_cache_init(&runtime->host_cache, runtime->device, runtime->transfers, runtime->saves);
  housekeeper_init(&runtime->housekeeper, runtime->pool, &runtime->host_cache);
  LIST_INSERT_HEAD(&runtimes, runtime, link);
  *out = runtime;
  return PIPELINE_OK;
}

pipeline_status_t runtime_get(const char *device, runtime_t **out, pipeline_error_t *error) {
  device_id_t id;
  pipeline_status_t status = process_check(error);
  if (status == PIPELINE_OK) status = device_choose(device, &id, error);
  if (status != PIPELINE_OK) return status;
  pthread_mutex_lock(&runtimes_lock);
  process_set_in_use(true);
  LIST_FOREACH(*out, &runtimes, link) {
    if ((*out)->device->id.kind == id.kind && (*out)->device->id.ordinal == id.ordinal) break;
  }
  if (!*out) status = runtime_create(id, out, error);
  if (*out) (*out)->users++;
  pthread_mutex_unlock(&runtimes_lock);
  return status;
}

pipeline_status_t runtime_get_for_work(const char *device, runtime_t **out,
                                       pipeline_error_t *error) {
  pipeline_status_t status = runtime_get(device, out, error);
  if (status != PIPELINE_OK || (*out)->device->id.kind == DEVICE_HOST) return status;
  pthread_mutex_lock(&runtimes_lock);
  if (!(*out)->staged) staging_area_resize(&(*out)->seats.staging, STAGING_BYTES);
  (*out)->staged = true;
  pthread_mutex_unlock(&runtimes_lock);
  return PIPELINE_OK;
}

runtime_t *runtime_retain(runtime_t *runtime) {
  runtime->users++;
  return runtime;
}

void runtime_release(runtime_t *runtime) {
  if (runtime) runtime->users--;
}

void runtime_trim(runtime_t *runtime) {
  pool_trim(runtime->pool);
  host_cache_trim(&runtime->host_cache);
  seats_trim(&runtime->seats);
  pthread_mutex_lock(&runtimes_lock);
  if (runtime->users == 1) {
    staging_area_resize(&runtime->seats.staging, 0);
    runtime->staged = false;
  }
  pthread_mutex_unlock(&runtimes_lock);
  memory_trim();
}

pipeline_status_t runtime_shutdown(bool reset_devices, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  pthread_mutex_lock(&runtimes_lock);
  runtime_t *runtime;
  LIST_FOREACH(runtime, &runtimes, link) {
    if (!runtime->users) continue;
    status = error_set(error, PIPELINE_BUSY,
                       "%s is in use: release its pipelines, sessions and device results first",
                       runtime->device->name);
  }
  while (!status && (runtime = LIST_FIRST(&runtimes))) {
    LIST_REMOVE(runtime, link);
    runtime_destroy(runtime, reset_devices);
  }
  if (status == PIPELINE_OK) process_set_in_use(false);
  pthread_mutex_unlock(&runtimes_lock);
  memory_trim();
  return status;
}
