/* Launches of the convolution of an image with few channels. */
#include "kernels/cuda/cuda_backend.h"

enum { PIXEL_BYTES = NARROW_CHANNELS * 2 };

/* The rows or columns of input that a square tile of pixels reads. */
static int64_t patch_side(const window_t *window, int axis) {
  return (int64_t)(NARROW_TILE_SIDE - 1) * window->stride[axis] +
         (int64_t)(window->size[axis] - 1) * window->dilation[axis] + 1;
}

/* Staging pays if the tiles' patches hold under half as many pixels as the windows do. */
static bool stages_patches(const narrow_conv_arguments_t *arguments, int64_t filter_bytes) {
  const window_t *window = &arguments->conv.window;
  const int64_t pixels = saturating_multiply(patch_side(window, 0), patch_side(window, 1));
  return pixels < (LEAST_SHARED_BYTES - filter_bytes) / PIXEL_BYTES &&
         2 * pixels * arguments->tiles.count <
             (int64_t)arguments->taps * arguments->conv.grid.count;
}

pipeline_status_t launch_narrow_conv(launcher_t *launcher, const kernel_t *kernel,
                                     pipeline_error_t *error) {
  const cuda_functions_t *functions = functions_of(launcher);
  const window_t *window = &kernel->conv.window;
  const int32_t channels = kernel->out.shape.dims[3];
  narrow_conv_arguments_t arguments = {
      dense_conv_arguments(kernel), .taps = window->size[0] * window->size[1],
      .tiles = grid_over(&kernel->out, channels, NARROW_TILE_SIDE, NARROW_TILE_SIDE)};
  memcpy(arguments.strides, kernel->in[0].strides, sizeof arguments.strides);
  arguments.steps = (int32_t)divide_up(arguments.taps, 4);
  const int outputs = channels > 32 ? 64 : 32;
  int64_t tiles = divide_up(arguments.conv.grid.count, BLOCK_THREADS);
  cuda_launch_t launch = {
      .function = outputs == 32 ? functions->narrow_conv_32 : functions->narrow_conv_64,
      .block = {BLOCK_THREADS},
      .shared_bytes = arguments.steps * outputs * 4 * PIXEL_BYTES,
      .argument = &arguments,
  };
  if (stages_patches(&arguments, launch.shared_bytes)) {
    arguments.patch_columns = divisor_of(patch_side(window, 1));
    arguments.patch_pixels = (uint32_t)(patch_side(window, 0) * patch_side(window, 1));
    tiles = arguments.tiles.count;
    launch.function = outputs == 32 ? functions->narrow_patches_32 : functions->narrow_patches_64;
    launch.shared_bytes += arguments.patch_pixels * PIXEL_BYTES;
  }
  launch.grid[0] = (unsigned)min_int(tiles, own_blocks(launcher, outputs == 32 ? 3 : 2));
  launch.grid[1] = (unsigned)divide_up(channels, outputs);
  return launch_part(launcher, &launch, sizeof arguments, error);
}
