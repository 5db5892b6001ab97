// The role in Hopper's convolution that has the copy engine fill the ring of stages. One thread
// plays it, and each of its instructions waits for the last, so a step must take very few.
#ifndef TARN_KERNELS_CUDA_HOPPER_CONV_FETCHER_CUH
#define TARN_KERNELS_CUDA_HOPPER_CONV_FETCHER_CUH

#include "kernels/cuda/hopper/conv_tiles.cuh"

// The three ways in which the copy engine reads the input, by their first walk_t.
template <typename Tile, walk_t WALK>
struct ConvFetcher {
  static constexpr int TAP_BYTES = Tile::OUTPUTS * HOPPER_ROW_BYTES;
  static constexpr int CHUNK = CHUNK_BYTES / sizeof(typename Tile::T);

  const hopper_conv_arguments_t &a;
  const Stages &stages;
  const int first_step, end_step;
  const int span_down = kept_by_warp(a.span[0]), span_across = kept_by_warp(a.span[1]);
  const int taps = WALK == WALK_PIXELS ? 1 : kept_by_warp(span_down * span_across);
  const int pixel_bytes = kept_by_warp(a.fetched_pixels * HOPPER_ROW_BYTES);

  // Steps go across the window, then down, then through the channels. In that order a sum takes its
  // terms in the same sequence whatever a step spans.
  struct Step {
    int number, across, down, channel;
  };

  __device__ Step step_at(int number) const {
    if (WALK == WALK_PIXELS) return {number, 0, 0, number * Tile::DEPTH};
    uint32_t rest = number;
    const int across = split_off(rest, a.conv.window_columns);
    const int down = split_off(rest, a.steps_down);
    return {number, across, down, static_cast<int>(rest) * Tile::DEPTH};
  }

  __device__ void advance(Step &step) const {
    const int32_t *size = a.conv.window.size;
    const bool ends_row = WALK == WALK_PIXELS || step.across + span_across == size[1];
    const bool ends_window = WALK == WALK_PIXELS || (ends_row && step.down + span_down == size[0]);
    step = {step.number + 1, ends_row ? 0 : step.across + 1, ends_window ? 0 : step.down + ends_row,
            step.channel + (ends_window ? Tile::DEPTH : 0)};
  }

  __device__ void fetch_filter(const Tile &tile, int stage, const Step &step) const {
    const int tap_depth = a.conv.grid.groups.value * CHUNK;
    int depth = (step.down * a.conv.window.size[1] + step.across) * tap_depth + step.channel;
    uint32_t to = stages.filter_at(stage, step.number);
    int tap = 0;
#pragma unroll 1
    do {
      fetch_box_of_five(to, a.filter, stages.filled[stage], depth, tile.first_channel / 32);
      to += TAP_BYTES;
      depth += tap_depth;
    } while (++tap < taps);
  }

  // `start` is where the window of the tile's first pixel starts.
  __device__ void fetch_pixels(const Tile &tile, const Corner &start, int first_input, int stage,
                               const Step &step) const {
    const uint32_t to = stages.pixels_at(stage);
    const BarrierAt done = stages.filled[stage];
    const int channel = first_input + step.channel;
    const int32_t *dilation = a.conv.window.dilation;
    if (WALK == WALK_PIXELS) {
      fetch_box(to, a.in, done, channel, tile.down * Tile::PIXELS);
    } else if (WALK == WALK_WINDOWS) {
      fetch_tap(to, a.in, done, channel, start.x, start.y, start.image, step.across * dilation[1],
                step.down * dilation[0]);
    } else {
      fetch_patch(to, a.in, done, channel, start.x, start.y + step.down, start.image);
    }
  }

  __device__ void fetch_residual(const Tile &tile, const Corner &corner, Ring &ring) const {
#pragma unroll 1
    for (int step = 0; step < tile.residual_steps(); step++, ring.advance(stages.count)) {
      const uint32_t to = stages.pixels_at(ring.stage);
      const BarrierAt done = stages.filled[ring.stage];
      const int channel = tile.first_channel + step * Tile::DEPTH;
      stages.emptied(ring.stage).wait(ring.parity ^ 1);
      done.arrive_expecting(Tile::PIXELS * HOPPER_ROW_BYTES);
      if (WALK == WALK_PATCH_ROWS) {
        fetch_patch(to, a.residual, done, channel, corner.x, corner.y, corner.image);
      } else if (WALK == WALK_WINDOWS && a.walk == WALK_ROWS) {
        fetch_tap(to, a.residual, done, channel, corner.x, corner.y, corner.image, 0, 0);
      } else {
        fetch_box(to, a.residual, done, channel, tile.down * Tile::PIXELS);
      }
    }
  }

  // The steps before `filter_from` have their part of the filter already.
  __device__ void fetch_steps(const Tile &tile, const Corner &corner, Step step, int filter_from,
                              Ring &ring) const {
    const window_t &window = a.conv.window;
    const Corner start = {corner.x * window.stride[1] - window.pad_before[1],
                          corner.y * window.stride[0] - window.pad_before[0], corner.image};
    const int first_input = first_input_of(a.conv, tile.first_channel);
#pragma unroll 1
    do {
      const bool needs_filter = step.number >= filter_from;
      stages.emptied(ring.stage).wait(ring.parity ^ 1);
      stages.filled[ring.stage].arrive_expecting(pixel_bytes + needs_filter * taps * TAP_BYTES);
      fetch_pixels(tile, start, first_input, ring.stage, step);
      if (needs_filter) fetch_filter(tile, ring.stage, step);
      ring.advance(stages.count);
      advance(step);
    } while (step.number < end_step);
  }

  // Takes the tiles from this one on, `stride` apart. Weights are fetched before the wait, as far
  // as the ring has room.
  __device__ void run(Tile tile, uint32_t stride, bool with_residual) const {
    if (!is_elected()) return;
    const Step first = step_at(first_step);
    int filter_from = min(first_step + static_cast<int>(stages.count), end_step);
    tile.locate();
    prefetch_map(a.in);
    if (with_residual) prefetch_map(a.residual);
#pragma unroll 1
    for (Step step = first; step.number < filter_from; advance(step)) {
      stages.filled[step.number - first_step].expect(taps * TAP_BYTES);
      fetch_filter(tile, step.number - first_step, step);
    }
    Corner corner = tile.corner(WALK == WALK_PATCH_ROWS);
    await_earlier_kernels();
    for (Ring ring;; corner = tile.corner(WALK == WALK_PATCH_ROWS)) {
      fetch_steps(tile, corner, first, filter_from, ring);
      if (with_residual) fetch_residual(tile, corner, ring);
      filter_from = a.keeps_filter ? end_step : first_step;
      tile.number += stride;
      if (!tile.locate()) return;
    }
  }
};

// A whole warp must call this. It fetches the steps from `first` to before `end` of each tile.
template <typename Tile>
SHARED_INLINE void fetch_tiles(const Stages &stages, const Tile &tile, uint32_t stride, int first,
                               int end, bool with_residual) {
  const hopper_conv_arguments_t &a = tile.a;
  if (a.walk == WALK_PIXELS) {
    ConvFetcher<Tile, WALK_PIXELS>{a, stages, first, end}.run(tile, stride, with_residual);
  } else if (a.walk < WALK_PATCH_ROWS) {
    ConvFetcher<Tile, WALK_WINDOWS>{a, stages, first, end}.run(tile, stride, with_residual);
  } else {
    ConvFetcher<Tile, WALK_PATCH_ROWS>{a, stages, first, end}.run(tile, stride, with_residual);
  }
}

#endif
