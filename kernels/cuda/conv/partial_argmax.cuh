// The ending of a dense layer of which only the argmax is wanted; see PARTIAL_ARGMAX_RUN.
#ifndef TARN_KERNELS_CUDA_CONV_PARTIAL_ARGMAX_CUH
#define TARN_KERNELS_CUDA_CONV_PARTIAL_ARGMAX_CUH

#include <float.h>

#include "kernels/cuda/tensor_core.cuh"

// Stores the partial argmax of each of the lane's two rows of a tile. `first_pixel` is the first of
// the warp's 16.
SHARED_INLINE void store_partial_argmax(const conv_arguments_t &a,
                                        ConvSums<PARTIAL_ARGMAX_RUN> &sums, int first_pixel,
                                        int first_channel) {
  const auto each = [&](int row, auto visit) {
#pragma unroll
    for (int i = 0; i < PARTIAL_ARGMAX_RUN / 4; i++) {
      visit(i / CHANNEL_GROUP * 32 + i % CHANNEL_GROUP, sums.at[i / 2 * 4 + row * 2 + i % 2]);
    }
  };
  const int lane = threadIdx.x % WARP;
  const int own_channel = first_channel + lane % 4 * CHANNEL_GROUP;
#pragma unroll
  for (int row = 0; row < 2; row++) {
    if (first_channel + PARTIAL_ARGMAX_RUN > a.out.channels) {
      each(row, [&](int c, float &x) { x = own_channel + c < a.out.channels ? x : -INFINITY; });
    }
    float peak = -FLT_MAX, total = 0;
    int first = PARTIAL_ARGMAX_RUN;  // A position past the run stands for none.
    each(row, [&](int, float x) { peak = fmaxf(peak, x); });
    peak = quad_reduce(REDUCTION_MAX, peak);
    each(row, [&](int c, float x) {
      total += fast_exp2((x - peak) * LOG2_E);
      first = x == peak ? min(first, c) : first;
    });
    const float4 fields = {peak, quad_reduce(REDUCTION_MIN, own_channel + first),
                           quad_reduce(REDUCTION_SUM, total)};
    const uint32_t pixel = first_pixel + row * 8 + lane / 4;
    if (lane % 4 || pixel >= a.grid.count) continue;
    reinterpret_cast<float4 *>(static_cast<float *>(a.out.data) +
                               pixel * a.out.pitch)[first_channel / PARTIAL_ARGMAX_RUN] = fields;
  }
}

#endif
