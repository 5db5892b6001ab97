/* Launches of dense convolutions, and the choice among their kernels and tiles. */
#include "kernels/cuda/cuda_backend.h"

conv_arguments_t conv_arguments(const kernel_t *kernel) {
  return (conv_arguments_t){
      .in = image_of(&kernel->in[0]),
      .out = image_of(&kernel->out),
      .residual = image_of(&kernel->in[3]),
      .filter = kernel->in[1].data,
      .bias = kernel->in[2].data,
      .window = kernel->conv.window,
      .epilogue = kernel->epilogue,
      .grid = grid_over(&kernel->out, CHANNEL_GROUP, 1, 1),
  };
}

conv_arguments_t dense_conv_arguments(const kernel_t *kernel) {
  conv_arguments_t arguments = conv_arguments(kernel);
  arguments.grid.groups = divisor_of(divide_up(arguments.in.channels, CHANNEL_GROUP));
  arguments.grid.count = (uint32_t)shape_span(&kernel->out.shape, 0, 3);
  arguments.window_columns = divisor_of(arguments.window.size[1]);
  return arguments;
}

/* The largest tile that wastes few channels and still gives every multiprocessor work. */
static int choose_tile(int64_t pixels, int64_t outputs, int multiprocessors) {
  if (round_up(outputs, 32) * 4 <= round_up(outputs, 64) * 3) {
    int64_t blocks = divide_up(pixels, 128) * divide_up(outputs, 32);
    return blocks >= (int64_t)2 * multiprocessors ? TILE_conv_128x32 : TILE_conv_64x32;
  }
  static const int by_size[] = {TILE_conv_128x128, TILE_conv_128x64, TILE_conv_64x64};
  for (size_t i = 0; i < COUNT_OF(by_size); i++) {
    const conv_tile_t *tile = &conv_tiles[by_size[i]];
    int64_t blocks = divide_up(pixels, tile->pixels) * divide_up(outputs, tile->outputs);
    bool fits = round_up(outputs, tile->outputs) == round_up(outputs, 64);
    if (fits && blocks * 64 >= (int64_t)tile->pixels * multiprocessors) return by_size[i];
  }
  return TILE_conv_32x64;
}

/* The grid's warps must divide evenly among the blocks of outputs. */
static pipeline_status_t launch_shallow_conv(launcher_t *launcher, const kernel_t *kernel,
                                             pipeline_error_t *error) {
  const cuda_functions_t *functions = functions_of(launcher);
  conv_arguments_t arguments = dense_conv_arguments(kernel);
  const int32_t inputs = arguments.in.channels;
  const int64_t across = divide_up(arguments.out.channels, 32);
  const int64_t resident = own_blocks(launcher, inputs <= 32 ? 5 : 4);
  const int64_t down =
      clamp_int(resident / across, 1, divide_up(arguments.grid.count, SHALLOW_THREADS));
  arguments.output_tiles = divisor_of(across);
  return launch_threads(
      launcher, inputs <= 32 ? functions->shallow_conv_32 : functions->shallow_conv_64,
      down * across * SHALLOW_THREADS, SHALLOW_THREADS, &arguments, sizeof arguments, error);
}

pipeline_status_t launch_conv(launcher_t *launcher, const kernel_t *kernel,
                              pipeline_error_t *error) {
  enum { SHALLOW = 56 };
  const cuda_backend_t *backend = (const cuda_backend_t *)launcher->backend;
  if (kernel->conv.partial_argmax_of) return launch_hopper_partial_argmax(launcher, kernel, error);
  if (window_is_pointwise(&kernel->conv.window) && kernel->in[0].shape.dims[3] <= SHALLOW) {
    return launch_shallow_conv(launcher, kernel, error);
  }
  if (suits_hopper_conv(launcher, kernel)) return launch_hopper_conv(launcher, kernel, error);
  conv_arguments_t arguments = dense_conv_arguments(kernel);
  const int64_t pixels = arguments.grid.count;
  int chosen = choose_tile(pixels, arguments.out.channels, backend->device->multiprocessors);
  const conv_tile_t *tile = &conv_tiles[chosen];
  const int64_t depth = (int64_t)arguments.grid.groups.value * CHANNEL_GROUP *
                        arguments.window.size[0] * arguments.window.size[1];
  arguments.output_tiles = divisor_of(divide_up(arguments.out.channels, tile->outputs));
  cuda_launch_t launch = {
      .function = backend->functions.conv[chosen],
      .grid = {(unsigned)divide_up(pixels, tile->pixels) * arguments.output_tiles.value},
      .block = {tile->threads},
      /* A shallow product never reaches the later stages, so more blocks fit at once. */
      .shared_bytes = min_int(tile->stages, divide_up(depth, tile->depth)) * tile->stage_bytes,
      .argument = &arguments,
  };
  return launch_part(launcher, &launch, sizeof arguments, error);
}

pipeline_status_t launch_narrow_conv(launcher_t *launcher, const kernel_t *kernel,
                                     pipeline_error_t *error) {
  narrow_conv_arguments_t arguments = {dense_conv_arguments(kernel)};
  memcpy(arguments.strides, kernel->in[0].strides, sizeof arguments.strides);
  arguments.taps = arguments.conv.window.size[0] * arguments.conv.window.size[1];
  arguments.steps = (int32_t)divide_up(arguments.taps, 4);
  const int outputs = arguments.conv.out.channels > 32 ? 64 : 32;
  const int64_t resident = own_blocks(launcher, outputs == 32 ? 3 : 2);
  const cuda_launch_t launch = {
      .function = outputs == 32 ? functions_of(launcher)->narrow_conv_32
                                : functions_of(launcher)->narrow_conv_64,
      .grid = {(unsigned)min_int(divide_up(arguments.conv.grid.count, BLOCK_THREADS), resident),
               (unsigned)divide_up(arguments.conv.out.channels, outputs)},
      .block = {BLOCK_THREADS},
      .shared_bytes = arguments.steps * outputs * 4 * NARROW_CHANNELS * 2,
      .argument = &arguments,
  };
  return launch_part(launcher, &launch, sizeof arguments, error);
}
