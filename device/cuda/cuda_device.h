/* An NVIDIA GPU as a device. It shares the primary context with the process's other CUDA users,
 * and every call leaves the thread's current context as it found it. */
#ifndef TARN_DEVICE_CUDA_CUDA_DEVICE_H
#define TARN_DEVICE_CUDA_CUDA_DEVICE_H

#include <stdatomic.h>

#include "device/cuda/driver.h"
#include "device/device.h"

enum { CUDA_TURING = 7, CUDA_AMPERE = 8, CUDA_HOPPER = 9 };

typedef struct cuda_device {
  device_t base;
  CUdevice handle;
  CUcontext context;
  int multiprocessors;
  int generation;                 /* The major compute capability. */
  int shared_bytes;               /* The most shared memory that a block of threads can have. */
  int minor;                      /* The minor compute capability. */
  bool integrated;                /* Whether its memory is the host's, as on Jetson. */
  atomic_bool has_lost_a_capture; /* See cuda_library_begin. */
} cuda_device_t;

/* Opens the driver and counts the GPUs. With no driver or no GPU, it succeeds with a count of 0.
 * Call it before cuda_device_open. */
pipeline_status_t cuda_count_devices(int *count, pipeline_error_t *error);
pipeline_status_t cuda_device_open(int ordinal, device_t **out, pipeline_error_t *error);

/* cuda_enter makes the device's context current on this thread, and cuda_leave restores the one
 * before. Put them round driver calls that need the context. Pairs may nest. */
static inline void cuda_enter(const device_t *device) {
  cuda.cuCtxPushCurrent(((const cuda_device_t *)device)->context);
}

static inline void cuda_leave(void) {
  CUcontext popped;
  cuda.cuCtxPopCurrent(&popped);
}

#endif
