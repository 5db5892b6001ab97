/* Choosing a tile for Hopper's convolution, and launching it. */
#include "kernels/cuda/hopper/tensor_maps.h"

static int64_t steps_over(int64_t channels, const kernel_t *kernel) {
  return divide_up(channels * (int64_t)dtype_bytes(kernel->in[0].dtype), HOPPER_ROW_BYTES);
}

/* The copy engine holds a window's geometry in a few bits. Each tap takes at least a whole step,
 * which is too wasteful for the few channels that in fp16 go to the narrow kernel. */
bool suits_hopper_conv(const launcher_t *launcher, const kernel_t *kernel) {
  enum { LONGEST_STRIDE = 8, LONGEST_REACH = 127 };
  const window_t *window = &kernel->conv.window;
  for (int axis = 0; axis < 2; axis++) {
    if (window->stride[axis] > LONGEST_STRIDE ||
        (window->size[axis] - 1) * window->dilation[axis] > LONGEST_REACH ||
        max_int(window->pad_before[axis], window->pad_after[axis]) > LONGEST_REACH) {
      return false;
    }
  }
  const view_t *in = &kernel->in[0];
  return uses_hopper(launcher->backend) &&
         (in->dtype == DTYPE_F16 || (kernel->tf32 && in->shape.dims[3] > CHANNEL_GROUP));
}

typedef struct schedule {
  int tile;
  int span;
  int64_t columns; /* The output's width, or with a span the padded input's. */
  int64_t steps;
  int64_t stage_pixels;
  int64_t tiles_across;
  int64_t tiles;
  int64_t blocks;
  int64_t stages;
  bool keeps_filter;
  int64_t shared_bytes;
  int64_t cycles;
} schedule_t;

/* A model of the cycles that the busiest multiprocessor takes, fitted on an H100. */
static int64_t estimate_cycles(const schedule_t *schedule, int multiprocessors) {
  enum {
    PRODUCTS_A_CYCLE = 2048,
    BYTES_A_CYCLE = 40,
    OUTPUTS_A_CYCLE = 10,
    TILE_CYCLES = 300,
    TAP_CYCLES = 200
  };
  const hopper_tile_t *tile = &hopper_tiles[schedule->tile];
  const int64_t turns = divide_up(schedule->tiles, multiprocessors);
  const int64_t outputs = (int64_t)tile->pixels * tile->outputs;
  const int64_t filters =
      schedule->keeps_filter ? divide_up(schedule->blocks, multiprocessors) : turns;
  const int64_t rows =
      (turns * schedule->stage_pixels + filters * tile->outputs * schedule->span) * schedule->steps;
  const int64_t taps = turns * schedule->steps * schedule->span;
  /* Blocks that share a multiprocessor hide each other's waits. */
  const int64_t together = divide_up(schedule->blocks, multiprocessors);
  const int64_t multiplying =
      taps * max_int(outputs * HOPPER_DEPTH / PRODUCTS_A_CYCLE, TAP_CYCLES / together);
  return max_int(rows * HOPPER_ROW_BYTES / BYTES_A_CYCLE, multiplying) +
         turns * (outputs / OUTPUTS_A_CYCLE + TILE_CYCLES) / together;
}

/* Shares out the shared memory, which is counted in rows. A schedule that cannot work gets no
 * stages. */
static void fit_stages(schedule_t *schedule, const kernel_t *kernel, int multiprocessors) {
  enum { ENOUGH_STAGES = 3 };
  const hopper_tile_t *tile = &hopper_tiles[schedule->tile];
  const int64_t together = min_int(tile->blocks, divide_up(schedule->tiles, multiprocessors));
  const int64_t room = (HOPPER_SHARED_BYTES / together - 2 * HOPPER_ALIGNMENT) / HOPPER_ROW_BYTES;
  const int64_t filter = (int64_t)tile->outputs * schedule->span;
  schedule->blocks = min_int(schedule->tiles, together * multiprocessors);
  const bool repeats =
      schedule->blocks < schedule->tiles && schedule->tiles_across <= schedule->blocks;
  schedule->keeps_filter =
      repeats && schedule->steps * filter + ENOUGH_STAGES * schedule->stage_pixels <= room;
  /* So that each block's tiles have the same output channels. */
  if (schedule->keeps_filter) schedule->blocks -= schedule->blocks % schedule->tiles_across;
  const int64_t kept = schedule->keeps_filter ? schedule->steps * filter : 0;
  const int64_t stage = schedule->stage_pixels + (schedule->keeps_filter ? 0 : filter);
  const int64_t fetches =
      (schedule->steps + (kernel->in[3].data ? steps_over(tile->outputs, kernel) : 0)) *
      divide_up(schedule->tiles, schedule->blocks);
  schedule->stages = min_int((room - kept) / stage, min_int(fetches, HOPPER_MOST_STAGES));
  schedule->shared_bytes = (kept + schedule->stages * stage) * HOPPER_ROW_BYTES + HOPPER_ALIGNMENT;
  if (schedule->stages < min_int(fetches, ENOUGH_STAGES)) schedule->stages = 0;
}

