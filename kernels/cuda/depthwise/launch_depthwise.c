/* Launches of depthwise convolutions, and the choice among their kernels. */
#include "kernels/cuda/cuda_backend.h"

bool patch_suits(const patch_shape_t *patch, const kernel_t *kernel) {
  const window_t *window = &kernel->conv.window;
  return patch->dtype == kernel->out.dtype && patch->size == window->size[0] &&
         patch->size == window->size[1] && patch->stride_down == window->stride[0] &&
         patch->stride_across == window->stride[1] && window->dilation[0] == 1 &&
         window->dilation[1] == 1;
}

/* Prefers the kernels on tensor cores. Among patches, it takes the largest that still keeps every
 * multiprocessor busy. */
pipeline_status_t launch_depthwise(launcher_t *launcher, const kernel_t *kernel,
                                   pipeline_error_t *error) {
  const int hopper_shape = choose_hopper_depthwise(launcher, kernel);
  if (hopper_shape >= 0) return launch_hopper_depthwise(launcher, kernel, hopper_shape, error);
  const int64_t enough_threads = own_blocks(launcher, 3) * DEPTHWISE_THREADS;
  conv_arguments_t arguments = conv_arguments(kernel);
  CUfunction function = functions_of(launcher)->depthwise[kernel->out.dtype];
  for (int i = 0; i < DIAGONAL_COUNT && !kernel->in[3].data; i++) {
    if (!patch_suits(&diagonal_shapes[i], kernel)) continue;
    arguments.grid = grid_over(&kernel->out, DEPTHWISE_THREADS / WARP * CHANNEL_GROUP,
                               DIAGONAL_ROWS, DIAGONAL_COLUMNS);
    return launch_threads(launcher, functions_of(launcher)->diagonals[i],
                          (int64_t)arguments.grid.count * DEPTHWISE_THREADS, DEPTHWISE_THREADS,
                          &arguments, sizeof arguments, error);
  }
  for (int i = 0; i < PATCH_COUNT; i++) {
    const patch_shape_t *patch = &patch_shapes[i];
    if (!patch_suits(patch, kernel)) continue;
    function = functions_of(launcher)->patches[i];
    arguments.grid = grid_over(&kernel->out, 2, patch->rows, patch->columns);
    if (arguments.grid.count >= enough_threads) break;
  }
  return launch_threads(launcher, function, arguments.grid.count, DEPTHWISE_THREADS, &arguments,
                        sizeof arguments, error);
}
