// fp16 depthwise convolution on tensor cores, where a tap's weights are a diagonal matrix. Seven
// eighths of the products are zeros, and it is still several times faster than converting each
// input to fp32.
#ifndef TARN_KERNELS_CUDA_DIAGONAL_CUH
#define TARN_KERNELS_CUDA_DIAGONAL_CUH

#include "kernels/cuda/tensor_core.cuh"

SHARED_INLINE void load_two_fragments(uint32_t (&to)[2], uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(to[0]), "=r"(to[1])
               : "r"(row)
               : "memory");
}

// 16 x 8 sums += 16 x 8 by 8 x 8: multiply_add with half the depth, for a single tap.
SHARED_INLINE void multiply_add_one_tap(float *sums, const uint32_t (&a)[2], uint32_t b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, "
      "%2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(b));
}

// A warp's sums for one channel group of ROWS by DIAGONAL_COLUMNS pixels.
template <int SIZE, int DOWN, int ACROSS, int ROWS>
struct DiagonalSums {
  static constexpr int HEIGHT = (ROWS - 1) * DOWN + SIZE;

  const int lane = threadIdx.x % WARP;
  uint32_t weights[SIZE][SIZE];
  float2 bias;
  float at[ROWS * 4];

  // weights_of(tap) gives the weights of the lane's pair of channels, which is number lane % 4.
  template <typename Weights>
  __device__ void set_filter(Weights weights_of, float2 biases) {
    const uint32_t on_diagonal = lane / 8 != lane % 4 ? 0 : lane & 4 ? 0xffff0000 : 0xffff;
#pragma unroll
    for (int tap = 0; tap < SIZE * SIZE; tap++) {
      weights[tap / SIZE][tap % SIZE] = weights_of(tap) & on_diagonal;
    }
    bias = biases;
  }

  __device__ void load_filter(const void *filter, const float *biases, int group, int groups) {
    const int pair = min(group, groups - 1) * 4 + lane % 4;
    set_filter(
        [&](int tap) { return static_cast<const uint32_t *>(filter)[tap * groups * 4 + pair]; },
        {biases[2 * pair], biases[2 * pair + 1]});
  }

  // The input column that this lane addresses in load `k` of a row. A load takes two taps, from the
  // left; SIZE is odd, so the last load, number SIZE / 2, takes only one.
  __device__ int column_of_load(int k) const {
    return lane % 16 * ACROSS + 2 * k + (k < SIZE / 2 ? lane / 16 : 0);
  }

  template <typename Address>
  __device__ void add_row(int y, Address address) {
    uint32_t pairs[SIZE / 2][4];
    uint32_t last[2];
    for (int k = 0; k < SIZE / 2; k++) load_fragments(pairs[k], address(y, k));
    load_two_fragments(last, address(y, SIZE / 2));
#pragma unroll
    for (int k = 0; k <= SIZE / 2; k++) {
#pragma unroll
      for (int row = 0; row < ROWS; row++) {
        const int down = y - row * DOWN;
        if (down < 0 || down >= SIZE) continue;
        if (k < SIZE / 2) {
          multiply_add(at + row * 4, pairs[k], weights[down][2 * k], weights[down][2 * k + 1]);
        } else {
          multiply_add_one_tap(at + row * 4, last, weights[down][SIZE - 1]);
        }
      }
    }
  }

  // Whether row `y` of the tile's input is read, where row 0 is row `top` of the image. Middle rows
  // are read even if they lie off the image, since their loads overlap only without branches; such
  // rows must hold zeros.
  static __device__ bool reads_row(int y, int top, int image_height) {
    return in_middle(y) || static_cast<unsigned>(top + y) < image_height;
  }

  static constexpr __device__ bool in_middle(int y) {
    return y >= SIZE / 2 && y < HEIGHT - SIZE / 2;
  }

  // address(y, k) is where the lane's part of a row's load k lies in shared memory.
  template <typename Address>
  __device__ void convolve(int top, int image_height, Address address) {
    for (int i = 0; i < ROWS * 4; i++) at[i] = i % 2 ? bias.y : bias.x;
#pragma unroll
    for (int y = 0; y < HEIGHT; y++) {
      if (in_middle(y)) add_row(y, address);
    }
#pragma unroll
    for (int y = 0; y < HEIGHT; y++) {
      if (!in_middle(y) && reads_row(y, top, image_height)) add_row(y, address);
    }
  }

  // The same with no branches, where all rows that lie off the image hold zeros.
  template <typename Address>
  __device__ void convolve(Address address) {
    for (int i = 0; i < ROWS * 4; i++) at[i] = i % 2 ? bias.y : bias.x;
#pragma unroll
    for (int y = 0; y < HEIGHT; y++) add_row(y, address);
  }

  // The lane's two channels of pixel lane / 4, in half `side` of a row.
  __device__ uint32_t packed(int row, int side) const {
    return packed_halves(at[row * 4 + side * 2], at[row * 4 + side * 2 + 1]);
  }
};

#endif
