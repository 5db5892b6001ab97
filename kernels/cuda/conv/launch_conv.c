/* Launches of dense convolutions, and the choice among their kernels and tiles. */
#include "kernels/cuda/cuda_backend.h"

conv_arguments_t conv_arguments(const kernel_t *kernel) {
  return (conv_arguments_t){
      .in = image_of(&kernel->in[0]),
      .out = image_of(&kernel->out),
      .residual = residual_of(&kernel->in[3]),
      .filter = kernel->in[1].data,
      .bias = kernel->in[2].data,
      .slopes = kernel->conv.slopes,
      .adds_last = kernel->conv.adds_last,
      .window = kernel->conv.window,
      .epilogue = kernel->epilogue,
      .grid = grid_over(&kernel->out, CHANNEL_GROUP, 1, 1),
  };
}

conv_arguments_t dense_conv_arguments(const kernel_t *kernel) {
  conv_arguments_t arguments = conv_arguments(kernel);
  arguments.grid.groups =
      divisor_of(divide_up(conv_depth(kernel), chunk_elements(kernel->in[0].dtype)));
  arguments.bundled = is_bundled(kernel);
  arguments.tf32 = kernel->tf32 && kernel->in[0].dtype == DTYPE_F32;
  arguments.grid.count = (uint32_t)shape_span(&kernel->out.shape, 0, 3);
  arguments.window_columns = divisor_of(arguments.window.size[1]);
  return arguments;
}

static int64_t tiles_of(const conv_tile_t *tile, const kernel_t *kernel) {
  return divide_up(shape_span(&kernel->out.shape, 0, 3), tile->pixels) *
         divide_up(kernel->out.shape.dims[3], tile->outputs);
}

static bool is_exact(const kernel_t *kernel) {
  return kernel->in[0].dtype == DTYPE_F32 && !kernel->tf32;
}

/* A rough model of a tile's time, in multiplications. Its rows must also be fetched, which costs
 * small tiles more for each sum, and more the faster the arithmetic is. */
static int64_t tile_cost(const conv_tile_t *tile, const kernel_t *kernel, int64_t chunks) {
  enum { EXACT_ROW_COST = 8, TENSOR_ROW_COST = 64, ENDING_CHUNKS = 8 };
  const int64_t row_cost = is_exact(kernel) ? EXACT_ROW_COST : TENSOR_ROW_COST;
  const int64_t each =
      (int64_t)tile->pixels * tile->outputs + row_cost * (tile->pixels + tile->outputs);
  return each * (round_up(chunks, tile->chunks) + (int64_t)ENDING_CHUNKS * tile->layers);
}

static int64_t depth_chunks(const kernel_t *kernel) {
  const view_t *in = &kernel->in[0];
  const int32_t *size = kernel->conv.window.size;
  return divide_up(conv_depth(kernel), chunk_elements(in->dtype)) * size[0] * size[1];
}

/* Tiles with as many layers add up in the same order. Any will do until the kernel is prepared. */
static const conv_tile_t *choose_tile(const launcher_t *launcher, const kernel_t *kernel) {
  enum { BUSY_THREADS = 256 };
  const int32_t layers = kernel->conv.layers;
  const int64_t multiprocessors =
      launcher->ragged ? own_blocks(launcher, 1) : gpu_of(launcher)->multiprocessors;
  const conv_tile_t *best = conv_tiles;
  int64_t least = INT64_MAX;
  for (int i = 0; i < TILE_COUNT; i++) {
    const conv_tile_t *tile = &conv_tiles[i];
    if (tile->dtype != kernel->in[0].dtype || !tile_suits(tile->outputs, kernel) ||
        (layers && tile->layers != layers)) {
      continue;
    }
    const int64_t turns = divide_up(tiles_of(tile, kernel), multiprocessors);
    /* Too few warps cannot hide each other's waits. */
    const int64_t halves = turns * 2 + (turns * tile->threads < BUSY_THREADS);
    const int64_t cost = halves * tile_cost(tile, kernel, depth_chunks(kernel));
    if (cost < least) best = tile;
    least = min_int(least, cost);
  }
  return best;
}

typedef struct slicing {
  const conv_tile_t *tile;
  int64_t slices;
  int64_t steps; /* In each slice but the last, which may have fewer. */
} slicing_t;

static slicing_t sliced(const kernel_t *kernel, const conv_tile_t *tile, int64_t slices) {
  const int64_t all = divide_up(depth_chunks(kernel), tile->chunks);
  const int64_t steps = divide_up(all, slices);
  return (slicing_t){tile, divide_up(all, steps), steps};
}

static size_t partials_bytes(const kernel_t *kernel, int64_t slices) {
  const shape_t *shape = &kernel->out.shape;
  return slices * shape_span(shape, 0, 3) * round_up(shape->dims[3], CHANNEL_GROUP) * sizeof(float);
}

/* A model of a launch with few blocks, fitted on an H100. The first block on a multiprocessor takes
 * twice as long as each further one, and waits for every step's operands. */
static int64_t cycles_with(const slicing_t *slicing, const kernel_t *kernel, int multiprocessors) {
  enum { STEP_CYCLES = 700, SECOND_LAUNCH_CYCLES = 2500, PARTIAL_BYTES_A_CYCLE = 900 };
  const conv_tile_t *tile = slicing->tile;
  const int64_t blocks = tiles_of(tile, kernel) * slicing->slices;
  const int64_t cost_a_cycle = is_exact(kernel) ? 38 : 200;
  const int64_t each = tile_cost(tile, kernel, slicing->steps * tile->chunks) / cost_a_cycle;
  const int64_t adding = SECOND_LAUNCH_CYCLES +
                         (int64_t)partials_bytes(kernel, slicing->slices) / PARTIAL_BYTES_A_CYCLE;
  return each + each * blocks / multiprocessors + slicing->steps * STEP_CYCLES +
         (slicing->slices > 1 ? adding : 0);
}