static schedule_t schedule_for(const kernel_t *kernel, int index, int span, int multiprocessors) {
  const hopper_tile_t *tile = &hopper_tiles[index];
  const int32_t *dims = kernel->out.shape.dims;
  const int32_t *size = kernel->conv.window.size;
  schedule_t schedule = {
      .tile = index,
      .span = span,
      .columns = dims[2] + span - 1,
      .steps = steps_over(kernel->in[0].shape.dims[3], kernel) * size[0] * size[1] / span,
      .stage_pixels = round_up(tile->pixels + span - 1, HOPPER_ALIGNMENT / HOPPER_ROW_BYTES),
      .tiles_across = divide_up(dims[3], tile->outputs),
  };
  schedule.tiles =
      schedule.tiles_across * divide_up(schedule.columns * dims[1] * dims[0], tile->pixels);
  fit_stages(&schedule, kernel, multiprocessors);
  schedule.cycles = schedule.stages ? estimate_cycles(&schedule, multiprocessors) : INT64_MAX;
  return schedule;
}

static schedule_t best_schedule(const kernel_t *kernel, const CUfunction *by_tile,
                                int multiprocessors) {
  const window_t *window = &kernel->conv.window;
  const bool can_span = window->size[1] > 1 && window->stride[1] == 1 && window->dilation[1] == 1 &&
                        !kernel->in[3].data;
  schedule_t best = {.cycles = INT64_MAX};

  for (int i = 0; i < HOPPER_TILE_COUNT * (1 + can_span); i++) {
    if (!by_tile[i % HOPPER_TILE_COUNT]) continue;
    schedule_t schedule =
        schedule_for(kernel, i % HOPPER_TILE_COUNT, i < HOPPER_TILE_COUNT ? 1 : window->size[1],
                     multiprocessors);
    if (schedule.cycles < best.cycles) best = schedule;
  }
  return best;
}

static pipeline_status_t launch_schedule(launcher_t *launcher, const kernel_t *kernel,
                                         schedule_t schedule, CUfunction function,
                                         pipeline_error_t *error) {
  const window_t *window = &kernel->conv.window;
  const hopper_tile_t *tile = &hopper_tiles[schedule.tile];
  hopper_conv_arguments_t arguments = {
      .conv = dense_conv_arguments(kernel),
      .steps_per_tap = divisor_of(steps_over(kernel->in[0].shape.dims[3], kernel)),
      .steps = (int32_t)schedule.steps,
      .span = schedule.span,
      .stage_pixels = (int32_t)schedule.stage_pixels,
      .stages = (int16_t)schedule.stages,
      .tiles = (uint32_t)schedule.tiles,
      .pointwise = window_is_pointwise(window),
      .keeps_filter = schedule.keeps_filter,
  };
  conv_arguments_t *conv = &arguments.conv;
  conv->output_tiles = divisor_of(schedule.tiles_across);
  conv->window_columns = divisor_of(window->size[1] / schedule.span);
  conv->grid.columns = divisor_of(schedule.columns);
  CUresult result = arguments.pointwise
                        ? map_pixels(&arguments.in, conv, tile->pixels)
                        : map_windows(&arguments.in, conv, kernel->in[0].shape.dims[0],
                                      schedule.span, arguments.stage_pixels);
  if (!result) result = map_filter(&arguments.filter, conv, tile->outputs);
  if (!result && conv->residual.data) {
    result = map_residual(&arguments.residual, conv, tile->pixels);
  }
  if (result) return cuda_status(result, "describe a convolution", error);
  const cuda_launch_t launch = {
      .function = function,
      .grid = {(unsigned)schedule.blocks},
      .block = {tile->pixels / HOPPER_GROUP_PIXELS * HOPPER_GROUP_THREADS + WARP},
      .shared_bytes = (unsigned)schedule.shared_bytes,
      .argument = &arguments,
  };
  return launch_part(launcher, &launch, sizeof arguments, error);
}

pipeline_status_t launch_hopper_conv(launcher_t *launcher, const kernel_t *kernel,
                                     pipeline_error_t *error) {
  const CUfunction *by_tile = functions_of(launcher)->hopper_conv[kernel->in[0].dtype];
  const schedule_t schedule = best_schedule(kernel, by_tile, (int)own_blocks(launcher, 1));
  return launch_schedule(launcher, kernel, schedule, by_tile[schedule.tile], error);
}

/* The schedule is that of the whole product, but the output keeps the pitch of the partial
 * argmaxes, which are all that is stored. */
pipeline_status_t launch_hopper_partial_argmax(launcher_t *launcher, const kernel_t *kernel,
                                               pipeline_error_t *error) {
  kernel_t product = *kernel;
  product.out.shape.dims[3] = kernel->conv.partial_argmax_of;
  const schedule_t schedule =
      schedule_for(&product, HOPPER_TILE_2x128, 1, (int)own_blocks(launcher, 1));
  return launch_schedule(launcher, &product, schedule,
                         functions_of(launcher)->hopper_partial_argmax, error);
}
