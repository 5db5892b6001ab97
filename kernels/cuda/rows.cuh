// For kernels that take one row at a time. blockDim.x threads own a row: a warp or a part of one
// for a short row, and the whole block for a long one.
#ifndef TARN_KERNELS_CUDA_ROWS_CUH
#define TARN_KERNELS_CUDA_ROWS_CUH

#include "kernels/cuda/common.cuh"

// Threads past the last row repeat that one, since the rest of their warp may need them to shuffle.
SHARED_INLINE uint32_t row_number(const rows_arguments_t &a) {
  return min(blockIdx.x * blockDim.y + threadIdx.y, a.rows - 1);
}

// Every thread of the row gets the result.
SHARED_INLINE float row_reduce(reduction_t reduction, float value) {
  __shared__ float of_warp[BLOCK_THREADS / WARP];
#pragma unroll
  for (int distance = WARP / 2; distance; distance /= 2) {
    const float other = __shfl_xor_sync(WHOLE_WARP, value, distance);
    value = distance < blockDim.x ? reduction_combine(reduction, value, other) : value;
  }
  if (blockDim.x <= WARP) return value;
  __syncthreads();
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  value = reduction_start(reduction);
  for (float part : of_warp) value = reduction_combine(reduction, value, part);
  return value;
}

// Any row, read again for each pass over it.
template <typename T>
struct StreamedRow {
  const rows_arguments_t &a;

  template <typename Visit>
  __device__ void each(Visit visit) const {
    const T *in = static_cast<const T *>(a.in) + row_number(a) * a.in_pitch;
#pragma unroll 4
    for (int i = threadIdx.x; i < a.columns; i += blockDim.x) visit(i, static_cast<float>(in[i]));
  }

  // formula(column, x) gives each result.
  template <typename Formula>
  __device__ void write(Formula formula) const {
    each([&](int i, float x) {
      static_cast<T *>(a.out)[row_number(a) * a.out_pitch + i] = formula(i, x);
    });
  }
};

template <typename Row, typename Term>
SHARED_INLINE float sum_of(const Row &row, Term term) {
  float sum = 0;
  row.each([&](int, float x) { sum += term(x); });
  return row_reduce(REDUCTION_SUM, sum);
}

#endif
