// KERNEL_TEAM on the GPU. A block is one team.
#include "kernels/cuda/common.cuh"
#include "kernels/shared/recurrence.h"
#include "kernels/shared/suppression.h"

KERNEL(recurrence, TEAM_THREADS, team_arguments_t) {
  recur(&a.work.recurrence, &a.out, a.in, blockIdx.x);
}

KERNEL(suppression, TEAM_THREADS, team_arguments_t) {
  suppress(&a.work.suppression, &a.out, a.in, blockIdx.x);
}
