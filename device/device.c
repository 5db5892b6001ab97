#include "device/device.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "device/host/host_device.h"

#ifdef TARN_HAS_CUDA
#include "device/cuda/cuda_device.h"
#endif

static pipeline_status_t count_gpus(int *count, pipeline_error_t *error) {
#ifdef TARN_HAS_CUDA
  return cuda_count_devices(count, error);
#else
  (void)error;
  *count = 0;
  return PIPELINE_OK;
#endif
}

/* The N of "cuda:N", 0 for "cuda", or -1. */
static int cuda_ordinal(const char *name) {
  static const char prefix[] = "cuda:";
  if (strcmp(name, "cuda") == 0) return 0;
  if (strncmp(name, prefix, strlen(prefix)) != 0) return -1;
  const char *number = name + strlen(prefix);
  size_t digits = strspn(number, "0123456789");
  return digits >= 1 && digits <= 4 && !number[digits] ? (int)strtol(number, NULL, 10) : -1;
}

static pipeline_status_t no_such_gpu(const char *name, int count, pipeline_error_t *error) {
#ifdef TARN_HAS_CUDA
  const char *reason = count ? "there is no GPU with that number" : "no NVIDIA GPU was found";
#else
  (void)count;
  const char *reason = "this Tarn was built without a CUDA toolkit";
#endif
  return error_set(error, PIPELINE_UNSUPPORTED, "cannot use device '%s': %s", name, reason);
}

pipeline_status_t device_choose(const char *name, device_id_t *out, pipeline_error_t *error) {
  *out = (device_id_t){DEVICE_HOST, 0};
  if (name && strcmp(name, "cpu") == 0) return PIPELINE_OK;
  bool automatic = !name || strcmp(name, "auto") == 0;
  int ordinal = automatic ? 0 : cuda_ordinal(name);
  if (ordinal < 0) {
    return error_set(error, PIPELINE_BAD_CONFIG, "unknown device '%s'; use auto, cpu or cuda:N",
                     name);
  }
  int count = 0;
  pipeline_status_t status = count_gpus(&count, error);
  if (status != PIPELINE_OK) {
    return error_prefix(error, status, "the GPU cannot be used (device 'cpu' runs without it)");
  }
  if (ordinal >= count) return automatic ? PIPELINE_OK : no_such_gpu(name, count, error);
  *out = (device_id_t){DEVICE_CUDA, ordinal};
  return PIPELINE_OK;
}

pipeline_status_t device_open(device_id_t id, device_t **out, pipeline_error_t *error) {
#ifdef TARN_HAS_CUDA
  if (id.kind == DEVICE_CUDA) return cuda_device_open(id.ordinal, out, error);
#else
  (void)id;
#endif
  return host_device_open(out, error);
}

pipeline_status_t device_copy_in_slices(device_copy_t *copy, device_stream_t *stream, void *to,
                                        const void *from, size_t bytes, pipeline_error_t *error) {
  enum { SLICE_BYTES = 2 << 20 };
  pipeline_status_t status = PIPELINE_OK;
  for (size_t done = 0; done < bytes && !status; done += SLICE_BYTES) {
    status = copy(stream, (char *)to + done, (const char *)from + done,
                  min_int(SLICE_BYTES, bytes - done), error);
  }
  return status;
}
