// Convolution on any GPU, as a product of output pixels by output channels whose depth runs over
// the taps and their input channels. Nothing is unrolled in memory: each 16-byte chunk of a tile is
// fetched from where it lies in the image. fp16 and TF32 are multiplied on tensor cores, and exact
// fp32 by each lane for itself.
#include <limits.h>

#include "kernels/cuda/conv/partial_argmax.cuh"
#include "kernels/cuda/conv/tile_sums.cuh"

namespace {

template <typename T, int PIXELS, int OUTPUTS, int CHUNKS, int WARPS_DOWN, int WARPS_ACROSS,
          int WARPS_DEEP, int STAGES>
struct ConvTile {
  using Sums = TileSums<T, PIXELS, OUTPUTS, WARPS_DOWN, WARPS_ACROSS, WARPS_DEEP>;
  static constexpr int CHUNK = CHUNK_BYTES / sizeof(T);
  static constexpr int ROW = CHUNKS * CHUNK;
  static constexpr int STAGE = (PIXELS + OUTPUTS) * ROW;
  // In fetching, a thread owns one chunk of every PASS_ROWS-th row.
  static constexpr int PASS_ROWS = Sums::THREADS / CHUNKS;
  static constexpr int PIXEL_PASSES = PIXELS / PASS_ROWS;
  static constexpr int FILTER_PASSES = OUTPUTS / PASS_ROWS;
  // In multiplying, a warp owns this many chunks of each step's depth.
  static constexpr int SHARE = CHUNKS / WARPS_DEEP;
  static constexpr int NOWHERE = INT_MIN;  // Marks a row past the last, which is filled with zeros.
  static_assert(PIXELS % PASS_ROWS == 0 && OUTPUTS % PASS_ROWS == 0 && PASS_ROWS % 8 == 0);
  static_assert(SHARE % 2 == 0 && Sums::ADDING_BYTES <= STAGES * STAGE * sizeof(T));

  const sliced_conv_arguments_t &arguments;
  const conv_arguments_t &a = arguments.conv;
  T *const stages;
  const unsigned lane = threadIdx.x % WARP;
  const int depth_chunks = arguments.depth_chunks;
  int first_pixel, first_channel, first_step, steps;
  // Of each window: where it starts in the image, and its offset in the input.
  int top[PIXEL_PASSES], left[PIXEL_PASSES], corner[PIXEL_PASSES];
  int filter_row[FILTER_PASSES];  // In chunks.
  Sums sums;

  __device__ ConvTile(const sliced_conv_arguments_t &given, uint32_t tile, void *shared)
      : arguments(given), stages(static_cast<T *>(shared)) {
    first_channel = split_off(tile, a.output_tiles) * OUTPUTS;
    first_pixel = tile * PIXELS;
    first_step = blockIdx.y * arguments.slice_steps;
    steps = min((depth_chunks + CHUNKS - 1) / CHUNKS - first_step, arguments.slice_steps);
#pragma unroll
    for (int pass = 0; pass < PIXEL_PASSES; pass++) {
      uint32_t pixel = first_pixel + pass * PASS_ROWS + threadIdx.x / CHUNKS;
      const bool exists = pixel < a.grid.count;
      left[pass] = split_off(pixel, a.grid.columns) * a.window.stride[1] - a.window.pad_before[1];
      top[pass] = split_off(pixel, a.grid.rows) * a.window.stride[0] - a.window.pad_before[0];
      corner[pass] = ((pixel * a.in.height + top[pass]) * a.in.width + left[pass]) * a.in.pitch +
                     first_input_of(a, first_channel);
      if (!exists) top[pass] = NOWHERE;
    }
    EACH_OF(FILTER_PASSES) {
      const int output = first_channel + channel_of_tile_row(i * PASS_ROWS + threadIdx.x / CHUNKS);
      filter_row[i] = output < a.out.channels ? output * depth_chunks : NOWHERE;
    }
  }

  // Where a chunk lies in a stage. Each row has its chunks in an order that spreads eight rows over
  // the banks of shared memory, so a row that is a multiple of eight further on has the same order.
  static __device__ int chunk_at(int row, int chunk) {
    return row * ROW + (chunk ^ row % 8 * min(CHUNKS, 8) / 8) * CHUNK;
  }

