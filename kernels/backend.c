#include "kernels/backend.h"

#include "kernels/host/host_kernels.h"

#ifdef TARN_HAS_CUDA
#include "kernels/cuda/cuda_backend.h"
#endif

pipeline_status_t backend_open(device_t *device, backend_t **out, pipeline_error_t *error) {
#ifdef TARN_HAS_CUDA
  if (device->id.kind == DEVICE_CUDA) return cuda_backend_open(device, out, error);
#else
  (void)device;
#endif
  return host_backend_open(out, error);
}

pipeline_status_t kernel_launch(launcher_t *launcher, const kernel_t *kernel,
                                pipeline_error_t *error) {
  if (!shape_elements(&kernel->out.shape)) return PIPELINE_OK;
  return launcher->backend->ops->launch(launcher, kernel, error);
}

pipeline_status_t kernels_launch(launcher_t *launcher, kernel_t *kernels, size_t count,
                                 pipeline_error_t *error) {
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    if (!shape_elements(&kernels[i].out.shape) ||
        (kept && kernel_extend(&kernels[kept - 1], &kernels[i]))) {
      continue;
    }
    if (kept != i) kernels[kept] = kernels[i];
    kept++;
  }
  const backend_ops_t *ops = launcher->backend->ops;
  if (kept > 1 && ops->launch_together) return ops->launch_together(launcher, kernels, kept, error);
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < kept && !status; i++) status = ops->launch(launcher, &kernels[i], error);
  return status;
}

void kernel_evaluate(const kernel_t *kernel) {
  if (shape_elements(&kernel->out.shape)) host_run(NULL, kernel);
}
