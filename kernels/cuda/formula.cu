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
