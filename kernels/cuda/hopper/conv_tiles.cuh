// What the two roles in Hopper's convolution share: where a tile lies in the output, and where the
// ring of stages lies in shared memory.
#ifndef TARN_KERNELS_CUDA_HOPPER_CONV_TILES_CUH
#define TARN_KERNELS_CUDA_HOPPER_CONV_TILES_CUH

#include "kernels/cuda/hopper/hopper.cuh"

// A tile's first pixel, in the output.
struct Corner {
  int x, y, image;
};

template <typename Element, int GROUPS, int OUTPUT_COUNT>
struct ConvTile {
  using T = Element;
  static constexpr int OUTPUTS = OUTPUT_COUNT;
  static constexpr int PIXELS = GROUPS * HOPPER_GROUP_PIXELS;
  static constexpr int MULTIPLIERS = GROUPS * HOPPER_GROUP_THREADS;
  static constexpr int DEPTH = HOPPER_ROW_BYTES / sizeof(T);

  const hopper_conv_arguments_t &a;
  uint32_t number;
  uint32_t down;  // Its number among the tiles that have the same channels.
  int first_channel;

  // A multiplying warp's number in its team.
  static __device__ int warp() {
    return threadIdx.x % MULTIPLIERS / WARP;
  }

  // Sets the members after `number`. Returns false if that is past the last tile.
  __device__ bool locate() {
    down = number;
    first_channel = split_off(down, a.conv.output_tiles) * OUTPUTS;
    return number < a.tiles;
  }

  __device__ Corner corner(bool of_patch) const {
    uint32_t place = of_patch ? down : down * PIXELS;
    const int x = split_off(place, a.conv.grid.columns);
    const int y = split_off(place, a.conv.grid.rows);
    const int image = place;
    if (!of_patch) return {x, y, image};
    return {x * HOPPER_PATCH_COLUMNS, y * (PIXELS / HOPPER_PATCH_COLUMNS), image};
  }

  __device__ int residual_steps() const {
    const int channels = min(a.conv.out.channels - first_channel, OUTPUTS);
    return a.conv.residual.data ? (channels + DEPTH - 1) / DEPTH : 0;
  }

  // The output pixel of a row of the product, or at least grid.count if it has none.
  __device__ uint32_t pixel_of(int row) const {
    const image_t &out = a.conv.out;
    uint32_t pixel = down * PIXELS + row;
    if (a.walk < WALK_ROWS) return pixel;
    if (a.walk == WALK_ROWS) {
      const int column = split_off(pixel, a.conv.grid.columns);
      return column < out.width ? pixel * out.width + column : a.conv.grid.count;
    }
    const Corner first = corner(true);
    const int x = first.x + row % HOPPER_PATCH_COLUMNS, y = first.y + row / HOPPER_PATCH_COLUMNS;
    return x < out.width && y < out.height ? (first.image * out.height + y) * out.width + x
                                           : a.conv.grid.count;
  }

  // The `place` for a warp's ConvSums. A lane has two rows, eight apart.
  __device__ auto places() const {
    const int row = warp() * 16 + threadIdx.x % WARP / 4;
    const uint32_t upper = pixel_of(row), lower = pixel_of(row + 8);
    return [=](int own) { return own & 8 ? lower : upper; };
  }
};

// Shared memory holds each stage's pixels, and then each stage's part of the filter, or each step's
// if the filter is kept. A step of a small tile takes less time than working these out from the
// arguments would, so the whole warp makes one of these, and keeps it in registers.
struct Stages {
  BarrierAt filled;  // The first of the barriers, which are followed by those of `emptied`.
  uint32_t count, pixels, pixel_bytes, filter;
  uint32_t filter_bytes_by_stage, filter_bytes_by_step;  // One of them is 0.

  __device__ Stages(const hopper_conv_arguments_t &a, int outputs, const Barrier *barriers) {
    const uint32_t start = shared_address(aligned_shared_memory());
    const uint32_t filter_bytes = a.span[0] * a.span[1] * outputs * HOPPER_ROW_BYTES;
    filled = {kept_by_warp(shared_address(barriers))};
    count = kept_by_warp(a.stages);
    pixels = kept_by_warp(start);
    pixel_bytes = kept_by_warp(a.stage_pixels * HOPPER_ROW_BYTES);
    filter = kept_by_warp(start + a.stages * a.stage_pixels * HOPPER_ROW_BYTES);
    filter_bytes_by_stage = kept_by_warp(a.keeps_filter ? 0 : filter_bytes);
    filter_bytes_by_step = kept_by_warp(a.keeps_filter ? filter_bytes : 0);
  }

  __device__ BarrierAt emptied(uint32_t stage) const {
    return filled[HOPPER_MOST_STAGES + stage];
  }

  __device__ uint32_t pixels_at(uint32_t stage) const {
    return pixels + stage * pixel_bytes;
  }

  __device__ uint32_t filter_at(uint32_t stage, uint32_t step) const {
    return filter + stage * filter_bytes_by_stage + step * filter_bytes_by_step;
  }

  // To be followed by publishing the barriers.
  __device__ void init(int multiplying_warps) const {
    if (threadIdx.x >= count) return;
    filled[threadIdx.x].init(1);
    emptied(threadIdx.x).init(multiplying_warps);
  }
};

#endif
