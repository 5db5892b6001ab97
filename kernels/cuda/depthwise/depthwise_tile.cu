// Depthwise convolution on tensor cores, on any GPU. A block owns a tile of DIAGONAL_ROWS by
// DIAGONAL_COLUMNS pixels, and each warp one channel group of it.
#include "kernels/cuda/diagonal.cuh"

namespace {

template <int SIZE, int DOWN, int ACROSS>
struct DiagonalTile {
  static constexpr int ROWS = DIAGONAL_ROWS;
  static constexpr int GROUPS = DEPTHWISE_THREADS / WARP;
  static constexpr int HEIGHT = (ROWS - 1) * DOWN + SIZE;
  static constexpr int WIDTH = (DIAGONAL_COLUMNS - 1) * ACROSS + SIZE;
  static constexpr int PITCH = (GROUPS + 1) * CHANNEL_GROUP;  // Spreads the pixels over the banks.
  static constexpr int PASS =
      DEPTHWISE_THREADS / GROUPS;  // The pixels that the block moves at once.

  const conv_arguments_t &a;
  half *const patch;
  const int lane = threadIdx.x % WARP;
  const int warp = threadIdx.x / WARP;
  int first_channel, first_column, first_row, image;
  DiagonalSums<SIZE, DOWN, ACROSS, ROWS> sums;

  __device__ void start(uint32_t number) {
    first_channel = split_off(number, a.grid.groups) * GROUPS * CHANNEL_GROUP;
    first_column = split_off(number, a.grid.columns) * DIAGONAL_COLUMNS;
    first_row = split_off(number, a.grid.rows) * ROWS;
    image = number;
    sums.load_filter(a.filter, a.bias, first_channel / CHANNEL_GROUP + warp,
                     (a.out.channels + CHANNEL_GROUP - 1) / CHANNEL_GROUP);
  }

  __device__ void fetch(int top) const {
    const int channel = first_channel + threadIdx.x % GROUPS * CHANNEL_GROUP;
    const int bytes = max(min(a.in.channels - channel, CHANNEL_GROUP), 0) * sizeof(half);
    const int left = first_column * ACROSS - a.window.pad_before[1];
    const int corner = ((image * a.in.height + top) * a.in.width + left) * a.in.pitch + channel;
#pragma unroll
    for (int first = 0; first < HEIGHT * WIDTH; first += PASS) {
      const unsigned pixel = first + threadIdx.x / GROUPS;
      const unsigned y = pixel / WIDTH, x = pixel % WIDTH;
      const bool inside = left + x < a.in.width && top + y < a.in.height && bytes;
      if (y >= HEIGHT || !sums.reads_row(y, top, a.in.height)) continue;
      fetch_chunk(patch + pixel * PITCH + threadIdx.x % GROUPS * CHANNEL_GROUP,
                  static_cast<const half *>(a.in.data) +
                      (inside ? corner + static_cast<int>(y * a.in.width + x) * a.in.pitch : 0),
                  inside ? bytes : 0);
    }
    commit_fetches();
  }

  // Stores the tile by way of shared memory, so that a pixel's channels leave together.
  __device__ void store() const {
    __syncthreads();
    for (int i = 0; i < ROWS * 2; i++) {
      half *to = patch + (i * 8 + lane / 4) * PITCH + warp * CHANNEL_GROUP + lane % 4 * 2;
      *reinterpret_cast<uint32_t *>(to) = sums.packed(i / 2, i % 2);
    }
    __syncthreads();
    const int own = threadIdx.x % GROUPS * CHANNEL_GROUP;
#pragma unroll
    for (int first = 0; first < ROWS * DIAGONAL_COLUMNS; first += PASS) {
      const int pixel = first + threadIdx.x / GROUPS;
      const int row = first_row + pixel / DIAGONAL_COLUMNS;
      const int column = first_column + pixel % DIAGONAL_COLUMNS;
      if (row >= a.out.height || column >= a.out.width || first_channel + own >= a.out.channels) {
        continue;
      }
      *reinterpret_cast<uint4 *>(pixel_at<half>(a.out, image, row, column) + first_channel + own) =
          *reinterpret_cast<const uint4 *>(patch + pixel * PITCH + own);
    }
  }

  __device__ void run(Block block) {
    start(block.number);
    const int top = first_row * DOWN - a.window.pad_before[0];
    await_earlier_kernels();
    fetch(top);
    await_fetches<0>();
    __syncthreads();
    sums.convolve(top, a.in.height, [&](int y, int k) {
      return shared_address(patch + (y * WIDTH + sums.column_of_load(k)) * PITCH +
                            warp * CHANNEL_GROUP);
    });
    finish_sums(a.epilogue, sums.at, ROWS * 4);
    store();
  }
};

}  // namespace

#define DEFINE_DIAGONAL(size, down, across)                                               \
  RAGGED_KERNEL(DIAGONAL_NAME(size, down, across), conv_arguments_t, DEPTHWISE_THREADS) { \
    using Tile = DiagonalTile<size, down, across>;                                        \
    __shared__ __align__(16) half patch[Tile::HEIGHT * Tile::WIDTH * Tile::PITCH];        \
    Tile{a, patch}.run(block);                                                            \
  }

DEPTHWISE_DIAGONALS(DEFINE_DIAGONAL)