  // Windows overlap, and their tiles mostly share one part of the filter, so both use the L1 cache.
  __device__ void fetch_windows(T *to, int chunk) const {
    uint32_t tap = chunk;
    const int channel = split_off(tap, a.grid.groups) * CHUNK;
    const int across = split_off(tap, a.window_columns) * a.window.dilation[1];
    const int down = tap * a.window.dilation[0];
    const int count = min(CHUNK, a.in.channels - first_input_of(a, first_channel) - channel);
    const unsigned height = chunk < depth_chunks && count > 0 ? a.in.height : 0;
    const unsigned offset = (down * unsigned(a.in.width) + across) * a.in.pitch + channel;
    EACH_OF(FILTER_PASSES) {
      const bool exists = chunk < depth_chunks && filter_row[i] >= 0;
      fetch_chunk(to + (PIXELS + i * PASS_ROWS) * ROW,
                  static_cast<const uint4 *>(a.filter) + (exists ? filter_row[i] + chunk : 0),
                  exists ? CHUNK_BYTES : 0);
    }
    EACH_OF(PIXEL_PASSES) {
      const bool inside =
          unsigned(top[i] + down) < height && unsigned(left[i] + across) < a.in.width;
      fetch_chunk(to + i * PASS_ROWS * ROW,
                  static_cast<const T *>(a.in.data) + (inside ? corner[i] + offset : 0),
                  inside ? count * int{sizeof(T)} : 0);
    }
  }

  __device__ void fetch(int step, int stage) const {
    const int chunk = (first_step + step) * CHUNKS + threadIdx.x % CHUNKS;
    const bool in_depth = chunk < depth_chunks;
    T *to = stages + stage * STAGE + chunk_at(threadIdx.x / CHUNKS, threadIdx.x % CHUNKS);
    if (!arguments.is_plain_product) return fetch_windows(to, chunk);
    EACH_OF(FILTER_PASSES) {
      fetch_whole_chunk(to + (PIXELS + i * PASS_ROWS) * ROW,
                        static_cast<const uint4 *>(a.filter) + (filter_row[i] + chunk),
                        in_depth && filter_row[i] >= 0);
    }
    EACH_OF(PIXEL_PASSES) {
      fetch_whole_chunk(to + i * PASS_ROWS * ROW,
                        static_cast<const T *>(a.in.data) + corner[i] + chunk * CHUNK,
                        in_depth && top[i] >= 0);
    }
  }

  __device__ void multiply_on_tensor_cores(const T *pixels, const T *filter) {
#pragma unroll
    for (int k = 0; k < SHARE; k += 2) {
      const int chunk = Sums::warp_layer() * SHARE + k;
      const T *own_pixel = pixels + chunk_at(lane % 16, chunk + lane / 16);
      const T *own_output = filter + chunk_at(lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2);
      sums.multiply([&](int i) { return own_pixel + i * 16 * ROW; },
                    [&](int j) { return own_output + j * ROW; });
    }
  }

  // A lane computes the sums that tensor cores would leave with it.
  __device__ void multiply_exactly(const float *pixels, const float *filter) {
    constexpr int DOWN = Sums::DOWN, ACROSS = Sums::ACROSS;
#pragma unroll 1
    for (int k = 0; k < SHARE; k++) {
      const auto read = [&](const float *eight_rows, int row) {
        return *reinterpret_cast<const float4 *>(eight_rows +
                                                 chunk_at(row, Sums::warp_layer() * SHARE + k));
      };
      float4 rows[2 * DOWN];
      EACH_OF(2 * DOWN) rows[i] = read(pixels + i * 8 * ROW, lane / 4);
#pragma unroll
      for (int j = 0; j < 2 * ACROSS; j++) {
        const float4 w = read(filter + j / 2 * 8 * ROW, lane % 4 * 2 + j % 2);
        EACH_OF(2 * DOWN) {
          float &sum = sums.at[(i / 2 * ACROSS + j / 2) * 4 + i % 2 * 2 + j % 2];
          sum = fmaf(rows[i].x, w.x, sum);
          sum = fmaf(rows[i].y, w.y, sum);
          sum = fmaf(rows[i].z, w.z, sum);
          sum = fmaf(rows[i].w, w.w, sum);
        }
      }
    }
  }

  template <bool EXACT>
  __device__ void multiply_all() {
    for (int step = 0, full = 0, empty = STAGES - 1; step < steps; step++) {
      await_fetches<STAGES - 2>();
      __syncthreads();
      if (step + STAGES - 1 < steps) fetch(step + STAGES - 1, empty);
      commit_fetches();
      const T *stage = stages + full * STAGE;
      empty = full;
      full = full == STAGES - 1 ? 0 : full + 1;
      const T *pixels = stage + Sums::warp_pixel() * ROW;
      const T *filter = stage + (PIXELS + Sums::warp_channel()) * ROW;
      if constexpr (EXACT) {
        multiply_exactly(pixels, filter);
      } else {
        multiply_on_tensor_cores(pixels, filter);
      }
    }
  }

