// The kernels of flash_attention.cuh for any GPU, in which each warp multiplies for itself.
#include "kernels/cuda/attention/flash_attention.cuh"

namespace {

template <typename Element, int HEAD_WIDTH>
struct WarpProducts {
  using T = Element;
  static constexpr int WIDTH = HEAD_WIDTH;
  static constexpr int CHUNK = CHUNK_BYTES / sizeof(T);
  static constexpr int ROW = WIDTH + CHUNK;  // Spreads the rows over the banks.
  static constexpr bool BY_BLOCK = false;

  static __device__ T *memory() {
    extern __shared__ uint4 shared[];
    return reinterpret_cast<T *>(shared);
  }

  static __device__ int place(int row, int chunk) {
    return row * ROW + chunk * CHUNK;
  }

  static __device__ void publish() {}

  template <int BLOCKS, int STEPS>
  static __device__ void score(float (&scores)[BLOCKS][4], const uint32_t (&queries)[STEPS][4],
                               const T *keys) {
    const int lane = threadIdx.x % WARP;
    keys += place(lane / 16 * 8 + lane % 8, lane / 8 % 2);
#pragma unroll
    for (int k = 0; k < STEPS; k++) {
      EACH_OF(BLOCKS / 2) {
        uint32_t from_keys[4];
        load_rounded_fragments(from_keys, keys + place(i * 16, k * 2));
        TensorCores<T>::add(scores[i * 2], queries[k], from_keys[0], from_keys[1]);
        TensorCores<T>::add(scores[i * 2 + 1], queries[k], from_keys[2], from_keys[3]);
      }
    }
  }

  template <int BLOCKS>
  static __device__ void add_values(float (&sums)[WIDTH / 8][4], const float (&weights)[BLOCKS][4],
                                    const half *values) {
    values += place(threadIdx.x % 16, threadIdx.x % WARP / 16);
#pragma unroll
    for (int block = 0; block < BLOCKS; block += 2) {
      uint32_t from_weights[4];
      pack_weights(from_weights, weights + block);
      EACH_OF(WIDTH / 16) {
        uint32_t from_values[4];
        load_transposed_fragments(from_values, values + place(block * 8, i * 2));
        multiply_add(sums[i * 2], from_weights, from_values[0], from_values[1]);
        multiply_add(sums[i * 2 + 1], from_weights, from_values[2], from_values[3]);
      }
    }
  }

  // A lane's weights are of two adjacent keys, where a product takes them to be four apart. The
  // order of a sum's terms is free, so the values are read to match.
  template <int BLOCKS>
  static __device__ void add_values(float (&sums)[WIDTH / 8][4], const float (&weights)[BLOCKS][4],
                                    const float *values) {
    const auto rounded = [](float x) { return TensorCores<float>::rounded(__float_as_uint(x)); };
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int block = 0; block < BLOCKS; block++) {
      const float *w = weights[block];
      const uint32_t from_weights[] = {rounded(w[0]), rounded(w[2]), rounded(w[1]), rounded(w[3])};
      const float *own = values + (block * 8 + lane % 4 * 2) * ROW + lane / 4;
      EACH_OF(WIDTH / 8) {
        TensorCores<float>::add(sums[i], from_weights, rounded(own[i * 8]),
                                rounded(own[ROW + i * 8]));
      }
    }
  }
};

}  // namespace

RAGGED_KERNEL(flash_attention_16, attention_arguments_t, FLASH_THREADS, 4) {
  attend<WarpProducts<half, 16>>(a, block.number);
}

RAGGED_KERNEL(flash_attention_32, attention_arguments_t, FLASH_THREADS, 4) {
  attend<WarpProducts<half, 32>>(a, block.number);
}

RAGGED_KERNEL(flash_attention_64, attention_arguments_t, FLASH_THREADS, 4) {
  attend<WarpProducts<half, 64>>(a, block.number);
}

RAGGED_KERNEL(flash_attention_128, attention_arguments_t, FLASH_THREADS, 2) {
  attend<WarpProducts<half, 128>>(a, block.number);
}

RAGGED_KERNEL(flash_attention_32_tf32, attention_arguments_t, FLASH_THREADS, 4) {
  attend<WarpProducts<float, 32>>(a, block.number);
}

RAGGED_KERNEL(flash_attention_64_tf32, attention_arguments_t, FLASH_THREADS, 3) {
  attend<WarpProducts<float, 64>>(a, block.number);
}

EAGER_KERNEL(spread_attention_32, attention_arguments_t, FLASH_THREADS, 3) {
  attend<WarpProducts<half, 32>, true>(a, blockIdx.x);
}

EAGER_KERNEL(spread_attention_64, attention_arguments_t, FLASH_THREADS, 3) {
  attend<WarpProducts<half, 64>, true>(a, blockIdx.x);
}
