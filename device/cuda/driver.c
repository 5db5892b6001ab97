#include "device/cuda/driver.h"

#include <unistd.h>

#include "base/file.h"
#include "device/cuda/cuda_device.h"

#define DRIVER_FILE "libcuda.so.1"

cuda_driver_t cuda;

static const char *const function_names[] = {CUDA_DRIVER_FUNCTIONS(SYMBOL_NAME) NULL};
static shared_library_t library = {DRIVER_FILE, function_names, &cuda, NULL};

/* The device is lost unless the error is known to leave the context usable. */
static pipeline_status_t classify(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return PIPELINE_OUT_OF_MEMORY;
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_SYSTEM_NOT_READY:
    case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED:
    case CUDA_ERROR_STREAM_CAPTURE_INVALIDATED:
    case CUDA_ERROR_STREAM_CAPTURE_ISOLATION:
    case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
      return PIPELINE_BUSY;
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return PIPELINE_UNSUPPORTED;
    default:
      return PIPELINE_DEVICE_LOST;
  }
}

pipeline_status_t cuda_status(CUresult result, const char *action, pipeline_error_t *error) {
  if (result == CUDA_SUCCESS) return PIPELINE_OK;
  /* A driver that cannot open its device files gives a general error. */
  const bool is_vague = result == CUDA_ERROR_OPERATING_SYSTEM || result == CUDA_ERROR_UNKNOWN;
  if (is_vague && file_check_shortage(error)) {
    return error_prefix(error, PIPELINE_OUT_OF_MEMORY, "cannot %s", action);
  }
  const char *reason = NULL;
  cuda.cuGetErrorString(result, &reason);
  pipeline_status_t status = classify(result);
  return error_set(error, status, "cannot %s: %s (CUDA error %d)", action,
                   reason ? reason : "unknown error", (int)result);
}

/* Whether there is one, however old or broken. WSL has the library but not the device file. */
static bool has_driver(void) {
  static const char *const no_names[] = {NULL};
  static shared_library_t any_version = {DRIVER_FILE, no_names};
  return access("/dev/nvidiactl", F_OK) == 0 ||
         shared_library_open(&any_version, NULL) == PIPELINE_OK;
}

pipeline_status_t cuda_count_devices(int *count, pipeline_error_t *error) {
  *count = 0;
  pipeline_error_t cause;
  const pipeline_status_t opened = shared_library_open(&library, &cause);
  if (opened != PIPELINE_OK) {
    if (!has_driver()) return PIPELINE_OK;
    return error_set(error, opened, "%s", cause.message);
  }
  CUresult result = cuda.cuInit(0);
  /* A driver that cannot open its device files may say that there is no GPU. */
  if (result != CUDA_SUCCESS && file_check_shortage(error)) return PIPELINE_OUT_OF_MEMORY;
  if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) return PIPELINE_OK;
  if (result == CUDA_ERROR_NOT_INITIALIZED) {
    return error_set(error, PIPELINE_UNSUPPORTED,
                     "the CUDA driver does not start, as in a process that was forked from one "
                     "that had used CUDA");
  }
  if (result == CUDA_SUCCESS) result = cuda.cuDeviceGetCount(count);
  return cuda_status(result, "start the CUDA driver", error);
}
