// A series of an expansion and a projection, in fp16. Each group of four warps takes 64 pixels
// through the hidden channels, a step at a time: it expands them, activates them in its registers,
// and multiplies those straight into the outputs. While one group activates, others multiply.
//
// The groups share a ring of each step's weights. No warp is set aside for fetching, since it would
// cost the others registers: the last warp to finish with some memory starts refilling it.
#include "kernels/cuda/hopper/hopper.cuh"

namespace {

static_assert(FEED_FORWARD_STEP == HOPPER_GROUP_PIXELS, "pixels and weights have the same slabs");

// Some shared memory that is filled again and again.
struct Slot {
  Barrier filled;
  uint32_t finished;

  // Counts this warp as finished with it, and is true in one lane of the last of `warps`.
  __device__ bool leave(uint32_t warps) {
    return threadIdx.x % WARP == 0 && atomicInc(&finished, warps - 1) == warps - 1;
  }
};

template <int OUTPUTS>
struct FeedForward {
  using Hidden = float[FEED_FORWARD_STEP / 2];
  using Packed = uint32_t[HOPPER_SLICES][4];

  const feed_forward_arguments_t &a;
  Slot *const stages;
  const uint32_t group = kept_by_warp(threadIdx.x / HOPPER_GROUP_THREADS);
  const uint32_t groups = blockDim.x / HOPPER_GROUP_THREADS;
  Slot &input = stages[HOPPER_MOST_STAGES + group];
  const uint32_t weights = shared_address(aligned_shared_memory());
  const uint32_t pixels =
      weights + a.stages * a.stage_bytes + group * a.slabs * FEED_FORWARD_SLAB_BYTES;
  Ring ring;

  __device__ float *biases() const {
    const char *end = aligned_shared_memory() + a.stages * a.stage_bytes +
                      groups * a.slabs * FEED_FORWARD_SLAB_BYTES;
    return reinterpret_cast<float *>(const_cast<char *>(end));
  }

  __device__ uint32_t first_pixel(uint32_t tile) const {
    return (tile * groups + group) * HOPPER_GROUP_PIXELS;
  }

  __device__ void fetch_slabs(uint32_t to, const tensor_map_t &map, Slot &slot, int row) const {
#pragma unroll 1
    for (int slab = 0; slab < a.slabs; slab++) {
      fetch_box(to + slab * FEED_FORWARD_SLAB_BYTES, map, slot.filled, slab * HOPPER_DEPTH, row);
    }
  }

  __device__ void fetch_step(int stage, int step) const {
    const uint32_t to = weights + stage * a.stage_bytes;
    BarrierAt(stages[stage].filled).arrive_expecting(a.stage_bytes);
    fetch_slabs(to, a.expansion, stages[stage], step * FEED_FORWARD_STEP);
    fetch_box_of_five(to + a.slabs * FEED_FORWARD_SLAB_BYTES, a.projection, stages[stage].filled,
                      step * FEED_FORWARD_STEP, 0);
  }

  __device__ void fetch_pixels(uint32_t tile) const {
    BarrierAt(input.filled).arrive_expecting(a.slabs * FEED_FORWARD_SLAB_BYTES);
    fetch_slabs(pixels, a.in, input, first_pixel(tile));
  }

  __device__ void start() const {
    if (threadIdx.x < HOPPER_MOST_STAGES + groups) {
      stages[threadIdx.x].filled.init(1);
      stages[threadIdx.x].finished = 0;
    }
    publish_barriers();
    if (threadIdx.x < WARP && is_elected()) {
      prefetch_map(a.in);
#pragma unroll 1
      for (int stage = 0; stage < a.stages; stage++) fetch_step(stage, stage);
    }
#pragma unroll 1
    for (int i = threadIdx.x; i < a.steps * FEED_FORWARD_STEP; i += blockDim.x) {
      biases()[i] = i < a.hidden ? a.first.bias[i] : 0;
    }
    __syncthreads();
    await_earlier_kernels();
    if (threadIdx.x % HOPPER_GROUP_THREADS == 0) fetch_pixels(blockIdx.x);
  }

