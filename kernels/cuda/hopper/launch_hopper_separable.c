/* Sharing out shared memory for Hopper's separable convolution, and launching it. */
#include "kernels/cuda/hopper/tensor_maps.h"

enum { ROW_BYTES = HOPPER_DEPTH * 2, GROUP_BYTES = CHANNEL_GROUP * 2, FEWEST_STAGES = 3 };

#define WINDOW(size, down, across) {DTYPE_F16, size, down, across},
#define LISTED(count) count,
static const patch_shape_t windows[] = {SEPARABLE_WINDOWS(WINDOW)};
static const int32_t output_counts[] = {SEPARABLE_OUTPUTS(LISTED)};

/* Shared memory holds the filter, the middle stages, the input stages, the depthwise part's taps,
 * the pointwise part's biases and the barriers, in that order. */
typedef struct layout {
  int32_t outputs;
  int32_t slabs;
  int32_t shift;
  int32_t width; /* Of an input stage, in pixels. */
  int32_t height;
  int32_t stage_bytes;
  int32_t stages; /* Under FEWEST_STAGES if the kernel cannot be used. */
  int32_t middles;
  int64_t filter_bytes;
  int64_t tap_bytes;
} layout_t;

/* Each stage must always serve the same team, so both counts are multiples of the teams'. */
static void fit_stages(layout_t *layout, int32_t middles) {
  const int32_t teams = HOPPER_DEPTH / CHANNEL_GROUP >> layout->shift;
  const int64_t room = HOPPER_SHARED_BYTES - ALL_MARKS - SEPARABLE_BARRIER_BYTES -
                       layout->filter_bytes - layout->tap_bytes -
                       layout->outputs * (int64_t)sizeof(float) -
                       (int64_t)middles * SEPARABLE_MIDDLE_BYTES;
  const int32_t stages = (int32_t)clamp_int(room / layout->stage_bytes, 0, HOPPER_MOST_STAGES);
  layout->middles = middles;
  layout->stages = middles % teams ? 0 : stages - stages % teams;
}

static layout_t layout_for(const kernel_t *kernel) {
  const window_t *window = &kernel->conv.window;
  const int32_t size = window->size[0];
  const int64_t groups = divide_up(kernel->in[0].shape.dims[3], CHANNEL_GROUP);
  layout_t layout = {
      .slabs = (int32_t)divide_up(groups * CHANNEL_GROUP, HOPPER_DEPTH),
      .shift = 1 + (groups > 2) + (groups > 4),
      .width = SEPARABLE_WIDTH(size, window->stride[1]),
      .height = (SEPARABLE_ROWS - 1) * window->stride[0] + size,
      .tap_bytes = groups * CHANNEL_GROUP / 2 * SEPARABLE_TAP_WORDS(size) * sizeof(uint32_t),
  };
  for (size_t i = 0; i < COUNT_OF(output_counts) && !layout.outputs; i++) {
    if (output_counts[i] >= kernel->out.shape.dims[3]) layout.outputs = output_counts[i];
  }
  if (!layout.outputs) return layout;
  layout.filter_bytes = (int64_t)layout.slabs * layout.outputs * ROW_BYTES;
  layout.stage_bytes = (int32_t)round_up(layout.width * layout.height * GROUP_BYTES << layout.shift,
                                         HOPPER_ALIGNMENT);
  fit_stages(&layout, SEPARABLE_MOST_MIDDLES);
  if (layout.stages < FEWEST_STAGES) fit_stages(&layout, SEPARABLE_MOST_MIDDLES - 1);
  return layout;
}

/* A tile takes its channels in turn, so with few tiles and many channels two launches are quicker.
 */
static bool leaves_gpu_idle(const backend_t *backend, const kernel_t *kernel) {
  enum { FEW_CHANNELS = 128, MANY_CHANNELS = 256 };
  const int32_t channels = kernel->in[0].shape.dims[3];
  const int64_t tiles = grid_over(&kernel->out, INT32_MAX, SEPARABLE_ROWS, DIAGONAL_COLUMNS).count;
  const int64_t all = ((const cuda_backend_t *)backend)->device->multiprocessors;
  return channels > FEW_CHANNELS && tiles <= all / (channels > MANY_CHANNELS ? 2 : 4);
}

/* The products are taken over whole tiles, so at least half of those must be real pixels. */
bool suits_hopper_separable(const backend_t *backend, const kernel_t *kernel) {
  const int32_t *dims = kernel->out.shape.dims;
  const int64_t tiled = round_up(dims[1], SEPARABLE_ROWS) * round_up(dims[2], DIAGONAL_COLUMNS);
  const series_t *series = &kernel->conv.series;
  if (series->expansion.weights || series->gate.weights) return false;
  bool is_listed = false;
  for (size_t i = 0; i < COUNT_OF(windows); i++) is_listed |= patch_suits(&windows[i], kernel);
  return uses_hopper(backend) && is_listed && tiled <= 2 * shape_span(&kernel->out.shape, 1, 3) &&
         layout_for(kernel).stages >= FEWEST_STAGES &&
         (kernel->in_company || !leaves_gpu_idle(backend, kernel));
}

pipeline_status_t launch_hopper_separable(launcher_t *launcher, const kernel_t *kernel,
                                          pipeline_error_t *error) {
  const layout_t layout = layout_for(kernel);
  hopper_separable_arguments_t arguments = {
      .conv = dense_conv_arguments(kernel),
      .depthwise = kernel->conv.series.depthwise,
      .tiles = grid_over(&kernel->out, layout.outputs, SEPARABLE_ROWS, DIAGONAL_COLUMNS),
      .slabs = divisor_of(layout.slabs),
      .stages = divisor_of(layout.stages),
      .middles = divisor_of(layout.middles),
      .outputs = layout.outputs,
      .shift = layout.shift,
      .patch_bytes = layout.width * layout.height * GROUP_BYTES << layout.shift,
      .stage_bytes = layout.stage_bytes,
      .middles_offset = (int32_t)layout.filter_bytes,
      .taps_offset = (int32_t)layout.filter_bytes + layout.middles * SEPARABLE_MIDDLE_BYTES +
                     layout.stages * layout.stage_bytes,
  };
  arguments.biases_offset = arguments.taps_offset + (int32_t)layout.tap_bytes;
  arguments.barriers_offset = arguments.biases_offset + layout.outputs * (int32_t)sizeof(float);
  conv_arguments_t pointwise = arguments.conv;
  pointwise.window = pointwise_window;
  CUresult result =
      map_patches(&arguments.in, &kernel->in[0], 1 << layout.shift, layout.width, layout.height);
  if (!result) result = map_filter(&arguments.filter, &pointwise, layout.outputs);
  if (result) return cuda_status(result, "describe a convolution", error);
  const int64_t room = own_blocks(launcher, 1);
  const cuda_launch_t launch = {
      .function = functions_of(launcher)->hopper_separable,
      .grid = {(unsigned)even_part(arguments.tiles.count, room)},
      .block = {SEPARABLE_THREADS},
      .shared_bytes = arguments.barriers_offset + SEPARABLE_BARRIER_BYTES,
      .argument = &arguments,
  };
  return launch_part(launcher, &launch, sizeof arguments, error);
}
