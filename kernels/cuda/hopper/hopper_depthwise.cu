// Depthwise convolution on Hopper. A block stays for several tiles of the same few channel groups,
// which the copy engine fetches two ahead and stores. Each warp owns one group of one strip of
// DIAGONAL_COLUMNS pixels, so the fewer the groups, the wider the tile.
#include "kernels/cuda/diagonal.cuh"
#include "kernels/cuda/hopper/hopper.cuh"

namespace {

template <int SIZE, int DOWN, int ACROSS, int ROWS>
struct HopperDepthwise {
  static constexpr int GROUP_BYTES = CHANNEL_GROUP * sizeof(half);
  static constexpr int WARPS = HOPPER_DEPTHWISE_THREADS / WARP;
  static constexpr int RESULT_ROW_BYTES = WARPS * DIAGONAL_COLUMNS * GROUP_BYTES;

  static constexpr int PITCH = HOPPER_DEPTHWISE_PITCH(SIZE, ACROSS);
  using Sums = DiagonalSums<SIZE, DOWN, ACROSS, ROWS>;
  static constexpr int STAGE_BYTES =
      (Sums::HEIGHT * PITCH + HOPPER_ALIGNMENT - 1) & -HOPPER_ALIGNMENT;

  const hopper_depthwise_arguments_t &a;
  Barrier *const filled;
  const uint32_t results;
  const uint32_t inputs = results + ROWS * RESULT_ROW_BYTES;
  const int warp = __shfl_sync(WHOLE_WARP, threadIdx.x / WARP, 0);
  int first_group, own_column;
  bool has_channels;
  uint32_t sources[2]
                  [SIZE / 2 + 1];  // Of the lane's loads, in the first two rows of the first stage.
  uint32_t target;
  Sums sums;

  struct Tile {
    int image, row, column, top;
  };

  __device__ Tile locate(uint32_t number) const {
    const int column = split_off(number, a.grid.columns) * (WARPS * DIAGONAL_COLUMNS >> a.shift);
    const int row = split_off(number, a.grid.rows) * ROWS;
    return {static_cast<int>(number), row, column, row * DOWN - a.pad_before[0]};
  }

  __device__ void start(int slab) {
    const int group = warp & ((1 << a.shift) - 1);
    first_group = slab << a.shift;
    own_column = (warp >> a.shift) * DIAGONAL_COLUMNS;
    has_channels = first_group + group < a.groups;
    sums.load_filter(a.filter, a.bias, first_group + group, a.groups);
    for (int y = 0; y < 2; y++) {
      for (int k = 0; k <= SIZE / 2; k++) {
        sources[y][k] = swizzled_group(
            inputs + y * PITCH, own_column * ACROSS + sums.column_of_load(k), group, a.shift);
      }
    }
    target = swizzled_group(results, own_column + sums.lane % 16, group, a.shift);
  }

  // Starts fetching a tile's inputs into `stage`. The warps take its rows in turn.
  __device__ void fetch(uint32_t number, int stage) const {
    if (number >= a.grid.count || !is_elected()) return;
    const Tile tile = locate(number);
    for (int y = warp; y < Sums::HEIGHT; y += WARPS) {
      if (!Sums::reads_row(y, tile.top, a.height)) continue;
      filled[stage].expect(a.row_bytes);
      fetch_patch(inputs + stage * STAGE_BYTES + y * PITCH, a.in, filled[stage],
                  first_group * CHANNEL_GROUP, tile.column * ACROSS - a.pad_before[1], tile.top + y,
                  tile.image);
    }
    filled[stage].arrive();
  }

  __device__ void convolve(const Tile &tile, int stage) {
    sums.convolve(tile.top, a.height, [&](int y, int k) {
      return sources[y % 2][k] + stage * STAGE_BYTES + y / 2 * 2 * PITCH;
    });
    finish_sums(a.epilogue, sums.at, ROWS * 4);
  }

  __device__ void run(Block block) {
    if (threadIdx.x < 2) {
      filled[threadIdx.x].init(WARPS);
      prefetch_map(threadIdx.x ? a.out : a.in);
    }
    start(split_off(block.number, a.grid.groups));
    split_off(block.count, a.grid.groups);
    publish_barriers();
    await_earlier_kernels();
    for (int stage = 0; stage < 2; stage++) fetch(block.number + stage * block.count, stage);
#pragma unroll 1
    for (uint32_t turn = 0; block.number < a.grid.count; turn++, block.number += block.count) {
      const Tile tile = locate(block.number);
      const bool needed = has_channels && tile.column + own_column < a.out_width;
      filled[turn % 2].wait(turn / 2 % 2);
      if (needed) convolve(tile, turn % 2);
      if (threadIdx.x == 0) await_store_reads();
      __syncthreads();
#pragma unroll
      for (int row = 0; row < ROWS && needed; row++) {
        store_two_fragments(target + row * RESULT_ROW_BYTES, sums.packed(row, 0),
                            sums.packed(row, 1));
      }
      fence_for_copy_engine();
      __syncthreads();
      if (threadIdx.x == 0) {
        store_patch(results, a.out, first_group * CHANNEL_GROUP, tile.column, tile.row, tile.image);
      }
      fetch(block.number + 2 * block.count, turn % 2);
    }
    if (threadIdx.x == 0) await_store_reads();
  }
};

}  // namespace

#define DEFINE_DEPTHWISE(size, down, across, rows, blocks)                                        \
  RAGGED_KERNEL(HOPPER_DEPTHWISE_NAME(size, down, across, rows, blocks),                          \
                hopper_depthwise_arguments_t, HOPPER_DEPTHWISE_THREADS, blocks) {                 \
    __shared__ Barrier filled[2];                                                                 \
    HopperDepthwise<size, down, across, rows>{a, filled, shared_address(aligned_shared_memory())} \
        .run(block);                                                                              \
  }

HOPPER_DEPTHWISES(DEFINE_DEPTHWISE)
