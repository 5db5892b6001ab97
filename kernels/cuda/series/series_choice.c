/* Chooses a series' tile by a model of its time, and weighs that against separate launches. */
#include "kernels/cuda/series/series_layout.h"

/* The batch that stands for any, where that must not matter. Being a guess, it asks for a clear
 * gain, and for a projection: a series without one saves little but a launch. */
enum { COMPANY_IMAGES = 32 };
static const double COMPANY_MARGIN = 0.8;

/* The cycles that one of each thing takes, fitted to 280 series of mobile networks on an H100, most
 * of which are within a fifth of their estimates. A product is 16 pixels by 32 outputs. */
static const struct {
  double launch, wave, gated_wave, patch_chunk, weight_chunk, gate_chunk, excited_chunk;
  double product, expansion_step, projection_step, depthwise_instruction;
} joined = {.launch = 4500,
            .wave = 1100,
            .gated_wave = 2400,
            .patch_chunk = 0.35,
            .weight_chunk = 0.3,
            .gate_chunk = 2.7,
            .excited_chunk = 2.6,
            .product = 44,
            .expansion_step = 6,
            .projection_step = 12,
            .depthwise_instruction = 0.37};

/* The same for layers that are launched apart. Elements are counted for one multiprocessor. */
static const struct {
  double launch, element, depthwise_input, gate, separable_output;
} apart = {.launch = 3600,
           .element = 0.14,
           .depthwise_input = 0.22,
           .gate = 1200,
           .separable_output = 0.7};

typedef struct choice {
  const backend_t *backend;
  const cuda_device_t *gpu;
  const kernel_t *kernel;
  int64_t images;
  series_tile_t tile;
  double cycles; /* Those to beat. */
} choice_t;

static double pointwise_cycles(int64_t pixels, int64_t groups, int64_t outputs, double step) {
  return (double)(divide_up(pixels, 16) * divide_up(outputs, 32)) *
             (joined.product + step * (double)divide_up(groups, 2)) +
         (double)(groups * outputs) * joined.weight_chunk;
}

static double depthwise_cycles(const series_layout_t *layout, const kernel_t *kernel) {
  const window_t *window = &kernel->conv.window;
  const int64_t taps = window->size[1], inputs = (SERIES_STRIP - 1L) * window->stride[1] + taps;
  const int64_t row_instructions = 4 * (inputs + taps) + 2L * SERIES_STRIP * taps;
  const int64_t rows = min_int(window->size[0], kernel->in[0].shape.dims[1]);
  const int64_t warps =
      divide_up(layout->tile.rows * layout->strips * layout->groups * CHANNEL_GROUP / 2, WARP);
  return (double)(warps * rows * row_instructions) * joined.depthwise_instruction;
}

static double block_cycles(const series_layout_t *layout, const kernel_t *kernel) {
  const series_t *series = &kernel->conv.series;
  const series_tile_t *tile = &layout->tile;
  const int64_t pixels = (int64_t)tile->rows * tile->columns;
  double cycles = (double)(layout->patch_pixels * layout->input_groups) * joined.patch_chunk +
                  depthwise_cycles(layout, kernel);
  if (series->expansion.weights) {
    cycles += pointwise_cycles(layout->patch_pixels, layout->input_groups, tile->channels,
                               joined.expansion_step);
  }
  if (series->gate.weights) {
    cycles += (double)layout->groups *
              (series->gate_units * joined.gate_chunk + (double)pixels * joined.excited_chunk);
  }
  if (has_projection(kernel)) {
    cycles +=
        pointwise_cycles(pixels, layout->groups, kernel->out.shape.dims[3], joined.projection_step);
  }
  return cycles;
}

static double cycles_with(const choice_t *choice, const series_layout_t *layout) {
  const bool gated = choice->kernel->conv.series.gate.weights;
  const int64_t multiprocessors =
      clustered_multiprocessors(gated ? (int)layout->image_tiles : 1, choice->gpu->multiprocessors);
  const int64_t turns = divide_up(choice->images * layout->image_tiles, multiprocessors);
  return joined.launch + (double)turns * block_cycles(layout, choice->kernel) +
         (double)divide_up(turns, layout->resident) * (joined.wave + gated * joined.gated_wave);
}

