// KERNEL_FORMULA on the GPU. A thread owns one element.
#include "kernels/cuda/common.cuh"

KERNEL(formula, BLOCK_THREADS, formula_arguments_t) {
  if (thread_number() < a.count) formula_element(&a.formula, &a.out, a.in, thread_number());
}

// FORMULA_YUV. It runs for every frame of a video, so it is spared the registers of the other
// formulas, which would leave fewer threads to hide the wait for memory.
KERNEL(yuv, BLOCK_THREADS, formula_arguments_t) {
  if (thread_number() < a.count) yuv_element(&a.formula.yuv, &a.out, a.in, thread_number());
}

// FORMULA_GATHER of 64-bit words. A warp owns up to ROW_RUN words of one row, so that it follows
// the indices only once. `count` is the number of those runs.
KERNEL(gather_rows, BLOCK_THREADS, formula_arguments_t) {
  const int32_t words = a.out.shape.dims[a.out.shape.rank - 1];
  const uint32_t runs = (words + ROW_RUN - 1) / ROW_RUN;
  if (warp_number() >= a.count) return;
  const int32_t row_start = warp_number() / runs * words;
  const int32_t first = warp_number() % runs * ROW_RUN + threadIdx.x % WARP;
  int32_t source = element_offset(&a.in[0], row_start);
  const bool found = follow_indices(&a.formula.lookup, &a.in[1], row_start, &a.in[2],
                                    a.formula.fault_code, &source);
  const uint64_t *from = static_cast<const uint64_t *>(a.in[0].data) + source;
  uint64_t *to = static_cast<uint64_t *>(a.out.data) + element_offset(&a.out, row_start);
  uint64_t held[ROW_RUN / WARP];
  EACH_OF(ROW_RUN / WARP) held[i] = found ? from[min(first + i * WARP, words - 1)] : 0;
  EACH_OF(ROW_RUN / WARP) {
    if (first + i * WARP < words) to[first + i * WARP] = held[i];
  }
}

// FORMULA_MARK, with a warp for each word so that its reads are adjacent.
KERNEL(mark, BLOCK_THREADS, formula_arguments_t) {
  const uint32_t word = warp_number();
  if (word >= a.count) return;
  const float *numbers = static_cast<const float *>(a.in[0].data) + element_offset(&a.in[0], word);
  const int32_t left = a.formula.marking.width - word % a.out.shape.dims[1] * MARK_BITS;
  uint64_t bits = 0;
  for (int first = 0; first < MARK_BITS; first += WARP) {
    const int i = first + threadIdx.x % WARP;
    const uint64_t part =
        __ballot_sync(WHOLE_WARP, i < left && numbers[i] > a.formula.marking.level);
    bits |= part << first;
  }
  if (threadIdx.x % WARP == 0) static_cast<uint64_t *>(a.out.data)[word] = bits;
}
