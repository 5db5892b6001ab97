/* Lets a test on a Hopper GPU run the kernels that other GPUs would, so that one GPU tests both. */
#ifndef TARN_KERNELS_CUDA_GENERATION_H
#define TARN_KERNELS_CUDA_GENERATION_H

#include "kernels/backend.h"

/* Allows or forbids Hopper's kernels in `backend`, which must be a CUDA one. They are allowed at
 * first, and are used only on a Hopper GPU. */
void cuda_backend_allow_hopper(backend_t *backend, bool allowed);

#endif
