/* Launches of Hopper's convolution. */
#include "kernels/cuda/hopper/conv_schedule.h"
#include "kernels/cuda/hopper/tensor_maps.h"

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
  const int64_t steps = steps_over(conv_depth(kernel), kernel) * window->size[0] * window->size[1];
  return uses_hopper(launcher->backend) && steps <= UINT16_MAX &&
         (in->dtype == DTYPE_F16 || (kernel->tf32 && in->shape.dims[3] > CHANNEL_GROUP));
}

/* All but the tensor maps. */
static hopper_conv_arguments_t arguments_for(const kernel_t *kernel, const schedule_t *schedule) {
  const int32_t *size = kernel->conv.window.size;
  const int64_t steps_down = size[0] / schedule->span[0];
  const int64_t steps_across = size[1] / schedule->span[1];
  const int64_t short_steps = last_slices(kernel) < HOPPER_SLICES ? steps_down * steps_across : 0;
  hopper_conv_arguments_t arguments = {
      .conv = dense_conv_arguments(kernel),
      .steps_down = divisor_of(steps_down),
      .tiles = (uint32_t)schedule->tiles,
      .steps = (uint16_t)schedule->steps,
      .whole_steps = (uint16_t)(schedule->steps - short_steps),
      .fetched_pixels = (uint16_t)schedule->fetched_pixels,
      .stage_pixels = (uint16_t)schedule->stage_pixels,
      .span = {(uint8_t)schedule->span[0], (uint8_t)schedule->span[1]},
      .last_slices = (uint8_t)last_slices(kernel),
      .stages = (uint8_t)schedule->stages,
      .walk = (uint8_t)schedule->walk,
      .keeps_filter = schedule->keeps_filter,
  };
  conv_arguments_t *conv = &arguments.conv;
  conv->output_tiles = divisor_of(schedule->tiles_across);
  conv->window_columns = divisor_of(steps_across);
  conv->grid.columns = divisor_of(schedule->columns);
  conv->grid.rows = divisor_of(schedule->rows);
  return arguments;
}

static pipeline_status_t launch_schedule(launcher_t *launcher, const kernel_t *kernel,
                                         schedule_t schedule, CUfunction function,
                                         pipeline_error_t *error) {
  const hopper_tile_t *tile = &hopper_tiles[schedule.tile];
  hopper_conv_arguments_t arguments = arguments_for(kernel, &schedule);
  CUresult result = map_input(&arguments, tile->pixels);
  if (!result) result = map_filter(&arguments.filter, &arguments.conv, tile->outputs);
  if (!result && kernel->in[3].data && !schedule.cluster) {
    result = map_residual(&arguments, tile->pixels);
  }
  if (result) return cuda_status(result, "describe a convolution", error);
  const cuda_launch_t launch = {
      .function = function,
      .grid = {(unsigned)schedule.blocks},
      .block = {(1 + schedule.in_teams) * tile->pixels / HOPPER_GROUP_PIXELS *
                    HOPPER_GROUP_THREADS +
                WARP},
      .shared_bytes = (unsigned)schedule.shared_bytes,
      .argument = &arguments,
      .cluster = schedule.cluster,
  };
  return launch_part(launcher, &launch, sizeof arguments, error);
}

/* The fewest blocks that take no more turns. A block fills its multiprocessor, so those that are
 * spared are all the room that the rest of a wave has. */
static int64_t fewest_blocks(const schedule_t *schedule) {
  return round_up(even_part(schedule->tiles, schedule->blocks),
                  schedule->keeps_filter ? schedule->tiles_across : 1);
}

pipeline_status_t launch_hopper_conv(launcher_t *launcher, const kernel_t *kernel,
                                     pipeline_error_t *error) {
  const cuda_functions_t *functions = functions_of(launcher);
  schedule_t schedule = best_schedule(launcher, kernel);
  if (!launcher->ends_wave && !launcher->ragged && schedule.blocks < schedule.tiles) {
    schedule.blocks = fewest_blocks(&schedule);
  }
  const CUfunction(*by_type)[HOPPER_TILE_COUNT] =
      schedule.cluster ? functions->hopper_split_conv : functions->hopper_conv;
  return launch_schedule(launcher, kernel, schedule, by_type[kernel->in[0].dtype][schedule.tile],
                         error);
}

pipeline_status_t launch_hopper_partial_argmax(launcher_t *launcher, const kernel_t *kernel,
                                               pipeline_error_t *error) {
  const schedule_t schedule =
      schedule_for(kernel, HOPPER_TILE_2x128, WALK_PIXELS, (int)own_blocks(launcher, 1));
  return launch_schedule(launcher, kernel, schedule, functions_of(launcher)->hopper_partial_argmax,
                         error);
}