  __device__ void expand(Hidden &hidden, int step) const {
    const float2 *bias =
        reinterpret_cast<const float2 *>(biases() + step * FEED_FORWARD_STEP) + threadIdx.x % 4;
    EACH_OF(FEED_FORWARD_STEP / 2) hidden[i] = i % 2 ? bias[i / 4 * 4].y : bias[i / 4 * 4].x;
    const Matrix left = Matrix::at(pixels),
                 right = Matrix::at(weights + ring.stage * a.stage_bytes);
    stages[ring.stage].filled.wait(ring.parity);
    fence_sums(hidden);
    uint32_t slice = 0;
#pragma unroll 1
    do {
      const uint32_t offset = slice / HOPPER_SLICES * FEED_FORWARD_SLAB_BYTES +
                              slice % HOPPER_SLICES * HOPPER_SLICE_BYTES;
      begin_products();
      EACH_OF(2) {
        start_product<FEED_FORWARD_STEP>(hidden, left + offset + i * HOPPER_SLICE_BYTES,
                                         right + offset + i * HOPPER_SLICE_BYTES);
      }
      commit_products();
    } while ((slice += 2) < a.slices);
    await_products<0>();
    fence_sums(hidden);
  }

  __device__ void project(ConvSums<OUTPUTS> &sums, const Hidden &hidden) const {
    Packed packed;
    EACH_OF(HOPPER_SLICES * 4) {
      packed[i / 4][i % 4] = packed_halves(hidden[2 * i], hidden[2 * i + 1]);
      asm volatile("" : "+r"(packed[i / 4][i % 4])::"memory");  // Before the products begin.
    }
    const Matrix right =
        Matrix::at(weights + ring.stage * a.stage_bytes + a.slabs * FEED_FORWARD_SLAB_BYTES);
    fence_sums(sums.at);
    begin_products();
    EACH_OF(HOPPER_SLICES) {
      start_held_product<OUTPUTS, true>(sums.at, packed[i], right + i * HOPPER_SLICE_BYTES);
    }
    commit_products();
    await_products<0>();
    fence_sums(sums.at);
  }

  // Moves on from the stage that held `step`, and has it refilled if the block needs more.
  __device__ void advance(int step, bool has_next_tile) {
    const int ahead = step + a.stages;
    if (a.stages == a.steps) {
      ring.stage = step + 1 < a.steps ? step + 1 : 0;
      return;
    }
    if ((ahead < a.steps || has_next_tile) && stages[ring.stage].leave(blockDim.x / WARP)) {
      fetch_step(ring.stage, ahead < a.steps ? ahead : ahead - a.steps);
    }
    ring.advance(a.stages);
  }

  __device__ void run() {
    start();
    uint32_t tile = blockIdx.x, parity = 0;
#pragma unroll 1
    do {
      const bool has_next_tile = tile + gridDim.x < a.tiles;
      const auto place = [&](int row) {
        return first_pixel(tile) + threadIdx.x % HOPPER_GROUP_THREADS / WARP * 16 + row;
      };
      ConvSums<OUTPUTS> sums;
      sums.start(a.conv, 0);
      input.filled.wait(parity);
      int step = 0;
#pragma unroll 1
      do {
        Hidden hidden;
        expand(hidden, step);
        if (has_next_tile && step + 1 == a.steps && input.leave(HOPPER_GROUP_THREADS / WARP)) {
          fetch_pixels(tile + gridDim.x);
        }
        finish_sums(a.first.epilogue, hidden, FEED_FORWARD_STEP / 2);
        project(sums, hidden);
        advance(step, has_next_tile);
      } while (++step < a.steps);
      sums.add_first(a.conv, place, 0);
      finish_sums(a.conv.epilogue, sums.at, OUTPUTS / 2);
      sums.store_at(a.conv, place, 0);
      parity ^= 1;
    } while ((tile += gridDim.x) < a.tiles);
  }
};

}  // namespace

#define DEFINE_FEED_FORWARD(outputs, groups)                            \
  EAGER_KERNEL(hopper_feed_forward_##outputs, feed_forward_arguments_t, \
               (groups)*HOPPER_GROUP_THREADS, 1) {                      \
    __shared__ Slot slots[HOPPER_MOST_STAGES + (groups)];               \
    FeedForward<outputs>{a, slots}.run();                               \
  }

FEED_FORWARD_TILES(DEFINE_FEED_FORWARD)
