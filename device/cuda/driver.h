/* The CUDA driver, opened at first use. Tarn does not use the CUDA runtime, so linking it creates
 * no context and registers nothing to run at exit. */
#ifndef TARN_DEVICE_CUDA_DRIVER_H
#define TARN_DEVICE_CUDA_DRIVER_H

#include <cuda.h>

#include "base/shared_library.h"

#define CUDA_DRIVER_FUNCTIONS(X)   \
  X(cuCtxPopCurrent)               \
  X(cuCtxPushCurrent)              \
  X(cuDeviceGet)                   \
  X(cuDeviceGetAttribute)          \
  X(cuDeviceGetCount)              \
  X(cuDeviceGetName)               \
  X(cuDevicePrimaryCtxRelease)     \
  X(cuDevicePrimaryCtxReset)       \
  X(cuDevicePrimaryCtxRetain)      \
  X(cuDeviceTotalMem)              \
  X(cuDriverGetVersion)            \
  X(cuEventCreate)                 \
  X(cuEventDestroy)                \
  X(cuEventQuery)                  \
  X(cuEventRecord)                 \
  X(cuEventSynchronize)            \
  X(cuFuncGetAttribute)            \
  X(cuFuncSetAttribute)            \
  X(cuGetErrorString)              \
  X(cuGraphAddChildGraphNode)      \
  X(cuGraphAddDependencies_v2)     \
  X(cuGraphAddKernelNode)          \
  X(cuGraphCreate)                 \
  X(cuGraphDestroy)                \
  X(cuGraphExecDestroy)            \
  X(cuGraphInstantiateWithFlags)   \
  X(cuGraphKernelNodeSetAttribute) \
  X(cuGraphLaunch)                 \
  X(cuInit)                        \
  X(cuLaunchKernelEx)              \
  X(cuMemAddressFree)              \
  X(cuMemAddressReserve)           \
  X(cuMemCreate)                   \
  X(cuMemGetAllocationGranularity) \
  X(cuMemGetInfo)                  \
  X(cuMemHostRegister)             \
  X(cuMemHostUnregister)           \
  X(cuMemMap)                      \
  X(cuMemRelease)                  \
  X(cuMemRetainAllocationHandle)   \
  X(cuMemSetAccess)                \
  X(cuMemUnmap)                    \
  X(cuMemcpyDtoHAsync)             \
  X(cuMemcpyHtoDAsync)             \
  X(cuModuleGetFunction)           \
  X(cuModuleLoadData)              \
  X(cuModuleUnload)                \
  X(cuPointerGetAttributes)        \
  X(cuStreamBeginCapture)          \
  X(cuStreamCreate)                \
  X(cuStreamCreateWithPriority)    \
  X(cuStreamDestroy)               \
  X(cuStreamEndCapture)            \
  X(cuStreamSynchronize)           \
  X(cuStreamWaitEvent)             \
  X(cuTensorMapEncodeIm2col)       \
  X(cuTensorMapEncodeTiled)

typedef struct cuda_driver {
  CUDA_DRIVER_FUNCTIONS(SYMBOL_POINTER)
} cuda_driver_t;

/* The driver's functions. They may be called once cuda_count_devices has found a device. */
extern cuda_driver_t cuda;

/* Turns a driver result into a status; `action` completes "cannot ...". */
pipeline_status_t cuda_status(CUresult result, const char *action, pipeline_error_t *error);

#endif
