// Depthwise convolution on Hopper. A block stays for several tiles of the same few channel groups,
// which the copy engine fetches two ahead and stores. Each warp owns one group of one strip of
// DIAGONAL_COLUMNS pixels, so the fewer the groups, the wider the tile.
#include "kernels/cuda/diagonal.cuh"
#include "kernels/cuda/hopper.cuh"

namespace {

SHARED_INLINE void store_two_fragments(uint32_t row, uint32_t first, uint32_t second) {
  asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(row), "r"(first),
               "r"(second)
               : "memory");
}

template <int SIZE, int DOWN, int ACROSS, int ROWS>
struct HopperDepthwise {
  static constexpr int GROUP_BYTES = CHANNEL_GROUP * sizeof(half);
  static constexpr int WARPS = HOPPER_DEPTHWISE_THREADS / WARP;
  static constexpr int RESULT_ROW_BYTES = WARPS * DIAGONAL_COLUMNS * GROUP_BYTES;

  const hopper_depthwise_arguments_t &a;
  Barrier *const filled;
  const uint32_t results;
  int first_group, own_group, own_column;
  DiagonalSums<SIZE, DOWN, ACROSS, ROWS> sums;

  struct Tile {
    int image, row, column;
    int top, first_fetched;  // Rows of the input.
  };

  // An image that is no higher than a tile's windows is fetched whole.
  __device__ Tile locate(uint32_t number) const {
    const int column = split_off(number, a.grid.columns) * (WARPS * DIAGONAL_COLUMNS >> a.shift);
    const int row = split_off(number, a.grid.rows) * ROWS;
    const int top = row * DOWN - a.pad_before[0];
    return {static_cast<int>(number), row, column, top, a.height <= sums.HEIGHT ? 0 : top};
  }

  __device__ uint32_t inputs_at(int stage) const {
    return results + ROWS * RESULT_ROW_BYTES + stage * a.stage_bytes;
  }

  // From the start of a row, before swizzling.
  __device__ uint32_t offset_of(int column) const {
    return ((column << a.shift) + own_group) * GROUP_BYTES;
  }

  __device__ uint32_t swizzled(uint32_t address) const {
    return address ^ (address >> 3 & ((GROUP_BYTES << a.shift) - GROUP_BYTES));
  }

  __device__ void fetch(uint32_t number, int stage) const {
    if (number >= a.grid.count) return;
    const Tile tile = locate(number);
    filled[stage].expect(min(a.height, sums.HEIGHT) * a.row_bytes);
    fetch_patch(inputs_at(stage), a.in, filled[stage], first_group * CHANNEL_GROUP,
                tile.column * ACROSS - a.pad_before[1], tile.first_fetched, tile.image);
    filled[stage].arrive();
  }

  __device__ void convolve(const Tile &tile, int stage) {
    const uint32_t corner = inputs_at(stage) + (tile.top - tile.first_fetched) * a.row_bytes;
    const bool needed =
        first_group + own_group < a.groups && tile.column + own_column < a.out_width;
    sums.convolve(tile.top, needed ? a.height : 0, [&](int y, int x) {
      return swizzled(corner + y * a.row_bytes + offset_of(own_column * ACROSS + x));
    });
    if (needed) epilogue_apply(&a.epilogue, sums.at, ROWS * 4);
  }

  __device__ void store(const Tile &tile) const {
    const uint32_t to = swizzled(results + offset_of(own_column + sums.lane % 16));
#pragma unroll
    for (int row = 0; row < ROWS; row++)
      store_two_fragments(to + row * RESULT_ROW_BYTES, sums.packed(row, 0), sums.packed(row, 1));
    publish_to_copy_engine();
    if (threadIdx.x) return;
    store_patch(results, a.out, first_group * CHANNEL_GROUP, tile.column, tile.row, tile.image);
  }

  __device__ void run(Block block) {
    const int warp = __shfl_sync(WHOLE_WARP, threadIdx.x / WARP, 0);
    first_group = split_off(block.number, a.grid.groups) << a.shift;
    split_off(block.count, a.grid.groups);
    own_group = warp & ((1 << a.shift) - 1);
    own_column = (warp >> a.shift) * DIAGONAL_COLUMNS;
    if (threadIdx.x < 2) {
      filled[threadIdx.x].init(1);
      prefetch_map(threadIdx.x ? a.out : a.in);
    }
    sums.load_filter(a.filter, a.bias, first_group + own_group, a.groups);
    publish_barriers();
    await_earlier_kernels();
    if (threadIdx.x == 0) {
      for (int stage = 0; stage < 2; stage++) fetch(block.number + stage * block.count, stage);
    }
#pragma unroll 1
    for (uint32_t turn = 0; block.number < a.grid.count; turn++, block.number += block.count) {
      const Tile tile = locate(block.number);
      filled[turn % 2].wait(turn / 2 % 2);
      convolve(tile, turn % 2);
      if (threadIdx.x == 0) await_store_reads();
      __syncthreads();
      if (threadIdx.x == WARP) fetch(block.number + 2 * block.count, turn % 2);
      store(tile);
    }
    if (threadIdx.x == 0) await_store_reads();
  }
};

}  // namespace

#define DEFINE_DEPTHWISE(size, down, across, rows, blocks)                                        \
  PARTED_KERNEL(HOPPER_DEPTHWISE_NAME(size, down, across, rows, blocks),                          \
                hopper_depthwise_arguments_t, HOPPER_DEPTHWISE_THREADS, blocks) {                 \
    __shared__ Barrier filled[2];                                                                 \
    HopperDepthwise<size, down, across, rows>{a, filled, shared_address(aligned_shared_memory())} \
        .run(block);                                                                              \
  }

HOPPER_DEPTHWISES(DEFINE_DEPTHWISE)
