// Hopper's convolution for products that are deep, and have too few tiles to fill the GPU. The
// blocks of a cluster share one tile, and each takes a run of its steps, as hopper_conv.cuh does.
// So a block has most of its weights before the kernel ahead of it has ended.
//
// The warps of a tile are dealt out to the blocks, in turn. A warp sends its sums to the inbox of
// its owner, which adds them in the order of the blocks, and stores the result.
#include "kernels/cuda/hopper/conv_fetcher.cuh"
#include "kernels/cuda/hopper/conv_multiplier.cuh"

namespace {

template <typename Tile>
struct SplitConv {
  using Sums = typename ConvMultiplier<Tile>::Sums;
  static constexpr int WARPS = Tile::MULTIPLIERS / WARP;
  static constexpr int VECTORS = Tile::OUTPUTS / 8;  // The float4s in a lane's sums.

  const hopper_conv_arguments_t &a;
  const Stages stages;
  Barrier *const delivered;  // For each warp.
  const uint32_t blocks = cluster_blocks();
  const uint32_t rank = blockIdx.x % blocks;
  const int first_step = kept_by_warp(rank * a.steps / blocks);
  const int end_step = kept_by_warp((rank + 1) * a.steps / blocks);
  const int warp = threadIdx.x / WARP;
  Tile tile{a, blockIdx.x / blocks};

  // Where this lane's sums from the `sender`-th of the other blocks lie in their owner.
  __device__ const float4 *inbox(int sender) const {
    const char *start =
        aligned_shared_memory() + (stages.filter_at(stages.count, 0) - stages.pixels);
    return reinterpret_cast<const float4 *>(start) +
           (warp / blocks * (blocks - 1) + sender) * VECTORS * WARP + threadIdx.x % WARP;
  }

  __device__ void receive(Sums &sums, const float4 *from) const {
    delivered[warp].wait(0);
#pragma unroll 1
    for (int sender = 0; sender < blocks - 1; sender++, from += VECTORS * WARP) {
      EACH_OF(VECTORS) {
        const float4 part = from[i * WARP];
        sums.at[4 * i] += part.x;
        sums.at[4 * i + 1] += part.y;
        sums.at[4 * i + 2] += part.z;
        sums.at[4 * i + 3] += part.w;
      }
    }
  }

  // All that can be is worked out before the wait.
  __device__ void multiply() {
    tile.locate();
    const uint32_t owner = warp % blocks;
    const uint32_t to = kept_by_lane(address_in_block(owner, inbox(rank - (rank > owner))));
    const uint32_t done = kept_by_lane(address_in_block(owner, &delivered[warp]));
    const auto place = tile.places();
    const float4 *const from = inbox(0);
    if (owner == rank && threadIdx.x % WARP == 0) {
      BarrierAt(delivered[warp]).arrive_expecting((blocks - 1) * VECTORS * WARP * sizeof(float4));
    }
    ConvMultiplier<Tile> multiplier{a, stages};
    Sums sums = {}, biases;
    biases.start(a.conv, tile.first_channel);
    await_earlier_kernels();
    multiplier.multiply(sums, first_step, end_step);
    if (owner != rank) {
      EACH_OF(VECTORS) send_four(to + i * WARP * sizeof(float4), sums.at + 4 * i, done);
      return;
    }
    EACH_OF(Tile::OUTPUTS / 2) sums.at[i] += biases.at[i];
    sums.add_first(a.conv, place, tile.first_channel);
    receive(sums, from);
    sums.finish(a.conv, place, tile.first_channel);
  }

  __device__ void run() {
    stages.init(WARPS);
    if (threadIdx.x < WARPS) delivered[threadIdx.x].init(1);
    publish_barriers_to_cluster();
    if (is_multiplier()) {
      multiply();
    } else {
      fetch_tiles(stages, tile, a.tiles, first_step, end_step, false);
    }
  }
};

}  // namespace

#define SPLIT_CONV_KERNEL(name, type, groups, outputs)                                      \
  EAGER_KERNEL(name, hopper_conv_arguments_t, groups *HOPPER_GROUP_THREADS + WARP, 2) {     \
    __shared__ Barrier barriers[2 * HOPPER_MOST_STAGES], delivered[4 * groups];             \
    SplitConv<ConvTile<type, groups, outputs>>{a, {a, outputs, barriers}, delivered}.run(); \
  }
#define DEFINE_SPLIT_CONVS(groups, outputs)                                        \
  SPLIT_CONV_KERNEL(hopper_split_conv_##groups##x##outputs, half, groups, outputs) \
  SPLIT_CONV_KERNEL(hopper_split_conv_##groups##x##outputs##_tf32, float, groups, outputs)

HOPPER_SPLIT_TILES(DEFINE_SPLIT_CONVS)