static slicing_t best_slicing(const launcher_t *launcher, const kernel_t *kernel) {
  enum { MOST_SLICES = 16, MOST_TURNS = 3 };
  const int multiprocessors = gpu_of(launcher)->multiprocessors;
  slicing_t best = sliced(kernel, choose_tile(launcher, kernel), 1);
  int64_t least = cycles_with(&best, kernel, multiprocessors);
  for (int i = 0; i < TILE_COUNT; i++) {
    const conv_tile_t *tile = &conv_tiles[i];
    if (tile->dtype != kernel->in[0].dtype || !tile_suits(tile->outputs, kernel) ||
        tile->pixels * tile->outputs > MOST_SLICED_SUMS) {
      continue;
    }
    const int64_t most =
        min_int(MOST_SLICES, MOST_TURNS * (int64_t)multiprocessors / tiles_of(tile, kernel));
    for (int64_t slices = 2; slices <= most; slices++) {
      const slicing_t slicing = sliced(kernel, tile, slices);
      const int64_t cycles = cycles_with(&slicing, kernel, multiprocessors);
      if (slicing.slices == 1 || cycles >= least) continue;
      best = slicing;
      least = cycles;
    }
  }
  return best;
}

static bool is_plain_product(const kernel_t *kernel) {
  const window_t *window = &kernel->conv.window;
  for (int axis = 0; axis < 2; axis++) {
    if (window->size[axis] > 1 || window->pad_before[axis] || window->pad_after[axis]) return false;
  }
  return !is_bundled(kernel) && conv_depth(kernel) % chunk_elements(kernel->in[0].dtype) == 0;
}

static pipeline_status_t launch_tiles(launcher_t *launcher, const kernel_t *kernel,
                                      slicing_t slicing, CUfunction function,
                                      pipeline_error_t *error) {
  const conv_tile_t *tile = slicing.tile;
  sliced_conv_arguments_t arguments = {
      dense_conv_arguments(kernel), slicing.slices > 1 ? kernel->workspace : NULL,
      (int32_t)slicing.slices, (int32_t)slicing.steps, is_plain_product(kernel)};
  /* A shallow product never reaches the later stages, so more blocks fit at once. Layers of warps
   * add up their sums there. */
  const int64_t stages = tile->layers > 1 ? tile->stages : min_int(tile->stages, slicing.steps);
  arguments.conv.output_tiles = divisor_of(divide_up(arguments.conv.out.channels, tile->outputs));
  const cuda_launch_t launch = {
      .function = function,
      .grid = {(unsigned)tiles_of(tile, kernel), (unsigned)slicing.slices},
      .block = {tile->threads},
      .shared_bytes = stages * tile->stage_bytes,
      .argument = &arguments,
  };
  const pipeline_status_t status = launch_part(launcher, &launch, sizeof arguments, error);
  if (status || slicing.slices == 1) return status;
  arguments.conv = conv_arguments(kernel);
  return launch_threads(launcher, functions_of(launcher)->add_slices[tile->dtype],
                        arguments.conv.grid.count, BLOCK_THREADS, &arguments, sizeof arguments,
                        error);
}

/* The tiles are those of the whole product, but the output keeps the pitch of the partial argmaxes,
 * which are all that is stored. */
static pipeline_status_t launch_partial_argmax(launcher_t *launcher, const kernel_t *kernel,
                                               pipeline_error_t *error) {
  kernel_t product = *kernel;
  product.out.shape.dims[3] = kernel->conv.partial_argmax_of;
  if (uses_hopper(launcher->backend)) {
    return launch_hopper_partial_argmax(launcher, &product, error);
  }
  return launch_tiles(launcher, &product, sliced(&product, partial_argmax_tile, 1),
                      functions_of(launcher)->partial_argmax, error);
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
         conv_depth(kernel) <= SHALLOW && !kernel->conv.adds_last && !kernel->conv.slopes;
}

void prepare_conv_sums(const launcher_t *launcher, kernel_t *kernel) {
  if (is_shallow(kernel) || suits_hopper_conv(launcher, kernel)) {
    kernel->conv.layers = 1;
    return;
  }
  kernel->conv.layers = choose_tile(launcher, kernel)->layers;
  const int64_t slices = kernel->in_company ? 1 : best_slicing(launcher, kernel).slices;
  kernel->workspace_bytes = slices > 1 ? partials_bytes(kernel, slices) : 0;
}

/* The parts of a ragged launch fill the GPU between them, so they are not sliced. */
pipeline_status_t launch_conv(launcher_t *launcher, const kernel_t *kernel,
                              pipeline_error_t *error) {
  if (kernel->conv.partial_argmax_of) return launch_partial_argmax(launcher, kernel, error);
  if (is_shallow(kernel)) return launch_shallow_conv(launcher, kernel, error);
  if (suits_hopper_conv(launcher, kernel)) return launch_hopper_conv(launcher, kernel, error);
  const slicing_t slicing = kernel->workspace_bytes && !launcher->ragged
                                ? best_slicing(launcher, kernel)
                                : sliced(kernel, choose_tile(launcher, kernel), 1);
  return launch_tiles(launcher, kernel, slicing,
                      functions_of(launcher)->conv[slicing.tile - conv_tiles], error);
}
