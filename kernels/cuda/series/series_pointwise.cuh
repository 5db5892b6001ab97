// A pointwise layer of a series, whose operands are all in shared memory. A warp multiplies 16
// pixels by a block of 32 outputs at a time.
#ifndef TARN_KERNELS_CUDA_SERIES_SERIES_POINTWISE_CUH
#define TARN_KERNELS_CUDA_SERIES_SERIES_POINTWISE_CUH

#include "kernels/cuda/series/series_tile.cuh"

// Starts copying `count` biases, and zeros up to the end of their last block of 32.
SHARED_INLINE void fetch_biases(Crew crew, float *to, const float *from, int count) {
#pragma unroll 1
  for (int first = crew.number * 4; first < (count + 31) / 32 * 32; first += crew.count * 4) {
    fetch_whole_chunk(to + first, from + (first < count ? first : 0), first < count);
  }
}

// STEPS_AT_ONCE of a deep product overlap their waits, but lengthen the code of a shallow one.
template <int STEPS_AT_ONCE>
struct Pointwise {
  const divisor_t &groups;  // Of the input.
  uint4 *const filter;
  float *const biases;
  const int outputs;

  __device__ void fetch(Crew crew, const void *weights, const float *bias, int first_output) const {
    const uint4 *from = static_cast<const uint4 *>(weights) + first_output * groups.value;
    each_chunk(crew, (outputs + 31) / 32 * 32, groups, [&](int row, int group) {
      fetch_whole_chunk(filter + row * padded_pitch(groups) + group,
                        from + channel_of_tile_row(row) * groups.value + group, true);
    });
    fetch_biases(crew, biases, bias + first_output, outputs);
  }

  // Adds a step of two groups, of which the second counts only where `mask` has ones.
  __device__ void multiply_step(float *sums, uint32_t pixel, uint32_t weights,
                                uint32_t mask) const {
    uint32_t left[4], right[2][4];
    load_fragments(left, pixel);
    EACH_OF(2) load_fragments(right[i], weights + i * 16 * padded_pitch(groups) * CHUNK_BYTES);
    EACH_OF(2) left[2 + i] &= mask;
    EACH_OF(4)
    multiply_add(sums + i * 4, left, right[i / 2][i % 2 * 2], right[i / 2][i % 2 * 2 + 1]);
  }

  // Sets the sums of 16 pixels, of which the lane gives one, for 32 outputs. If the groups are odd,
  // the first step reads the first one twice.
  __device__ void multiply(ConvSums<32> &sums, const uint4 *pixel, int first_output) const {
    const uint32_t lane = threadIdx.x % WARP, even = ~groups.value & 1;
    const uint32_t left = shared_address(pixel + lane / 16);
    const uint32_t right = shared_address(
        filter + (first_output + lane / 16 * 8 + lane % 8) * padded_pitch(groups) + lane / 8 % 2);
    const Group bias = load_group(biases + first_output + lane % 4 * CHANNEL_GROUP);
    sums = {};
    multiply_step(sums.at, left - (lane / 16 & ~even) * CHUNK_BYTES,
                  right - (lane / 8 % 2 & ~even) * CHUNK_BYTES, -even);
#pragma unroll STEPS_AT_ONCE
    for (uint32_t group = 1 + even; group < groups.value; group += 2) {
      multiply_step(sums.at, left + group * CHUNK_BYTES, right + group * CHUNK_BYTES, ~0U);
    }
    EACH_OF(2 * CHANNEL_GROUP)
    sums.sum_at(i / CHANNEL_GROUP, 0, i % CHANNEL_GROUP) += bias.at[i % CHANNEL_GROUP];
  }

  // For each 16 pixels that the warp takes, begin(first_pixel) gives a function, which is then
  // called with the sums and the first output of each of the warp's blocks.
  template <typename Begin>
  __device__ void run(const uint4 *input, int pixels, const divisor_t &parts, Begin begin) const {
#pragma unroll 1
    for (uint32_t task = threadIdx.x / WARP;; task += GATE_THREADS / WARP) {
      uint32_t run = task;
      uint32_t first_output = split_off(run, parts) * 32;
      const int first_pixel = run * 16;
      if (first_pixel >= pixels) return;
      const auto finish = begin(first_pixel);
      const uint4 *pixel =
          input + min(first_pixel + int(threadIdx.x % 16), pixels - 1) * padded_pitch(groups);
#pragma unroll 1
      for (; first_output < outputs; first_output += parts.value * 32) {
        ConvSums<32> sums;
        multiply(sums, pixel, first_output);
        finish(sums, first_output);
      }
    }
  }
};

#endif
