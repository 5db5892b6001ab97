// Convolution on Hopper in fp16 or TF32, as a product of output pixels by output channels. A block
// stays for many tiles. One thread has the copy engine fetch a step (128 bytes of one tap) at a
// time into a ring of stages, running ahead across tiles; each group of four warps multiplies 64
// pixels. A tile's residual follows its steps through the same ring.
//
// Where all of a block's part of the filter fits in shared memory, it is fetched only once. And a
// step may span a whole row of the window: then the pixels are counted over the padded width, so
// that the next tap reads the same stage from one pixel further on.
#ifndef TARN_KERNELS_CUDA_HOPPER_HOPPER_CONV_CUH
#define TARN_KERNELS_CUDA_HOPPER_HOPPER_CONV_CUH

#include <float.h>

#include "kernels/cuda/hopper/hopper.cuh"

// Stores the partial argmax of each of the lane's two rows of a tile. `first_pixel` is the first of
// the warp's 16.
SHARED_INLINE void store_partial_argmax(const conv_arguments_t &a,
                                        ConvSums<PARTIAL_ARGMAX_RUN> &sums, int first_pixel,
                                        int first_channel) {
  constexpr float LOG2_E = 1.44269504f;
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

template <typename T, int GROUPS, int OUTPUTS, bool PARTIAL_ARGMAX = false>
struct HopperConv {
  static constexpr int PIXELS = GROUPS * HOPPER_GROUP_PIXELS;
  static constexpr int ROW_BYTES = HOPPER_ROW_BYTES;
  static constexpr int DEPTH = ROW_BYTES / sizeof(T);
  static constexpr int CHUNK = CHUNK_BYTES / sizeof(T);
  static constexpr int TAP_BYTES = OUTPUTS * ROW_BYTES;

  const hopper_conv_arguments_t &a;
  const Block block;
  Barrier *const filled;
  Barrier *const emptied;
  const char *const ring_memory;

  __device__ uint32_t pixels_at(int stage) const {
    return shared_address(ring_memory) + stage * a.stage_pixels * ROW_BYTES;
  }

  __device__ uint32_t filter_at(int stage, int step) const {
    return pixels_at(a.stages) + (a.keeps_filter ? step : stage) * a.span * TAP_BYTES;
  }

  __device__ int residual_steps(int first_channel) const {
    const int channels = min(a.conv.out.channels - first_channel, OUTPUTS);
    return a.conv.residual.data ? (channels + DEPTH - 1) / DEPTH : 0;
  }

  struct Step {
    int across, channel, down;
  };

  // Steps go across the window, then through the channels, then down. In that order a sum takes its
  // terms in the same sequence whether or not a step spans a row of the window.
  __device__ Step step_at(uint32_t step) const {
    const int across = split_off(step, a.conv.window_columns);
    const int channel = split_off(step, a.steps_per_tap) * DEPTH;
    return {across, channel, static_cast<int>(step)};
  }

  __device__ void fetch_filter(int first_channel, int stage, int step) const {
    const Step at = step_at(step);
    const int tap = at.down * a.conv.window.size[1] + at.across;
    filled[stage].expect(a.span * TAP_BYTES);
    for (int i = 0; i < a.span; i++) {
      const int depth = (tap + i) * a.conv.grid.groups.value * CHUNK + at.channel;
      fetch_box_of_five(filter_at(stage, step) + i * TAP_BYTES, a.filter, filled[stage], depth,
                        first_channel / 32);
    }
  }

  __device__ void fetch_pixels(uint32_t pixel, int stage, int step) const {
    filled[stage].expect(a.stage_pixels * ROW_BYTES);
    if (a.pointwise) {
      fetch_box(pixels_at(stage), a.in, filled[stage], step * DEPTH, pixel);
      return;
    }
    const window_t &window = a.conv.window;
    const Step at = step_at(step);
    const int x = split_off(pixel, a.conv.grid.columns) * window.stride[1] - window.pad_before[1];
    const int y = split_off(pixel, a.conv.grid.rows) * window.stride[0] - window.pad_before[0];
    fetch_tap(pixels_at(stage), a.in, filled[stage], at.channel, x, y, pixel,
              at.across * window.dilation[1], at.down * window.dilation[0]);
  }

  struct Tile {
    uint32_t number;
    int first_pixel, first_channel;

    __device__ bool locate(const hopper_conv_arguments_t &a) {
      uint32_t down = number;
      first_channel = split_off(down, a.conv.output_tiles) * OUTPUTS;
      first_pixel = down * PIXELS;
      return number < a.tiles;
    }
  };

  __device__ void fetch() const {
    const int early = min(a.stages, a.steps);
    Tile tile{block.number};
    tile.locate(a);
    prefetch_map(a.in);
    if (a.conv.residual.data) prefetch_map(a.residual);
    for (int step = 0; step < early; step++) fetch_filter(tile.first_channel, step, step);
    await_earlier_kernels();
    for (Ring ring; tile.locate(a); tile.number += block.count) {
      for (int step = 0; step < a.steps + residual_steps(tile.first_channel); step++) {
        emptied[ring.stage].wait(ring.parity ^ 1);
        if (step >= a.steps) {
          filled[ring.stage].expect(PIXELS * ROW_BYTES);
          fetch_box(pixels_at(ring.stage), a.residual, filled[ring.stage],
                    tile.first_channel + (step - a.steps) * DEPTH, tile.first_pixel);
        } else {
          fetch_pixels(tile.first_pixel, ring.stage, step);
          if (tile.number == block.number ? step >= early : !a.keeps_filter) {
            fetch_filter(tile.first_channel, ring.stage, step);
          }
        }
        filled[ring.stage].arrive();
        ring.advance(a.stages);
      }
    }
  }

  __device__ void release(int stage) const {
    if (threadIdx.x % WARP == 0) emptied[stage].arrive();
  }

  __device__ void multiply_tile(float (&sums)[OUTPUTS / 2], Ring &ring) const {
    const uint32_t own_pixels =
        threadIdx.x / HOPPER_GROUP_THREADS * HOPPER_GROUP_PIXELS * ROW_BYTES;
    int last_stage = 0;
    int step = 0;
    fence_sums(sums);
    // These are do-while loops because, if a loop might run no turn, the compiler would copy the
    // sums and serialise the products.
#pragma unroll 1
    do {
      filled[ring.stage].wait(ring.parity);
      Matrix pixels = Matrix::at(pixels_at(ring.stage) + own_pixels);
      Matrix filter = Matrix::at(filter_at(ring.stage, step));
      int tap = 0;
#pragma unroll 1
      do {
        begin_products();
#pragma unroll
        for (int byte = 0; byte < ROW_BYTES; byte += 32) {
          start_product<OUTPUTS, T>(sums, pixels + byte, filter + byte);
        }
        pixels = pixels + ROW_BYTES;
        filter = filter + TAP_BYTES;
      } while (++tap < a.span);
      commit_products();
      await_products<1>();
      if (step) release(last_stage);
      last_stage = ring.stage;
      ring.advance(a.stages);
    } while (++step < a.steps);
    await_products<0>();
    fence_sums(sums);
    release(last_stage);
  }

  __device__ void add_residual(ConvSums<OUTPUTS, 1, T> &sums, int steps, Ring &ring) const {
#pragma unroll
    for (int step = 0; step * DEPTH < OUTPUTS; step++) {
      if (step >= steps) break;
      filled[ring.stage].wait(ring.parity);
      const char *stage = ring_memory + (ring.stage * PIXELS + threadIdx.x / WARP * 16) * ROW_BYTES;
      uint32_t loaded = 0;
      sums.each_group([&](int pixel, int slice, int group, auto sum) {
        if (slice * 32 / DEPTH != step) return;
        const int first = (slice * 32 % DEPTH + group * CHANNEL_GROUP) / CHUNK;
        uint4 chunks[CHANNEL_GROUP / CHUNK];
        EACH_OF(CHANNEL_GROUP / CHUNK) {
          chunks[i] =
              reinterpret_cast<const uint4 *>(stage + pixel * ROW_BYTES)[(first + i) ^ pixel % 8];
        }
        for (const uint4 &chunk : chunks) loaded ^= chunk.x;
        const Group term = group_in<T>(chunks);
        for (int c = 0; c < CHANNEL_GROUP; c++) sum(c) += term.at[c];
      });
      fence_sums(sums.at);
      // An arrival can overtake loads that are still on their way, and the copy engine would then
      // overwrite what they are reading. So its address is made to depend on what was loaded.
      const uint32_t unforeseen_zero = a.stages > HOPPER_MOST_STAGES;
      __syncwarp();
      release(ring.stage + (loaded & unforeseen_zero));
      ring.advance(a.stages);
    }
  }

  // The output pixel for a pixel counted over the padded width, or grid.count for one that lies on
  // the padding.
  __device__ uint32_t place_of(uint32_t pixel) const {
    if (a.span == 1) return pixel;
    const int column = split_off(pixel, a.conv.grid.columns);
    return column < a.conv.out.width ? pixel * a.conv.out.width + column : a.conv.grid.count;
  }

  __device__ void multiply() const {
    Ring ring;
    for (Tile tile{block.number}; tile.locate(a); tile.number += block.count) {
      ConvSums<OUTPUTS, 1, T> sums;
      sums.start(a.conv, tile.first_channel);
      if (tile.number == block.number) await_earlier_kernels();
      multiply_tile(sums.at, ring);
      const int first = tile.first_pixel + threadIdx.x / WARP * 16;
      if constexpr (PARTIAL_ARGMAX) {
        store_partial_argmax(a.conv, sums, first, tile.first_channel);
      } else {
        add_residual(sums, residual_steps(tile.first_channel), ring);
        sums.store_at(
            a.conv, [&](int row) { return place_of(first + row); }, tile.first_channel);
      }
    }
  }

  __device__ void run() const {
    constexpr int MULTIPLIERS = GROUPS * HOPPER_GROUP_THREADS;
    if (threadIdx.x < a.stages) {
      filled[threadIdx.x].init(1);
      emptied[threadIdx.x].init(MULTIPLIERS / WARP);
    }
    publish_barriers();
    if (__shfl_sync(WHOLE_WARP, threadIdx.x, 0) < MULTIPLIERS) {
      multiply();
    } else if (is_elected()) {
      fetch();
    }
  }
};

#define HOPPER_CONV_KERNEL(name, type, groups, outputs, blocks)                                    \
  RAGGED_KERNEL(name, hopper_conv_arguments_t, groups *HOPPER_GROUP_THREADS + WARP, blocks) {      \
    __shared__ Barrier barriers[2][HOPPER_MOST_STAGES];                                            \
    HopperConv<type, groups, outputs>{a, block, barriers[0], barriers[1], aligned_shared_memory()} \
        .run();                                                                                    \
  }

#endif
