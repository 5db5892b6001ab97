/* The pool's settings, and giving its memory back. */
#include "base/log.h"
#include "base/process.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/queue.h"
#include "pipeline/image/device/decoders.h"

static size_t limited(uint64_t bytes) {
  return bytes < INT64_MAX ? bytes : INT64_MAX;
}

static pipeline_status_t configure(runtime_t *runtime, const pipeline_pool_options_t *options,
                                   pipeline_error_t *error) {
  enum { LONGEST_IDLE_SECONDS = 1000000000 };
  const double idle = options->idle_seconds;
  if (isnan(idle) || idle > LONGEST_IDLE_SECONDS || (idle > 0 && idle < 0.001)) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "'idle_seconds' must be from 0.001 to %d, 0 or negative",
                     LONGEST_IDLE_SECONDS);
  }
  if (options->max_image_pixels > HIGHEST_PIXEL_LIMIT) {
    return error_set(error, PIPELINE_BAD_CONFIG, "'max_image_pixels' must be at most %d",
                     HIGHEST_PIXEL_LIMIT);
  }
  pipeline_status_t status =
      options->budget_bytes ? pool_set_budget(runtime->pool, limited(options->budget_bytes), error)
                            : PIPELINE_OK;
  if (status != PIPELINE_OK) return status;
  if (options->host_budget_bytes) {
    host_cache_set_budget(&runtime->host_cache, limited(options->host_budget_bytes));
  }
  if (options->decode_budget_bytes) decode_budget_set(limited(options->decode_budget_bytes));
  if (options->max_image_pixels) image_set_pixel_limit((int64_t)options->max_image_pixels);
  if (idle == 0 || housekeeper_set_idle_timeout(&runtime->housekeeper, fmax(idle, 0))) {
    return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_OUT_OF_MEMORY, "cannot start the thread for the idle timeout");
}

pipeline_status_t pipeline_pool_configure(const char *device,
                                          const pipeline_pool_options_t *options,
                                          pipeline_error_t *error) {
  pipeline_pool_options_t own;
  runtime_t *runtime = NULL;
  pipeline_status_t status =
      read_sized(&own, sizeof own, options, "pipeline_pool_options_t", error);
  if (status == PIPELINE_OK) status = runtime_get(device, &runtime, error);
  if (status == PIPELINE_OK) status = configure(runtime, &own, error);
  runtime_release(runtime);
  log_deliver();
  return status;
}

pipeline_status_t pipeline_pool_trim(const char *device, pipeline_error_t *error) {
  runtime_t *runtime = NULL;
  pipeline_status_t status = runtime_get(device, &runtime, error);
  if (status != PIPELINE_OK) return status;
  plan_caches_trim(runtime->device);
  decoders_trim(runtime);
  runtime_trim(runtime);
  runtime_release(runtime);
  return PIPELINE_OK;
}

pipeline_status_t pipeline_shutdown(const pipeline_shutdown_options_t *options,
                                    pipeline_error_t *error) {
  pipeline_shutdown_options_t own;
  pipeline_status_t status =
      read_sized(&own, sizeof own, options, "pipeline_shutdown_options_t", error);
  if (status == PIPELINE_OK) status = process_check(error);
  if (status != PIPELINE_OK) return status;
  queues_await_closing();
  status = runtime_shutdown(own.release_context, error);
  if (status != PIPELINE_OK) return status;
  decode_budget_set(0);
  image_set_pixel_limit(0);
  return PIPELINE_OK;
}
