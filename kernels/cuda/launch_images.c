/* Launches of the kernels that write images. */
#include "kernels/cuda/cuda_backend.h"

/* One thread for each channel group of each `run` adjacent pixels. */
static image_grid_t grid_over(const view_t *image, int run) {
  const int32_t *dims = image->shape.dims;
  int64_t groups = divide_up(dims[3], CHANNEL_GROUP);
  int64_t columns = divide_up(dims[2], run);
  return (image_grid_t){divisor_of(groups), divisor_of(columns), divisor_of(dims[1]),
                        (uint32_t)(groups * columns * dims[1] * dims[0])};
}

static conv_arguments_t conv_arguments(const kernel_t *kernel, int run) {
  return (conv_arguments_t){
      .in = image_of(&kernel->in[0]),
      .out = image_of(&kernel->out),
      .residual = image_of(&kernel->in[3]),
      .filter = kernel->in[1].data,
      .bias = kernel->in[2].data,
      .window = kernel->conv.window,
      .epilogue = kernel->epilogue,
      .grid = grid_over(&kernel->out, run),
  };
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

pipeline_status_t launch_conv(launcher_t *launcher, const kernel_t *kernel,
                              pipeline_error_t *error) {
  const cuda_backend_t *backend = (const cuda_backend_t *)launcher->backend;
  conv_arguments_t arguments = conv_arguments(kernel, 1);
  int64_t pixels = shape_span(&kernel->out.shape, 0, 3);
  int chosen = choose_tile(pixels, arguments.out.channels, backend->device->multiprocessors);
  const conv_tile_t *tile = &conv_tiles[chosen];
  int64_t groups = divide_up(arguments.in.channels, CHANNEL_GROUP);
  int64_t depth = groups * CHANNEL_GROUP * arguments.window.size[0] * arguments.window.size[1];
  arguments.grid.groups = divisor_of(groups);
  arguments.grid.count = (uint32_t)pixels;
  arguments.window_columns = divisor_of(arguments.window.size[1]);
  arguments.output_tiles = divisor_of(divide_up(arguments.out.channels, tile->outputs));
  cuda_launch_t launch = {
      .function = backend->functions.conv[chosen],
      .grid = {(unsigned)divide_up(pixels, tile->pixels) * arguments.output_tiles.value},
      .block = {tile->threads},
      /* A shallow product never reaches the later stages, so more blocks fit at once. */
      .shared_bytes = min_int(tile->stages, divide_up(depth, tile->depth)) * tile->stage_bytes,
      .argument = &arguments,
  };
  return cuda_launch(launcher->stream, &launch, error);
}

/* The common windows have kernels that share loads between adjacent pixels. */
static const CUfunction *choose_depthwise(const cuda_functions_t *functions,
                                          const window_t *window) {
  bool plain = window->size[0] == window->size[1] && window->dilation[0] == 1 &&
               window->dilation[1] == 1 && window->stride[1] <= 2;
  bool strided = window->stride[1] == 2;
  if (plain && window->size[0] == 3) {
    return strided ? functions->depthwise_3_by_2 : functions->depthwise_3_by_1;
  }
  if (plain && window->size[0] == 5) {
    return strided ? functions->depthwise_5_by_2 : functions->depthwise_5_by_1;
  }
  return functions->depthwise;
}

pipeline_status_t launch_depthwise(launcher_t *launcher, const kernel_t *kernel,
                                   pipeline_error_t *error) {
  const cuda_functions_t *functions = functions_of(launcher);
  const CUfunction *typed = choose_depthwise(functions, &kernel->conv.window);
  conv_arguments_t arguments =
      conv_arguments(kernel, typed == functions->depthwise ? 1 : DEPTHWISE_RUN);
  CUfunction function = typed[kernel->out.dtype];
  return launch_threads(launcher, function, arguments.grid.count, DEPTHWISE_THREADS, &arguments,
                        error);
}

pipeline_status_t launch_resample(launcher_t *launcher, const kernel_t *kernel,
                                  pipeline_error_t *error) {
  resample_arguments_t arguments = {.in = image_of(&kernel->in[0]),
                                    .out = image_of(&kernel->out),
                                    .grid = grid_over(&kernel->out, 1)};
  const CUfunction *function = functions_of(launcher)->pool;
  if (kernel->kind == KERNEL_POOL) {
    arguments.pool = kernel->pool;
  } else {
    arguments.resize = kernel->resize;
    function = functions_of(launcher)->resize;
  }
  return launch_threads(launcher, function[kernel->out.dtype], arguments.grid.count, BLOCK_THREADS,
                        &arguments, error);
}

pipeline_status_t launch_sample(launcher_t *launcher, const kernel_t *kernel,
                                pipeline_error_t *error) {
  const view_t *out = &kernel->out;
  sample_arguments_t arguments = {
      .normalization = kernel->sample.normalization,
      .whole_groups =
          out->dtype == DTYPE_F16 && out->strides[1] == 1 && out->strides[3] == CHANNEL_GROUP,
  };
  unsigned blocks = (unsigned)divide_up(shape_span(&out->shape, 2, 4), BLOCK_THREADS);
  pipeline_status_t status = PIPELINE_OK;
  for (int32_t first = 0; first < out->shape.dims[0] && !status; first += SAMPLE_JOBS) {
    int32_t count = (int32_t)min_int(SAMPLE_JOBS, out->shape.dims[0] - first);
    arguments.out = view_rows(out, first, count);
    memcpy(arguments.jobs, kernel->sample.jobs + first, count * sizeof arguments.jobs[0]);
    cuda_launch_t launch = {
        functions_of(launcher)->sample, {blocks, count}, {BLOCK_THREADS}, 0, &arguments};
    status = cuda_launch(launcher->stream, &launch, error);
  }
  return status;
}
