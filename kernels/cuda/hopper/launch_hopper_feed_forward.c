/* Sharing out Hopper's feed-forward kernel over the multiprocessors, and launching it. */
#include "kernels/cuda/hopper/tensor_maps.h"

enum { FEWEST_STAGES = 2 };

#define TILE(outputs, groups) {outputs, groups},
static const struct { int outputs, most_groups; } tiles[] = {FEED_FORWARD_TILES(TILE)};

typedef struct layout {
  size_t tile;
  int64_t slabs;
  int64_t steps;
  int64_t stage_bytes;
  int64_t groups;
  int64_t stages; /* 0 if the kernel cannot be used. */
  int64_t shared_bytes;
} layout_t;

/* Returns false if there is not enough shared memory. */
static bool fit_stages(layout_t *layout) {
  const int64_t others = layout->groups * layout->slabs * FEED_FORWARD_SLAB_BYTES +
                         HOPPER_ALIGNMENT +
                         layout->steps * FEED_FORWARD_STEP * (int64_t)sizeof(float);
  const int64_t room = HOPPER_SHARED_BYTES - HOPPER_ALIGNMENT - others;
  layout->stages = min_int(room / layout->stage_bytes, min_int(layout->steps, HOPPER_MOST_STAGES));
  layout->shared_bytes = others + layout->stages * layout->stage_bytes;
  return layout->stages >= min_int(layout->steps, FEWEST_STAGES);
}

/* A group alone leaves its multiprocessor half idle, so more groups cost less than their share. */
static layout_t best_layout(const kernel_t *kernel, int64_t pixels, int64_t multiprocessors) {
  layout_t best = {.slabs = divide_up(kernel->in[0].shape.dims[3], HOPPER_DEPTH),
                   .steps = divide_up(kernel->conv.series.channels, FEED_FORWARD_STEP),
                   .groups = 1};
  while (tiles[best.tile].outputs < kernel->out.shape.dims[3]) {
    if (++best.tile == COUNT_OF(tiles)) return best;
  }
  best.stage_bytes =
      best.slabs * FEED_FORWARD_SLAB_BYTES + (int64_t)tiles[best.tile].outputs * HOPPER_ROW_BYTES;
  int64_t least = INT64_MAX;
  layout_t layout = best;
  for (layout.groups = 1; layout.groups <= tiles[best.tile].most_groups; layout.groups++) {
    const int64_t turns = divide_up(pixels, layout.groups * HOPPER_GROUP_PIXELS * multiprocessors);
    const int64_t cost = turns * (layout.groups + 2);
    if (cost >= least || !fit_stages(&layout)) continue;
    best = layout;
    least = cost;
  }
  return best;
}

/* A tile takes its steps in turn, so with few pixels two launches spread the work better. */
bool suits_hopper_feed_forward(const backend_t *backend, const kernel_t *kernel) {
  enum { FEW_STEPS = 2, FEW_PIXELS_A_STEP = 640 };
  if (!uses_hopper(backend) || kernel->conv.series.gate.weights) return false;
  const int64_t pixels = shape_span(&kernel->out.shape, 0, 3);
  const layout_t layout = best_layout(kernel, 1, 1);
  const bool widens =
      kernel->conv.series.channels >= max_int(HOPPER_DEPTH, kernel->out.shape.dims[3]);
  return layout.stages && widens &&
         (kernel->in_company || layout.steps <= FEW_STEPS ||
          pixels >= layout.steps * FEW_PIXELS_A_STEP);
}

pipeline_status_t launch_hopper_feed_forward(launcher_t *launcher, const kernel_t *kernel,
                                             pipeline_error_t *error) {
  const series_t *series = &kernel->conv.series;
  const int64_t pixels = shape_span(&kernel->out.shape, 0, 3), room = own_blocks(launcher, 1);
  const layout_t layout = best_layout(kernel, pixels, room);
  const int32_t inputs = kernel->in[0].shape.dims[3];
  feed_forward_arguments_t arguments = {
      .conv = dense_conv_arguments(kernel),
      .first = series->expansion,
      .hidden = series->channels,
      .slices = (int32_t)divide_up(inputs, HOPPER_DEPTH / HOPPER_SLICES),
      .slabs = (int32_t)layout.slabs,
      .steps = (int32_t)layout.steps,
      .stages = (int32_t)layout.stages,
      .stage_bytes = (int32_t)layout.stage_bytes,
      .tiles = (uint32_t)divide_up(pixels, layout.groups * HOPPER_GROUP_PIXELS),
  };
  arguments.conv.grid.groups = divisor_of(divide_up(series->channels, CHANNEL_GROUP));
  const image_t expansion = {(void *)series->expansion.weights, 1, series->channels, inputs,
                             (int32_t)round_up(inputs, CHANNEL_GROUP)};
  CUresult result = map_pixels(&arguments.in, arguments.conv.in, kernel->in[0].shape.dims[0],
                               HOPPER_GROUP_PIXELS);
  if (!result) result = map_pixels(&arguments.expansion, expansion, 1, FEED_FORWARD_STEP);
  if (!result) {
    result = map_filter(&arguments.projection, &arguments.conv, tiles[layout.tile].outputs);
  }
  if (result) return cuda_status(result, "describe a convolution", error);
  const cuda_launch_t launch = {
      .function = functions_of(launcher)->feed_forward[layout.tile],
      .grid = {(unsigned)even_part(arguments.tiles, room)},
      .block = {(unsigned)layout.groups * HOPPER_GROUP_THREADS},
      .shared_bytes = (unsigned)layout.shared_bytes,
      .argument = &arguments,
  };
  return launch_part(launcher, &launch, sizeof arguments, error);
}
