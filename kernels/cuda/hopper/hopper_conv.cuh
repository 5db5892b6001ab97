// Convolution on Hopper in fp16 or TF32, as a product of output pixels by output channels. A block
// stays for many tiles. One thread has the copy engine fetch a step (128 bytes of one tap) at a
// time into a ring of stages, running ahead across tiles; each group of four warps multiplies 64
// pixels. A tile's residual follows its steps through the same ring.
//
// A block may have two *teams* of such groups, which take its tiles in turn. One then multiplies
// while the other activates and stores.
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

// How two teams pass the ring between them.
template <int TEAM_THREADS>
struct Relay {
  uint2 *const batons;  // For each team, the place in the ring at which its next tile starts.
  const uint32_t team;

  __device__ Ring take() const {
    team ? synchronize_some<2>(2 * TEAM_THREADS) : synchronize_some<1>(2 * TEAM_THREADS);
    return {static_cast<int>(kept_by_warp(batons[team].x)),
            static_cast<int>(kept_by_warp(batons[team].y))};
  }

  __device__ void pass(const Ring &ring) const {
    if (threadIdx.x % TEAM_THREADS == 0) batons[team ^ 1] = make_uint2(ring.stage, ring.parity);
    __syncwarp();
    team ? signal_some<1>(2 * TEAM_THREADS) : signal_some<2>(2 * TEAM_THREADS);
  }
};

template <typename Tile, int MOST_TEAMS, bool PARTIAL_ARGMAX = false>
SHARED_INLINE void convolve_tiles(const hopper_conv_arguments_t &a, Block block) {
  __shared__ Barrier barriers[2 * HOPPER_MOST_STAGES];
  __shared__ uint2 batons[2];
  const Stages stages(a, Tile::OUTPUTS, barriers);
  Tile tile{a, block.number};
  stages.init(Tile::MULTIPLIERS / WARP);
  publish_barriers();
  if (!is_multiplier()) {
    fetch_tiles(stages, tile, block.count, 0, a.steps, a.conv.residual.data);
    return;
  }
  const bool in_teams = MOST_TEAMS > 1 && blockDim.x > 2 * Tile::MULTIPLIERS;
  const Relay<Tile::MULTIPLIERS> relay = {
      batons, MOST_TEAMS > 1 ? kept_by_warp(threadIdx.x / Tile::MULTIPLIERS) : 0};
  ConvMultiplier<Tile> multiplier{a, stages};
  for (tile.number += relay.team * block.count; tile.locate();
       tile.number += block.count << in_teams) {
    typename ConvMultiplier<Tile>::Sums sums;
    sums.start(a.conv, tile.first_channel);
    if (tile.number < block.count << in_teams) await_earlier_kernels();
    if (in_teams && tile.number >= block.count) multiplier.ring = relay.take();
    multiplier.multiply(sums, 0, a.steps);
    const auto end_turn = [&] {
      if (!PARTIAL_ARGMAX) multiplier.add_residual(sums, tile.residual_steps());
      if (in_teams && tile.number + block.count < a.tiles) relay.pass(multiplier.ring);
    };
    if constexpr (PARTIAL_ARGMAX) {
      end_turn();
      store_partial_argmax(a.conv, sums, tile.down * Tile::PIXELS + Tile::warp() * 16,
                           tile.first_channel);
    } else {
      if (!a.conv.adds_last) end_turn();
      sums.activate(a.conv, tile.first_channel);
      if (a.conv.adds_last) end_turn();
      sums.store_at(a.conv, tile.places(), tile.first_channel);
    }
  }
}

#define HOPPER_CONV_KERNEL(name, type, groups, outputs, teams)                                 \
  RAGGED_KERNEL(name, hopper_conv_arguments_t, (teams) * (groups)*HOPPER_GROUP_THREADS + WARP, \
                1) {                                                                           \
    convolve_tiles<ConvTile<type, groups, outputs>, teams>(a, block);                          \
  }

#endif
