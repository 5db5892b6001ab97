/* Launches of dense convolutions, and the choice among their kernels. */
#include "kernels/cuda/conv/conv_choice.h"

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
  arguments.grid.groups = divisor_of(tap_chunks(kernel));
  arguments.bundled = is_bundled(kernel);
  arguments.tf32 = kernel->tf32 && kernel->in[0].dtype == DTYPE_F32;
  arguments.grid.count = (uint32_t)shape_span(&kernel->out.shape, 0, 3);
  arguments.window_columns = divisor_of(arguments.window.size[1]);
  return arguments;
}

static void describe_patches(const tiling_t *tiling, patch_conv_arguments_t *arguments) {
  const image_t *out = &arguments->sliced.conv.out;
  arguments->tiles_across = divisor_of(divide_up(out->width, tiling->columns));
  arguments->tiles_down = divisor_of(divide_up(out->height, tiling->rows));
  arguments->tile_columns = divisor_of(tiling->columns);
  arguments->patch_columns = divisor_of(tiling->columns + PATCH_CONV_SIDE - 1);
  arguments->tile_rows = (int32_t)tiling->rows;
  arguments->patch_pixels = (int32_t)patch_pixels(tiling);
}

static pipeline_status_t launch_tiles(launcher_t *launcher, const kernel_t *kernel, tiling_t tiling,
                                      CUfunction function, pipeline_error_t *error) {
  const conv_tile_t *tile = tiling.tile;
  patch_conv_arguments_t arguments = {{dense_conv_arguments(kernel),
                                       tiling.slices > 1 ? kernel->workspace : NULL,
                                       (int32_t)tiling.slices, (int32_t)tiling.steps,
                                       (int32_t)depth_chunks(kernel), is_plain_product(kernel)}};
  sliced_conv_arguments_t *sliced = &arguments.sliced;
  sliced->conv.output_tiles = divisor_of(divide_up(sliced->conv.out.channels, tile->outputs));
  if (tile->in_patches) describe_patches(&tiling, &arguments);
  const cuda_launch_t launch = {
      .function = function,
      .grid = {(unsigned)tiling.tiles, (unsigned)tiling.slices},
      .block = {tile->threads},
      .shared_bytes = (unsigned)tiling.shared_bytes,
      .argument = &arguments,
  };
  const pipeline_status_t status =
      launch_part(launcher, &launch, tile->in_patches ? sizeof arguments : sizeof *sliced, error);
  if (status || tiling.slices == 1) return status;
  sliced->conv = conv_arguments(kernel);
  return launch_threads(launcher, functions_of(launcher)->add_slices[tile->dtype],
                        sliced->conv.grid.count, BLOCK_THREADS, sliced, sizeof *sliced, error);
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
  return launch_tiles(launcher, &product, whole_tiling(&product, partial_argmax_tile),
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
  const conv_tile_t *tile = best_tiling(launcher, kernel, false).tile;
  kernel->conv.layers = tile->layers;
  kernel->conv.in_patches = tile->in_patches;
  const int64_t slices = best_tiling(launcher, kernel, !kernel->in_company).slices;
  kernel->workspace_bytes = slices > 1 ? partials_bytes(kernel, slices) : 0;
}

/* The parts of a ragged launch fill the GPU between them, so they are not sliced. */
pipeline_status_t launch_conv(launcher_t *launcher, const kernel_t *kernel,
                              pipeline_error_t *error) {
  if (kernel->conv.partial_argmax_of) return launch_partial_argmax(launcher, kernel, error);
  if (is_shallow(kernel)) return launch_shallow_conv(launcher, kernel, error);
  if (suits_hopper_conv(launcher, kernel)) return launch_hopper_conv(launcher, kernel, error);
  const tiling_t tiling =
      best_tiling(launcher, kernel, kernel->workspace_bytes && !launcher->ragged);
  return launch_tiles(launcher, kernel, tiling,
                      functions_of(launcher)->conv[tiling.tile - conv_tiles], error);
}
