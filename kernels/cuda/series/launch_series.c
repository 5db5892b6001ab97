/* Launches of a series of layers, and the choice among its kernels. */
#include "kernels/cuda/series/series_layout.h"

static bool series_can_activate(const epilogue_t *epilogue) {
  const activation_t activation = epilogue->activation;
  return activation == ACTIVATION_NONE || activation == ACTIVATION_CLIP ||
         activation == ACTIVATION_HARD_SWISH || activation == ACTIVATION_SWISH;
}

static bool suits_tiles(const kernel_t *kernel) {
  const series_t *series = &kernel->conv.series;
  const window_t *window = &kernel->conv.window;
  return (window->size[1] == 3 || window->size[1] == 5) && window->stride[1] <= 2 &&
         window->dilation[0] == 1 && window->dilation[1] == 1 &&
         series_can_activate(&series->expansion.epilogue) &&
         series_can_activate(&series->depthwise.epilogue) && series_can_activate(&kernel->epilogue);
}

bool cuda_takes_series(const backend_t *backend, kernel_t *kernel) {
  if (kernel->in[0].dtype != DTYPE_F16 || kernel->out.dtype != DTYPE_F16) return false;
  if (!kernel->conv.series.depthwise.weights) return suits_hopper_feed_forward(backend, kernel);
  if (suits_hopper_separable(backend, kernel)) return true;
  if (suits_tiles(kernel)) kernel->conv.tile = paying_series_tile(backend, kernel);
  return kernel->conv.tile.rows;
}

static divisor_t parts_for(int64_t pixels, int64_t outputs) {
  const int64_t runs = max_int(divide_up(pixels, 16), 1), blocks = divide_up(outputs, 32);
  int64_t best = 1, least = INT64_MAX;
  for (int64_t parts = 1; parts <= min_int(blocks, GATE_THREADS / WARP); parts++) {
    /* Starting a task costs about half as much as one of its blocks. */
    const int64_t halves =
        divide_up(runs * parts, GATE_THREADS / WARP) * (2 * divide_up(blocks, parts) + 1);
    if (halves < least) best = parts;
    least = min_int(least, halves);
  }
  return divisor_of(best);
}

/* A kernel that starts while another is ending may get two blocks on one multiprocessor, and none
 * on the next. That is likely if it needs most of them. */
static bool must_spread(const launcher_t *launcher, int64_t blocks, int cluster) {
  const cuda_device_t *gpu = gpu_of(launcher);
  return gpu->generation >= CUDA_HOPPER && !launcher->ragged && !launcher->crowded &&
         blocks > gpu->multiprocessors / 2 &&
         blocks <= clustered_multiprocessors(cluster, gpu->multiprocessors);
}

static pipeline_status_t launch_tiles(launcher_t *launcher, const kernel_t *kernel,
                                      pipeline_error_t *error) {
  const series_t *series = &kernel->conv.series;
  const series_tile_t tile = kernel->conv.tile;
  const shape_t *out = &kernel->out.shape;
  series_layout_t layout = series_layout(gpu_of(launcher), kernel, tile, false);
  const bool is_cluster = series->gate.weights && layout.image_tiles > 1;
  const int cluster = is_cluster ? (int)layout.image_tiles : 0;
  const int64_t blocks = out->dims[0] * layout.image_tiles;
  if (must_spread(launcher, blocks, cluster)) {
    layout = series_layout(gpu_of(launcher), kernel, tile, true);
  }
  series_arguments_t arguments = {
      .conv = dense_conv_arguments(kernel),
      .expansion = series->expansion,
      .depthwise = series->depthwise,
      .tiles = grid_over(&kernel->out, INT32_MAX, tile.rows, tile.columns),
      .channels = series->channels,
      .tile_rows = tile.rows,
      .tile_columns = divisor_of(tile.columns),
      .patch_columns = divisor_of(layout.patch_columns),
      .strips = divisor_of(layout.strips),
      .groups = divisor_of(layout.groups),
      .pairs = divisor_of(layout.groups * CHANNEL_GROUP / 2),
      .input_groups = divisor_of(layout.input_groups),
      .expansion_parts = parts_for(layout.patch_pixels, tile.channels),
      .projection_parts = parts_for((int64_t)tile.rows * tile.columns, out->dims[3]),
      .at = layout.at,
  };
  arguments.tiles.groups = divisor_of(divide_up(series->channels, tile.channels));
  if (series->gate.weights) {
    arguments.gate = gate_layers_of(series, shape_span(out, 1, 3), 0);
    arguments.gate.staged = layout.staged_gate_layers;
  }
  const cuda_functions_t *functions = functions_of(launcher);
  const cuda_launch_t launch = {
      .function = is_cluster ? functions->hopper_series : functions->series,
      .grid = {(unsigned)blocks},
      .block = {GATE_THREADS},
      .shared_bytes = (unsigned)layout.shared_bytes,
      .argument = &arguments,
      .cluster = cluster,
  };
  return launch_part(launcher, &launch, sizeof arguments, error);
}

pipeline_status_t launch_series(launcher_t *launcher, const kernel_t *kernel,
                                pipeline_error_t *error) {
  if (kernel->conv.tile.rows) return launch_tiles(launcher, kernel, error);
  return kernel->conv.series.depthwise.weights
             ? launch_hopper_separable(launcher, kernel, error)
             : launch_hopper_feed_forward(launcher, kernel, error);
}
