// Convolution on Hopper in fp16 or TF32, as a product of output pixels by output channels. A block
// stays for many tiles. One thread has the copy engine fetch a step (128 bytes of one tap) at a
// time into a ring of stages, running ahead across tiles; each group of four warps multiplies 64
// pixels. A tile's residual follows its steps through the same ring.
//
// Where all of a block's part of the filter fits in shared memory, it is fetched only once. And a
// step may span a row of the window, or all of it, since the next tap reads the same stage from one
// pixel further on. For that the pixels are counted over the padded width, or a tile is a rectangle
// of the image; see walk_t.
#ifndef TARN_KERNELS_CUDA_HOPPER_HOPPER_CONV_CUH
#define TARN_KERNELS_CUDA_HOPPER_HOPPER_CONV_CUH

#include <float.h>

#include "kernels/cuda/hopper/conv_fetcher.cuh"
#include "kernels/cuda/hopper/conv_multiplier.cuh"

// Stores the partial argmax of each of the lane's two rows of a tile. `first_pixel` is the first of
// the warp's 16.
SHARED_INLINE void store_partial_argmax(const conv_arguments_t &a,
                                        ConvSums<PARTIAL_ARGMAX_RUN> &sums, int first_pixel,
                                        int first_channel) {
  constexpr float LOG2_E = 1.44269504f;
  const auto each = [&](int row, auto visit) {
#pragma unroll
    for (int i = 0; i < PARTIAL_ARGMAX_RUN / 4; i++) {
      visit(i / CHANNEL_GROUP * 32 + i % CHANNEL_GROUP, sums.at[i / 2 * 4 + row * 2 + i % 2]);
    }
  };
  const int lane = threadIdx.x % WARP;
  const int own_channel = first_channel + lane % 4 * CHANNEL_GROUP;
#pragma unroll
  for (int row = 0; row < 2; row++) {
    if (first_channel + PARTIAL_ARGMAX_RUN > a.out.channels) {
      each(row, [&](int c, float &x) { x = own_channel + c < a.out.channels ? x : -INFINITY; });
    }
    float peak = -FLT_MAX, total = 0;
    int first = PARTIAL_ARGMAX_RUN;  // A position past the run stands for none.
    each(row, [&](int, float x) { peak = fmaxf(peak, x); });
    peak = quad_reduce(REDUCTION_MAX, peak);
    each(row, [&](int c, float x) {
      total += fast_exp2((x - peak) * LOG2_E);
      first = x == peak ? min(first, c) : first;
    });
    const float4 fields = {peak, quad_reduce(REDUCTION_MIN, own_channel + first),
                           quad_reduce(REDUCTION_SUM, total)};
    const uint32_t pixel = first_pixel + row * 8 + lane / 4;
    if (lane % 4 || pixel >= a.grid.count) continue;
    reinterpret_cast<float4 *>(static_cast<float *>(a.out.data) +
                               pixel * a.out.pitch)[first_channel / PARTIAL_ARGMAX_RUN] = fields;
  }
}

template <typename Tile, bool PARTIAL_ARGMAX = false>
SHARED_INLINE void convolve_tiles(const hopper_conv_arguments_t &a, Block block) {
  __shared__ Barrier barriers[2 * HOPPER_MOST_STAGES];
  const Stages stages(a, Tile::OUTPUTS, barriers);
  Tile tile{a, block.number};
  stages.init(Tile::MULTIPLIERS / WARP);
  publish_barriers();
  if (!is_multiplier<Tile>()) {
    fetch_tiles(stages, tile, block.count, 0, a.steps, a.conv.residual.data);
    return;
  }
  ConvMultiplier<Tile> multiplier{a, stages};
  for (; tile.locate(); tile.number += block.count) {
    typename ConvMultiplier<Tile>::Sums sums;
    sums.start(a.conv, tile.first_channel);
    if (tile.number == block.number) await_earlier_kernels();
    multiplier.multiply(sums, 0, a.steps);
    if constexpr (PARTIAL_ARGMAX) {
      store_partial_argmax(a.conv, sums, tile.down * Tile::PIXELS + threadIdx.x / WARP * 16,
                           tile.first_channel);
    } else {
      if (!a.conv.adds_last) multiplier.add_residual(sums, tile.residual_steps());
      sums.activate(a.conv, tile.first_channel);
      if (a.conv.adds_last) multiplier.add_residual(sums, tile.residual_steps());
      sums.store_at(a.conv, tile.places(), tile.first_channel);
    }
  }
}

#define HOPPER_CONV_KERNEL(name, type, groups, outputs, blocks)                               \
  RAGGED_KERNEL(name, hopper_conv_arguments_t, groups *HOPPER_GROUP_THREADS + WARP, blocks) { \
    convolve_tiles<ConvTile<type, groups, outputs>>(a, block);                                \
  }

#endif