  __device__ auto place() const {
    return [first = first_pixel + Sums::warp_pixel()](int row) { return first + row; };
  }

  // With `has_terms`, the sums start from the bias and the residual.
  __device__ void sum_up(bool has_terms) {
    if (!first_pixel) {
      Sums::warm_filter(arguments, first_channel, first_step * CHUNKS,
                        min(steps * CHUNKS, depth_chunks - first_step * CHUNKS));
    }
    sums = {};
    if (has_terms) sums.start(a, first_channel + Sums::warp_channel());
    await_earlier_kernels();
#pragma unroll
    for (int step = 0; step < STAGES - 1; step++) {
      if (step < steps) fetch(step, step);
      commit_fetches();
    }
    if (has_terms) sums.add_first(a, place(), first_channel + Sums::warp_channel());
    if (sizeof(T) == sizeof(float) && !a.tf32) {
      multiply_all<sizeof(T) == sizeof(float)>();
    } else {
      multiply_all<false>();
    }
    sums.add_layers(stages);
  }

  __device__ void run() {
    sum_up(Sums::has_terms(arguments));
    sums.end(arguments, place(), first_channel);
  }
};

// A thread owns one channel group of one pixel. The arguments' `grid` has a place for each.
template <typename T>
SHARED_INLINE void add_slices(const sliced_conv_arguments_t &arguments) {
  const conv_arguments_t &a = arguments.conv;
  const uint32_t place = min(thread_number(), a.grid.count - 1);
  const GridPosition at = grid_position(a.grid, place);
  Group sum = load_group(a.bias + at.channel);
  const Group slopes =
      a.slopes ? load_group(static_cast<const T *>(a.slopes) + at.channel) : group_of(1);
  Group term = group_of(0);
  await_earlier_kernels();
  add_residual<T>(term, a, at);
  add_group(
      sum, sum_of_groups<4>(0, arguments.slices, 1, [&](int slice) {
        return load_group(arguments.partials + (slice * a.grid.count + place) * CHANNEL_GROUP);
      }));
  if (!a.adds_last) add_group(sum, term);
  EACH_OF(CHANNEL_GROUP) sum.at[i] *= sum.at[i] < 0 ? slopes.at[i] : 1;
  epilogue_apply(&a.epilogue, sum.at, CHANNEL_GROUP);
  if (a.adds_last) add_group(sum, term);
  if (thread_number() >= a.grid.count) return;
  store_group(pixel_at<T>(a.out, at.image, at.row, at.column) + at.channel, sum);
}

}  // namespace

#define DEFINE_CONV(type, dtype, pixels, outputs, chunks, down, across, deep, stages)            \
  RAGGED_KERNEL(CONV_NAME(type, pixels, outputs, deep), sliced_conv_arguments_t,                 \
                (down) * (across) * (deep)*WARP,                                                 \
                CONV_BLOCKS((down) * (across) * (deep), (pixels) * (outputs))) {                 \
    extern __shared__ uint4 shared[];                                                            \
    ConvTile<type, pixels, outputs, chunks, down, across, deep, stages>(a, block.number, shared) \
        .run();                                                                                  \
  }

CONV_TILES(DEFINE_CONV)

#define DEFINE_PARTIAL_ARGMAX(type, dtype, pixels, outputs, chunks, down, across, deep, stages) \
  EAGER_KERNEL(partial_argmax, sliced_conv_arguments_t, (down) * (across) * (deep)*WARP, 2) {   \
    extern __shared__ uint4 shared[];                                                           \
    ConvTile<type, pixels, outputs, chunks, down, across, deep, stages> tile(a, blockIdx.x,     \
                                                                             shared);           \
    tile.sum_up(true);                                                                          \
    store_partial_argmax(a.conv, tile.sums, tile.first_pixel + tile.sums.warp_pixel(),          \
                         tile.first_channel);                                                   \
  }

PARTIAL_ARGMAX_TILE(DEFINE_PARTIAL_ARGMAX)

EAGER_FLOAT_KERNELS(add_slices, BLOCK_THREADS, sliced_conv_arguments_t, add_slices)
