// Depthwise convolution with the common windows. A thread owns two channels of a patch of pixels:
// it keeps their weights in registers, and reads each input under the patch once. Neighbouring
// threads own neighbouring channels.
#include "kernels/cuda/common.cuh"

namespace {

template <typename T>
struct PairOf {
  using Type = float2;
};

template <>
struct PairOf<half> {
  using Type = half2;
};

SHARED_INLINE float2 widened(float2 pair) {
  return pair;
}

SHARED_INLINE float2 widened(half2 pair) {
  return __half22float2(pair);
}

SHARED_INLINE void store_pair(float2 *to, const float *pair) {
  *to = {pair[0], pair[1]};
}

SHARED_INLINE void store_pair(half2 *to, const float *pair) {
  *to = __floats2half2_rn(pair[0], pair[1]);
}

template <typename T, int SIZE, int DOWN, int ACROSS, int ROWS, int COLUMNS>
struct Patch {
  using Pair = typename PairOf<T>::Type;
  static constexpr int HEIGHT = (ROWS - 1) * DOWN + SIZE;
  static constexpr int WIDTH = (COLUMNS - 1) * ACROSS + SIZE;

  const conv_arguments_t &a;
  const uint32_t thread;
  int pair, image, first_row, first_column;
  float2 weights[SIZE][SIZE];
  float sums[ROWS * COLUMNS * 2];

  __device__ Patch(const conv_arguments_t &arguments, Block block)
      : a(arguments), thread(block.thread()) {
    uint32_t number = thread;
    pair = split_off(number, a.grid.groups);
    first_column = split_off(number, a.grid.columns) * COLUMNS;
    first_row = split_off(number, a.grid.rows) * ROWS;
    image = number;
    const int pitch = (a.out.channels + CHANNEL_GROUP - 1) / CHANNEL_GROUP * (CHANNEL_GROUP / 2);
#pragma unroll
    for (int tap = 0; tap < SIZE * SIZE; tap++) {
      weights[tap / SIZE][tap % SIZE] =
          widened(static_cast<const Pair *>(a.filter)[tap * pitch + pair]);
    }
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS * 2; i++) sums[i] = a.bias[2 * pair + i % 2];
  }

  __device__ Pair *pair_at(const image_t &of, int row, int column) const {
    return reinterpret_cast<Pair *>(pixel_at<T>(of, image, row, column)) + pair;
  }

  __device__ void add_row(int y, const float2 (&inputs)[WIDTH]) {
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      const int down = y - row * DOWN;
      if (down < 0 || down >= SIZE) continue;
#pragma unroll
      for (int i = 0; i < SIZE * COLUMNS; i++) {
        const float2 input = inputs[i % COLUMNS * ACROSS + i / COLUMNS];
        float *sum = &sums[(row * COLUMNS + i % COLUMNS) * 2];
        sum[0] += input.x * weights[down][i / COLUMNS].x;
        sum[1] += input.y * weights[down][i / COLUMNS].y;
      }
    }
  }

  __device__ void convolve() {
    const int top = first_row * DOWN - a.window.pad_before[0];
    const int left = first_column * ACROSS - a.window.pad_before[1];
    const int step = a.in.pitch / 2;
#pragma unroll
    for (int y = 0; y < HEIGHT; y++) {
      const Pair *line = pair_at(a.in, top + y, left);
      const unsigned width = static_cast<unsigned>(top + y) < a.in.height ? a.in.width : 0;
      float2 inputs[WIDTH];
#pragma unroll
      for (int x = 0; x < WIDTH; x++) {
        inputs[x] = widened(static_cast<unsigned>(left + x) < width ? line[x * step] : Pair{});
      }
      add_row(y, inputs);
    }
  }

  template <typename Visit>
  __device__ void each_pixel(const image_t &of, Visit visit) {
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      Pair *line = pair_at(of, first_row + row, first_column);
      const int columns = first_row + row < of.height ? of.width - first_column : 0;
#pragma unroll
      for (int x = 0; x < COLUMNS; x++) {
        if (x < columns) visit(line + x * (of.pitch / 2), &sums[(row * COLUMNS + x) * 2]);
      }
    }
  }

  __device__ void run() {
    await_earlier_kernels();
    if (thread >= a.grid.count) return;
    convolve();
    if (a.residual.data) {
      each_pixel(image_of(a.residual, a.out), [](const Pair *from, float *sum) {
        sum[0] += widened(*from).x;
        sum[1] += widened(*from).y;
      });
    }
    epilogue_apply(&a.epilogue, sums, ROWS * COLUMNS * 2);
    each_pixel(a.out, [](Pair *to, const float *sum) { store_pair(to, sum); });
  }
};

}  // namespace

#define DEFINE_PATCH(type, dtype, size, down, across, rows, columns)                   \
  RAGGED_KERNEL(PATCH_NAME(type, size, down, across, rows, columns), conv_arguments_t, \
                DEPTHWISE_THREADS) {                                                   \
    Patch<type, size, down, across, rows, columns>(a, block).run();                    \
  }

DEPTHWISE_PATCHES(DEFINE_PATCH)
