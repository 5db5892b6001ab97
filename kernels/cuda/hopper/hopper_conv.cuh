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

#include "kernels/cuda/conv/partial_argmax.cuh"
#include "kernels/cuda/hopper/conv_fetcher.cuh"
#include "kernels/cuda/hopper/conv_multiplier.cuh"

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
