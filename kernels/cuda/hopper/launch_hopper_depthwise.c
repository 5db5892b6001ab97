/* Choosing a tile for Hopper's depthwise convolution, and launching it. */
#include "kernels/cuda/hopper/tensor_maps.h"

enum { WARPS = HOPPER_DEPTHWISE_THREADS / WARP, GROUP_BYTES = CHANNEL_GROUP * 2 };

int choose_hopper_depthwise(const launcher_t *launcher, const kernel_t *kernel) {
  int chosen = -1;
  if (!uses_hopper(launcher->backend) || kernel->in[3].data) return -1;
  for (int i = 0; i < HOPPER_DEPTHWISE_COUNT; i++) {
    const patch_shape_t *shape = &hopper_depthwise_shapes[i];
    if (patch_suits(shape, kernel) && (chosen < 0 || shape->rows >= kernel->out.shape.dims[1])) {
      chosen = i;
    }
  }
  return chosen;
}

static int tile_columns(int shift) {
  return WARPS * DIAGONAL_COLUMNS >> shift;
}

/* The logarithm of a tile's channel groups. It leaves the fewest warps idle, and counts an extra
 * group for each pixel, since short runs of memory move more slowly. */
static int choose_shift(int64_t groups, int64_t width) {
  int best = 0;
  int64_t least = INT64_MAX;
  for (int shift = 3; shift > 0; shift--) {
    const int64_t cost =
        divide_up(groups, 1 << shift) * ((1 << shift) + 1) * round_up(width, tile_columns(shift));
    if (cost >= least) continue;
    least = cost;
    best = shift;
  }
  return best;
}

pipeline_status_t launch_hopper_depthwise(launcher_t *launcher, const kernel_t *kernel, int index,
                                          pipeline_error_t *error) {
  const patch_shape_t *shape = &hopper_depthwise_shapes[index];
  const int32_t *dims = kernel->out.shape.dims;
  hopper_depthwise_arguments_t arguments = {
      .filter = kernel->in[1].data,
      .bias = kernel->in[2].data,
      .epilogue = kernel->epilogue,
      .groups = (int32_t)divide_up(dims[3], CHANNEL_GROUP),
      .height = kernel->in[0].shape.dims[1],
      .out_width = dims[2],
      .pad_before = {kernel->conv.window.pad_before[0], kernel->conv.window.pad_before[1]},
  };
  arguments.shift = choose_shift(arguments.groups, dims[2]);
  const int groups = 1 << arguments.shift;
  const int columns = tile_columns(arguments.shift);
  const int width = (columns - 1) * shape->stride_across + shape->size;
  const int height = (shape->rows - 1) * shape->stride_down + shape->size;
  const int64_t stage_bytes =
      round_up((int64_t)height * HOPPER_DEPTHWISE_PITCH(shape->size, shape->stride_across),
               HOPPER_ALIGNMENT);
  arguments.row_bytes = width * groups * GROUP_BYTES;
  arguments.grid = grid_over(&kernel->out, groups * CHANNEL_GROUP, shape->rows, columns);

  view_t whole_groups = kernel->out;
  whole_groups.shape.dims[3] = arguments.groups * CHANNEL_GROUP;
  CUresult result = map_patches(&arguments.in, &kernel->in[0], groups, width, 1);
  if (!result) result = map_patches(&arguments.out, &whole_groups, groups, columns, shape->rows);
  if (result) return cuda_status(result, "describe a convolution", error);

  const int fixed_bytes = shape->rows * WARPS * DIAGONAL_COLUMNS * GROUP_BYTES + HOPPER_ALIGNMENT;
  const int64_t together = min_int(
      shape->blocks, HOPPER_SHARED_BYTES / (fixed_bytes + 2 * stage_bytes + 2 * HOPPER_ALIGNMENT));
  const int64_t turns = divide_up(arguments.grid.count, own_blocks(launcher, together));
  arguments.grid.count /= arguments.grid.groups.value;
  const cuda_launch_t launch = {
      .function = functions_of(launcher)->hopper_depthwise[index],
      .grid = {(unsigned)divide_up(arguments.grid.count, turns) * arguments.grid.groups.value},
      .block = {HOPPER_DEPTHWISE_THREADS},
      .shared_bytes = fixed_bytes + min_int(turns, 2) * stage_bytes,
      .argument = &arguments,
  };
  return launch_part(launcher, &launch, sizeof arguments, error);
}
