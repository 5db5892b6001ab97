// What the attention kernels share of a softmax that runs along the keys.
#ifndef TARN_KERNELS_CUDA_ATTENTION_SOFTMAX_CUH
#define TARN_KERNELS_CUDA_ATTENTION_SOFTMAX_CUH

#include "kernels/cuda/common.cuh"

// Where a running peak starts. It is finite, so that subtracting it gives no NaN.
constexpr float FIRST_PEAK = -3e38f;

// Masks often hide a key with the lowest float. That is raised to stay above FIRST_PEAK when it is
// scaled, so that a query whose keys are all hidden so takes them evenly, as the formula says.
SHARED_INLINE float usable_bias(float bias) {
  return bias < -1e38f && bias > -INFINITY ? -1e38f : bias;
}

// The factor that turns a query's sums into its result.
SHARED_INLINE float inverse_of_total(const attention_arguments_t &a, float total) {
  return total == 0 && a.zeroes_blind_queries ? 0 : __fdividef(1, total);
}

#endif
