// The fp16 kernels of flash_attention.cuh for Hopper. A block's four warps multiply together, and
// so read each key and value from shared memory once, where warps on their own would read it four
// times.
#include "kernels/cuda/attention/flash_attention.cuh"
#include "kernels/cuda/hopper/hopper.cuh"

namespace {

template <int HEAD_WIDTH>
struct GroupProducts {
  using T = half;
  static constexpr int WIDTH = HEAD_WIDTH, ROW = WIDTH, ROW_BYTES = ROW * sizeof(T);
  static constexpr bool BY_BLOCK = true;

  static __device__ T *memory() {
    return reinterpret_cast<T *>(const_cast<char *>(aligned_shared_memory()));
  }

  // Swizzled as the copy engine would do it.
  static __device__ int place(int row, int chunk) {
    return row * ROW + (chunk ^ row % 8 * ROW_BYTES / HOPPER_ROW_BYTES) * CHANNEL_GROUP;
  }

  static __device__ void publish() {
    fence_for_copy_engine();
  }

  // Returns once sums += left by the STEPS parts of `tile`, which are `step_bytes` apart.
  template <bool TRANSPOSED, int BLOCKS, int STEPS>
  static __device__ void multiply(float (&blocks)[BLOCKS][4], const uint32_t (&left)[STEPS][4],
                                  const T *tile, int step_bytes) {
    auto &sums = reinterpret_cast<float(&)[BLOCKS * 4]>(blocks);
    const Matrix right = Matrix::of_rows<ROW_BYTES>(shared_address(tile));
    fence_sums(sums);
    begin_products();
    EACH_OF(STEPS)
    start_held_product<BLOCKS * 8, TRANSPOSED>(sums, left[i], right + i * step_bytes);
    commit_products();
    await_products<0>();
    fence_sums(sums);
  }

  template <int BLOCKS, int STEPS>
  static __device__ void score(float (&scores)[BLOCKS][4], const uint32_t (&queries)[STEPS][4],
                               const T *keys) {
    multiply<true>(scores, queries, keys, HOPPER_SLICE_BYTES);
  }

  template <int BLOCKS>
  static __device__ void add_values(float (&sums)[WIDTH / 8][4], const float (&weights)[BLOCKS][4],
                                    const T *values) {
    uint32_t packed[BLOCKS / 2][4];
#pragma unroll
    for (int part = 0; part < BLOCKS / 2; part++) {
      pack_weights(packed[part], weights + part * 2);
      EACH_OF(4) asm volatile("" : "+r"(packed[part][i])::"memory");  // Before the products begin.
    }
    multiply<false>(sums, packed, values, 16 * ROW_BYTES);
  }
};

}  // namespace

RAGGED_KERNEL(hopper_attention_32, attention_arguments_t, FLASH_THREADS, 5) {
  attend<GroupProducts<32>>(a, block.number);
}

RAGGED_KERNEL(hopper_attention_64, attention_arguments_t, FLASH_THREADS, 4) {
  attend<GroupProducts<64>>(a, block.number);
}
