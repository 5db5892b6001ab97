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
  arguments.grid.groups =
      divisor_of(divide_up(arguments.in.channels, chunk_elements(kernel->in[0].dtype)));
  arguments.tf32 = kernel->tf32 && kernel->in[0].dtype == DTYPE_F32;
  arguments.grid.count = (uint32_t)shape_span(&kernel->out.shape, 0, 3);
  arguments.window_columns = divisor_of(arguments.window.size[1]);
  return arguments;
}

/* A rough model of the time, in multiplications, that a multiprocessor takes over its tiles. A
 * tile's rows must also be fetched, which costs small tiles more for each sum, and more the faster
 * the arithmetic is. */
static int64_t cost_with(const conv_tile_t *tile, const kernel_t *kernel, int64_t chunks,
                         int multiprocessors) {
  enum { EXACT_ROW_COST = 8, TENSOR_ROW_COST = 64, ENDING_CHUNKS = 8, BUSY_THREADS = 256 };
  const int64_t row_cost =
      tile->dtype == DTYPE_F32 && !kernel->tf32 ? EXACT_ROW_COST : TENSOR_ROW_COST;
  const int64_t tiles = divide_up(shape_span(&kernel->out.shape, 0, 3), tile->pixels) *
                        divide_up(kernel->out.shape.dims[3], tile->outputs);
  const int64_t turns = divide_up(tiles, multiprocessors);
  const int64_t each =
      (int64_t)tile->pixels * tile->outputs + row_cost * (tile->pixels + tile->outputs);
  const int64_t depth = round_up(chunks, tile->chunks) + (int64_t)ENDING_CHUNKS * tile->layers;
  /* Too few warps cannot hide each other's waits. */
  return (turns * 2 + (turns * tile->threads < BUSY_THREADS)) * each * depth;
}

static int64_t depth_chunks(const kernel_t *kernel) {
  const view_t *in = &kernel->in[0];
  const int32_t *size = kernel->conv.window.size;
  return divide_up(in->shape.dims[3], chunk_elements(in->dtype)) * size[0] * size[1];
}

/* Tiles with as many layers add up in the same order. Any will do until the kernel is prepared. */
static int choose_tile(const launcher_t *launcher, const kernel_t *kernel) {
  const int32_t layers = kernel->conv.layers;
  int best = 0;
  int64_t least = INT64_MAX;
  for (int i = 0; i < TILE_COUNT; i++) {
    const conv_tile_t *tile = &conv_tiles[i];
    if (tile->dtype != kernel->in[0].dtype || (layers && tile->layers != layers)) continue;
    const int64_t cost =
        cost_with(tile, kernel, depth_chunks(kernel), gpu_of(launcher)->multiprocessors);
    if (cost < least) best = i;
    least = min_int(least, cost);
  }
  return best;
}

/* The grid's warps must divide evenly among the blocks of outputs. */
static pipeline_status_t launch_shallow_conv(launcher_t *launcher, const kernel_t *kernel,
                                             pipeline_error_t *error) {
  const cuda_functions_t *functions = functions_of(launcher);
  conv_arguments_t arguments = dense_conv_arguments(kernel);
  const int32_t inputs = arguments.in.channels;
  const int64_t across = divide_up(arguments.out.channels, 32);
  launcher_t alone = *launcher; /* The kernel has no ragged twin, so it shares no launch. */
  alone.ragged = NULL;
  const int64_t resident = own_blocks(&alone, inputs <= 32 ? 5 : 4);
  const int64_t down =
      clamp_int(resident / across, 1, divide_up(arguments.grid.count, SHALLOW_THREADS));
  arguments.output_tiles = divisor_of(across);
  return launch_threads(
      launcher, inputs <= 32 ? functions->shallow_conv_32 : functions->shallow_conv_64,
      down * across * SHALLOW_THREADS, SHALLOW_THREADS, &arguments, sizeof arguments, error);
}

static bool is_shallow(const kernel_t *kernel) {
  enum { SHALLOW = 56 };
  return kernel->in[0].dtype == DTYPE_F16 && window_is_pointwise(&kernel->conv.window) &&
         kernel->in[0].shape.dims[3] <= SHALLOW;
}

int32_t conv_layers(const launcher_t *launcher, const kernel_t *kernel) {
  if (is_shallow(kernel) || suits_hopper_conv(launcher, kernel)) return 1;
  return conv_tiles[choose_tile(launcher, kernel)].layers;
}

pipeline_status_t launch_conv(launcher_t *launcher, const kernel_t *kernel,
                              pipeline_error_t *error) {
  const cuda_backend_t *backend = (const cuda_backend_t *)launcher->backend;
  if (kernel->conv.partial_argmax_of) return launch_hopper_partial_argmax(launcher, kernel, error);
  if (is_shallow(kernel)) return launch_shallow_conv(launcher, kernel, error);
  if (suits_hopper_conv(launcher, kernel)) return launch_hopper_conv(launcher, kernel, error);
  conv_arguments_t arguments = dense_conv_arguments(kernel);
  const int64_t pixels = arguments.grid.count;
  const int64_t chunks = depth_chunks(kernel);
  const int chosen = choose_tile(launcher, kernel);
  const conv_tile_t *tile = &conv_tiles[chosen];
  /* A shallow product never reaches the later stages, so more blocks fit at once. Layers of warps
   * add up their sums there. */
  const int64_t stages =
      tile->layers > 1 ? tile->stages : min_int(tile->stages, divide_up(chunks, tile->chunks));
  arguments.output_tiles = divisor_of(divide_up(arguments.out.channels, tile->outputs));
  cuda_launch_t launch = {
      .function = backend->functions.conv[chosen],
      .grid = {(unsigned)divide_up(pixels, tile->pixels) * arguments.output_tiles.value},
      .block = {tile->threads},
      .shared_bytes = stages * tile->stage_bytes,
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
