/* Launches of the kernels that pool or resize an image. */
#include "kernels/cuda/cuda_backend.h"

pipeline_status_t launch_resample(launcher_t *launcher, const kernel_t *kernel,
                                  pipeline_error_t *error) {
  resample_arguments_t arguments = {.in = image_of(&kernel->in[0]),
                                    .out = image_of(&kernel->out),
                                    .residual = residual_of(&kernel->in[1]),
                                    .grid = grid_over(&kernel->out, CHANNEL_GROUP, 1, 1)};
  const CUfunction *function = functions_of(launcher)->resize;
  if (kernel->kind == KERNEL_POOL) {
    arguments.pool = kernel->pool;
    function = kernel->pool.pooling == POOLING_MAX ? functions_of(launcher)->max_pool
                                                   : functions_of(launcher)->average_pool;
  } else {
    arguments.resize = kernel->resize;
    arguments.grid = grid_over(&kernel->out, CHANNEL_GROUP, RESIZE_SIDE, RESIZE_SIDE);
    for (int i = 0; i < RESIZE_FACTORS; i++) {
      arguments.factors[i] = kernel->in[RESIZE_FACTORS + i].data;
    }
  }
  return launch_threads(launcher, function[kernel->out.dtype], arguments.grid.count, BLOCK_THREADS,
                        &arguments, sizeof arguments, error);
}