static bool would_end_as_separable(const choice_t *choice) {
  kernel_t rest = *choice->kernel;
  rest.conv.series.expansion.weights = NULL;
  rest.in[0].shape.dims[3] = rest.conv.series.channels;
  return has_projection(&rest) && suits_hopper_separable(choice->backend, &rest);
}

static double cycles_apart(const choice_t *choice) {
  const kernel_t *kernel = choice->kernel;
  const series_t *series = &kernel->conv.series;
  const shape_t *in_shape = &kernel->in[0].shape, *out_shape = &kernel->out.shape;
  const double share = (double)choice->images / choice->gpu->multiprocessors;
  const double in = share * (double)shape_span(in_shape, 1, 4);
  const double wide = share * (double)(shape_span(in_shape, 1, 3) * series->channels);
  const double filtered = share * (double)(shape_span(out_shape, 1, 3) * series->channels);
  const double out = share * (double)shape_span(out_shape, 1, 4);
  double cycles = series->expansion.weights ? apart.launch + (in + wide) * apart.element : 0;
  if (would_end_as_separable(choice)) {
    return cycles + 2 * apart.launch + wide * apart.element + out * apart.separable_output;
  }
  cycles += apart.launch + wide * apart.depthwise_input + filtered * apart.element;
  if (series->gate.weights) {
    const int64_t chunks = divide_up(series->channels, CHANNEL_GROUP) * series->gate_units;
    cycles += apart.launch + apart.gate + (double)chunks * joined.gate_chunk +
              3 * filtered * apart.element;
  }
  return cycles + (has_projection(kernel) ? apart.launch + (filtered + out) * apart.element : 0);
}

static void consider(choice_t *choice, int64_t down, int64_t across, int64_t channels) {
  const int32_t *out = choice->kernel->out.shape.dims;
  const series_tile_t tile = {(int32_t)divide_up(out[1], down), (int32_t)divide_up(out[2], across),
                              (int32_t)channels};
  const series_layout_t layout = series_layout(choice->gpu, choice->kernel, tile, false);
  if (!layout.resident) return;
  const double cycles = cycles_with(choice, &layout);
  if (cycles >= choice->cycles) return;
  choice->tile = tile;
  choice->cycles = cycles;
}

static void consider_clusters(choice_t *choice, int most) {
  for (int down = 1; down <= most; down++) {
    for (int across = 1; down * across <= most; across++) {
      consider(choice, down, across, choice->kernel->conv.series.channels);
    }
  }
}

/* Without a projection, a tile need not have all the channels. */
static void consider_tiles(choice_t *choice) {
  enum { MOST_ROWS = 32, MOST_COLUMNS = 8 * SERIES_STRIP };
  const int32_t *out = choice->kernel->out.shape.dims;
  const int64_t all = choice->kernel->conv.series.channels;
  for (int64_t rows = 1; rows <= MOST_ROWS && rows < 2L * out[1]; rows *= 2) {
    for (int64_t columns = SERIES_STRIP; columns <= MOST_COLUMNS; columns *= 2) {
      const int64_t down = divide_up(out[1], rows), across = divide_up(out[2], columns);
      consider(choice, down, across, all);
      for (int64_t some = 32; some < all && !has_projection(choice->kernel); some *= 2) {
        consider(choice, down, across, some);
      }
      if (across == 1) break;
    }
  }
}

series_tile_t paying_series_tile(const backend_t *backend, const kernel_t *kernel) {
  if (kernel->in_company && !has_projection(kernel)) return (series_tile_t){0};
  choice_t choice = {backend, ((const cuda_backend_t *)backend)->device, kernel,
                     kernel->in_company ? COMPANY_IMAGES : kernel->out.shape.dims[0]};
  choice.cycles = cycles_apart(&choice) * (kernel->in_company ? COMPANY_MARGIN : 1);
  if (kernel->conv.series.gate.weights) {
    consider_clusters(&choice, uses_hopper(backend) ? HOPPER_MOST_CLUSTER : 1);
  } else {
    consider_tiles(&choice);
  }
  return choice.tile;
}
