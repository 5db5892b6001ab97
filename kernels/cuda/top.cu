// KERNEL_TOP on the GPU: the positions of a line's largest or smallest elements, in order.
#include "kernels/cuda/common.cuh"

namespace {

constexpr int DIGIT_BITS = 8;
constexpr int DIGITS = 1 << DIGIT_BITS;

// The line's picks are the elements whose standing, without its last `shift` bits, is at most this.
struct Cutoff {
  standing_t prefix;
  int shift;
};

// Settles a digit in each pass, by counting the elements that share the digits so far.
SHARED_INLINE Cutoff find_cutoff(const top_arguments_t &a, const line_t &line) {
  __shared__ uint32_t counts[DIGITS];
  Cutoff cutoff = {0, STANDING_BITS};
  for (uint32_t wanted = a.picks, sharing = a.length; wanted != sharing;) {
    __syncthreads();
    if (threadIdx.x < DIGITS) counts[threadIdx.x] = 0;
    __syncthreads();
    cutoff.shift -= DIGIT_BITS;
    for (uint32_t i = threadIdx.x; i < a.length; i += blockDim.x) {
      const standing_t leading = standing_of(&line, i) >> cutoff.shift;
      if (leading >> DIGIT_BITS == cutoff.prefix) {
        atomicAdd(&counts[static_cast<uint32_t>(leading) % DIGITS], 1);
      }
    }
    __syncthreads();
    uint32_t digit = 0;
    while (counts[digit] < wanted) wanted -= counts[digit++];
    sharing = counts[digit];
    cutoff.prefix = cutoff.prefix << DIGIT_BITS | digit;
  }
  return cutoff;
}

// A bitonic network in which every exchange runs the same way, so that it suits any count.
SHARED_INLINE void sort_picks(const line_t &line, int64_t *picks, uint32_t count) {
  for (uint32_t half_run = 1; half_run < count; half_run *= 2) {
    for (uint32_t distance = half_run; distance; distance /= 2) {
      __syncthreads();
      const uint32_t flip = distance == half_run ? 2 * half_run - 1 : distance;
      for (uint32_t low = threadIdx.x; low < count; low += blockDim.x) {
        const uint32_t high = low ^ flip;
        if (high < low || high >= count) continue;
        const int64_t first = picks[low];
        const int64_t second = picks[high];
        if (standing_of(&line, first) < standing_of(&line, second)) continue;
        picks[low] = second;
        picks[high] = first;
      }
    }
  }
}

}  // namespace

// A block owns a line. The order in which it collects the picks is undone by sorting them.
KERNEL(top_several, TOP_THREADS, top_arguments_t) {
  __shared__ uint32_t collected;
  const line_t line = line_at(&a.in, blockIdx.x, a.largest_first);
  int64_t *picks = a.out + static_cast<size_t>(blockIdx.x) * a.picks;
  if (threadIdx.x == 0) collected = 0;
  const Cutoff cutoff = find_cutoff(a, line);
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < a.length; i += blockDim.x) {
    if (standing_of(&line, i) >> cutoff.shift <= cutoff.prefix) picks[atomicAdd(&collected, 1)] = i;
  }
  sort_picks(line, picks, a.picks);
}

// A warp owns a line.
KERNEL(top_one, BLOCK_THREADS, top_arguments_t) {
  if (warp_number() >= a.lines) return;
  const line_t line = line_at(&a.in, warp_number(), a.largest_first);
  standing_t best = ~standing_t{0};
  for (uint32_t i = threadIdx.x % WARP; i < a.length; i += WARP) {
    const standing_t standing = standing_of(&line, i);
    if (standing < best) best = standing;
  }
  for (int distance = WARP / 2; distance; distance /= 2) {
    const standing_t high =
        __shfl_xor_sync(WHOLE_WARP, static_cast<uint64_t>(best >> 64), distance);
    const standing_t other =
        high << 64 | __shfl_xor_sync(WHOLE_WARP, static_cast<uint64_t>(best), distance);
    if (other < best) best = other;
  }
  if (threadIdx.x % WARP == 0) a.out[warp_number()] = static_cast<uint32_t>(best);
}
