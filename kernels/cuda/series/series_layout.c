#include "kernels/cuda/series/series_layout.h"

enum {
  GROUP_SUM_CHUNKS = CHANNEL_GROUP * sizeof(float) / CHUNK_BYTES,
  RESERVED_BYTES = 1024, /* What each block costs beside its own shared memory. */
  STATIC_BYTES = 32,     /* A barrier, and ALL_MARKS. */
};

static int64_t bias_chunks(int64_t channels) {
  return round_up(channels, 32) * (int64_t)sizeof(float) / CHUNK_BYTES;
}

static int32_t take(int64_t *end, int64_t chunks) {
  *end += chunks;
  return (int32_t)(*end - chunks);
}

/* All but the gate's weights, which come last. Returns the chunks that it has used. */
static int64_t place_parts(series_layout_t *layout, const kernel_t *kernel) {
  const series_t *series = &kernel->conv.series;
  const window_t *window = &kernel->conv.window;
  const series_tile_t *tile = &layout->tile;
  const int64_t groups = layout->groups, pitch = groups | 1, input_pitch = layout->input_groups | 1;
  const int64_t outputs = has_projection(kernel) ? round_up(kernel->out.shape.dims[3], 32) : 0;
  const bool gated = series->gate.weights;
  series_places_t *at = &layout->at;
  int64_t end = 0;
  at->filtered = take(&end, 0);
  if (series->expansion.weights) {
    at->expansion = take(&end, round_up(tile->channels, 32) * input_pitch);
    at->input = take(&end, layout->patch_pixels * input_pitch);
  }
  if (gated || outputs) end = max_int(end, at->filtered + pitch * tile->rows * tile->columns);
  /* The last strip of a row may read past the patch's end. */
  const int64_t overrun = (layout->strips * SERIES_STRIP - tile->columns) * window->stride[1];
  const int64_t gate_partials = gated * (GATE_THREADS / groups) * (groups * GROUP_SUM_CHUNKS + 1);
  at->patch = take(&end, max_int((layout->patch_pixels + overrun) * pitch, gate_partials));
  at->taps = take(&end, groups * window->size[0] * window->size[1]);
  at->projection = take(&end, outputs * pitch);
  at->biases = take(&end, 2 * bias_chunks(tile->channels) + bias_chunks(outputs));
  if (!gated) return end;
  at->sums = take(&end, tile->rows * layout->strips * groups * GROUP_SUM_CHUNKS);
  at->inbox = take(&end, layout->image_tiles * groups * GROUP_SUM_CHUNKS);
  at->gate_values = take(&end, 2 * groups * GROUP_SUM_CHUNKS + bias_chunks(series->gate_units));
  at->gate = take(&end, 0);
  return end;
}

series_layout_t series_layout(const cuda_device_t *gpu, const kernel_t *kernel, series_tile_t tile,
                              bool alone) {
  const series_t *series = &kernel->conv.series;
  const window_t *window = &kernel->conv.window;
  const int32_t *in = kernel->in[0].shape.dims, *out = kernel->out.shape.dims;
  series_layout_t layout = {
      .tile = tile,
      .groups = divide_up(tile.channels, CHANNEL_GROUP),
      .input_groups = divide_up(series->expansion.weights ? in[3] : tile.channels, CHANNEL_GROUP),
      .strips = divide_up(tile.columns, SERIES_STRIP),
      .patch_columns = (tile.columns - 1L) * window->stride[1] + window->size[1],
      .image_tiles = divide_up(out[1], tile.rows) * divide_up(out[2], tile.columns) *
                     divide_up(series->channels, tile.channels),
  };
  layout.patch_pixels =
      min_int((tile.rows - 1L) * window->stride[0] + window->size[0], in[1]) * layout.patch_columns;
  layout.shared_bytes = place_parts(&layout, kernel) * CHUNK_BYTES;
  const int64_t whole = gpu->shared_bytes - STATIC_BYTES;
  const int64_t half = (gpu->shared_bytes - RESERVED_BYTES) / 2 - STATIC_BYTES;
  layout.resident = (layout.shared_bytes <= whole) + (layout.shared_bytes <= half && !alone);
  if (series->gate.weights && layout.resident) {
    const int64_t layer_bytes = layout.groups * series->gate_units * CHUNK_BYTES;
    const int64_t room = (layout.resident > 1 ? half : whole) - layout.shared_bytes;
    layout.staged_gate_layers = (int32_t)min_int(2, room / layer_bytes);
    layout.shared_bytes += layout.staged_gate_layers * layer_bytes;
  }
  if (alone) layout.shared_bytes = max_int(layout.shared_bytes, gpu->shared_bytes / 2);
  return layout;
}
