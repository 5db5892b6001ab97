// The role in Hopper's convolution that empties the ring of stages. Each group of four warps
// multiplies 64 of a tile's pixels by all its output channels.
#ifndef TARN_KERNELS_CUDA_HOPPER_CONV_MULTIPLIER_CUH
#define TARN_KERNELS_CUDA_HOPPER_CONV_MULTIPLIER_CUH

#include "kernels/cuda/hopper/conv_tiles.cuh"

template <typename Tile>
struct ConvMultiplier {
  using T = typename Tile::T;
  using Sums = ConvSums<Tile::OUTPUTS, 1, T>;
  static constexpr int OUTPUTS = Tile::OUTPUTS;
  static constexpr int CHUNK = CHUNK_BYTES / sizeof(T);

  const hopper_conv_arguments_t &a;
  const Stages &stages;
  const uint32_t taps = kept_by_warp(a.span[0] * a.span[1]);
  const uint32_t columns = kept_by_warp(a.span[1]);
  // The rows of a stage from the start of one run of eight pixels to that of the next.
  const uint32_t pitch =
      kept_by_warp(HOPPER_PATCH_COLUMNS + (a.walk >= WALK_PATCH_ROWS ? a.span[1] - 1 : 0));
  const uint32_t own_pixels = kept_by_warp(Tile::warp() / 4 * 8 * pitch * HOPPER_ROW_BYTES);
  Ring ring;

  __device__ void release(uint32_t stage) const {
    if (threadIdx.x % WARP == 0) stages.emptied(stage).arrive();
  }

  template <int SLICES>
  __device__ void multiply_tap(float *sums, Matrix pixels, Matrix filter) const {
    begin_products();
    EACH_OF(SLICES) {
      start_product<OUTPUTS, T>(sums, pixels + i * HOPPER_SLICE_BYTES,
                                filter + i * HOPPER_SLICE_BYTES);
    }
    commit_products();
  }

  // These are do-while loops because, if a loop might run no turn, the compiler would copy the sums
  // and serialise the products.
  template <int SLICES>
  __device__ void multiply_later_taps(float *sums, Matrix pixels, Matrix filter) const {
    uint32_t tap = 1, row_end = columns;
#pragma unroll 1
    do {
      const bool starts_row = tap == row_end;
      pixels = pixels.rows_on(starts_row ? 1 + pitch - columns : 1);
      filter = filter.rows_on(OUTPUTS);
      row_end += starts_row ? columns : 0;
      multiply_tap<SLICES>(sums, pixels, filter);
    } while (++tap < taps);
  }

  // A stage is released as soon as the first tap of the next is under way.
  template <int SLICES, bool ONE_TAP = false>
  __device__ void multiply_steps(float (&sums)[OUTPUTS / 2], const int first, const int end) {
    int last_stage = 0;
    int step = first;
    fence_sums(sums);
#pragma unroll 1
    do {
      const Matrix pixels = Matrix::at(stages.pixels_at(ring.stage) + own_pixels, pitch);
      const Matrix filter = Matrix::at(stages.filter_at(ring.stage, step));
      stages.filled[ring.stage].wait(ring.parity);
      multiply_tap<SLICES>(sums, pixels, filter);
      await_products<1>();
      if (step != first) release(last_stage);
      if (!ONE_TAP) multiply_later_taps<SLICES>(sums, pixels, filter);
      last_stage = ring.stage;
      ring.advance(stages.count);
    } while (++step < end);
    await_products<0>();
    fence_sums(sums);
    release(last_stage);
  }

  // Adds to the sums a tile's steps from `first` to before `end`.
  __device__ void multiply(Sums &sums, int first, int end) {
    constexpr bool SHORTENS = OUTPUTS <= HOPPER_WIDEST_SHORTENED;
    const int short_from = SHORTENS ? min(max(first, int{a.whole_steps}), end) : end;
    if (taps == 1) {
      multiply_steps<HOPPER_SLICES, true>(sums.at, first, end);
      return;
    }
    if (!SHORTENS || first < short_from) multiply_steps<HOPPER_SLICES>(sums.at, first, short_from);
    if constexpr (SHORTENS) {
      if (short_from == end) return;
      if (a.last_slices == 2) {
        multiply_steps<2>(sums.at, short_from, end);
      } else {
        multiply_steps<1>(sums.at, short_from, end);
      }
    }
  }

  __device__ void add_residual(Sums &sums, int steps) {
#pragma unroll
    for (int step = 0; step * Tile::DEPTH < OUTPUTS; step++) {
      if (step >= steps) break;
      stages.filled[ring.stage].wait(ring.parity);
      const char *stage = aligned_shared_memory() + ring.stage * stages.pixel_bytes +
                          Tile::warp() * 16 * HOPPER_ROW_BYTES;
      uint32_t loaded = 0;
      sums.each_group([&](int pixel, int slice, int group, auto sum) {
        if (slice * 32 / Tile::DEPTH != step) return;
        const int first = (slice * 32 % Tile::DEPTH + group * CHANNEL_GROUP) / CHUNK;
        uint4 chunks[CHANNEL_GROUP / CHUNK];
        EACH_OF(CHANNEL_GROUP / CHUNK) {
          chunks[i] = reinterpret_cast<const uint4 *>(
              stage + pixel * HOPPER_ROW_BYTES)[(first + i) ^ pixel % 8];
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
      ring.advance(stages.count);
    }
  }
};

// The block's last warp fetches.
SHARED_INLINE bool is_multiplier() {
  return kept_by_warp(threadIdx.x) + WARP < blockDim.x;
}

#endif
