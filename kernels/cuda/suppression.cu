// KERNEL_SUPPRESSION on the GPU. A block is one team.
#include "kernels/cuda/common.cuh"

KERNEL(suppression, TEAM_THREADS, suppression_arguments_t) {
  suppress(&a.rules, &a.out, a.in, blockIdx.x);
}
