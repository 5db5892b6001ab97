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

// How two teams take turns at the ring. A wait for a stage tells only two rounds apart, so a team
// must not start on its tile until the other has had all of the one before.
template <typename Tile>
struct Relay {
  static constexpr int THREADS = 2 * Tile::MULTIPLIERS;

  const uint32_t team;

  // Moves `ring` past the other team's tile, and waits for that team.
  __device__ void take(Tile theirs, Ring &ring, uint32_t stages) const {
    theirs.locate();
    const uint32_t place = ring.stage + theirs.a.steps + theirs.residual_steps();
    ring.stage = kept_by_warp(place % stages);
    ring.parity = kept_by_warp(ring.parity ^ place / stages % 2);
    team ? synchronize_some<2>(THREADS) : synchronize_some<1>(THREADS);
  }

  __device__ void pass() const {
    __syncwarp();
    team ? signal_some<1>(THREADS) : signal_some<2>(THREADS);
  }
};

template <typename Tile, int MOST_TEAMS, bool PARTIAL_ARGMAX = false>
SHARED_INLINE void convolve_tiles(const hopper_conv_arguments_t &a, Block block) {
  __shared__ Barrier barriers[2 * HOPPER_MOST_STAGES];
  const Stages stages(a, Tile::OUTPUTS, barriers);
  Tile tile{a, block.number};
  stages.init(Tile::MULTIPLIERS / WARP);
  publish_barriers();
  if (!is_multiplier()) {
    fetch_tiles(stages, tile, block.count, 0, a.steps, a.conv.residual.data);
    return;
  }
  const bool in_teams = MOST_TEAMS > 1 && blockDim.x > 2 * Tile::MULTIPLIERS;
  const Relay<Tile> relay = {MOST_TEAMS > 1 ? kept_by_warp(threadIdx.x / Tile::MULTIPLIERS) : 0};
  ConvMultiplier<Tile> multiplier{a, stages};
  for (tile.number += relay.team * block.count; tile.locate();
       tile.number += block.count << in_teams) {
    typename ConvMultiplier<Tile>::Sums sums;
    sums.start(a.conv, tile.first_channel);
    if (tile.number < block.count << in_teams) await_earlier_kernels();
    if (in_teams && tile.number >= block.count) {
      relay.take(Tile{a, tile.number - block.count}, multiplier.ring, stages.count);
    }
    multiplier.multiply(sums, 0, a.steps);
    const auto end_turn = [&] {
      if (!PARTIAL_ARGMAX) multiplier.add_residual(sums, tile.residual_steps());
      if (in_teams && tile.number + block.count < a.tiles) relay.pass();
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
