/* Lets a test on a Hopper GPU run the kernels that other GPUs would. */
#ifndef TARN_KERNELS_CUDA_GENERATION_H
#define TARN_KERNELS_CUDA_GENERATION_H

#include "kernels/backend.h"

/* `backend` must be a CUDA one. It starts with Hopper's kernels allowed, and uses them only on a
 * GPU that has them. */
void cuda_backend_allow_hopper(backend_t *backend, bool allowed);

#endif
