/* KERNEL_SUPPRESSION on the host. A task is one class of one image. */
#include "kernels/shared/suppression.h"

#include "kernels/host/host_kernels.h"

SHARED_INLINE void suppress_class(const kernel_t *kernel, int64_t team) {
  suppress(&kernel->suppression, &kernel->out, kernel->in, (int32_t)team);
}

VECTORISED_TASK(suppression_task, suppress_class)

void host_suppression(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, suppression_task, kernel, shape_span(&kernel->out.shape, 0, 2));
}
