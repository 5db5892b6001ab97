// fp16 convolution with a 3 by 3 window that moves one pixel at a time, on any GPU. A block takes a
// rectangle of an image, and fetches it once with its margin, as a *patch*, for all nine taps. It
// goes through the input's channels in *slabs* of CHUNKS chunks, with a step for each row of taps.
//
// Shared memory has a stage of the filter for each row of taps, and then the patches of two slabs.
// Every row in them is an odd number of chunks, which spreads eight rows over the banks.
#include <limits.h>

#include "kernels/cuda/conv/tile_sums.cuh"

namespace {

template <int PIXELS, int OUTPUTS, int CHUNKS, int WARPS_DOWN, int WARPS_ACROSS, int WARPS_DEEP>
struct PatchTile {
  using Sums = TileSums<half, PIXELS, OUTPUTS, WARPS_DOWN, WARPS_ACROSS, WARPS_DEEP>;
  static constexpr int SIDE = PATCH_CONV_SIDE;
  static constexpr int PIXEL_PITCH = CHUNKS + 1, FILTER_PITCH = SIDE * CHUNKS + 1;
  static constexpr int STAGE = OUTPUTS * FILTER_PITCH;
  // In fetching, a thread owns one chunk of every PASS_ROWS-th row.
  static constexpr int PASS_ROWS = Sums::THREADS / CHUNKS;
  static constexpr int PIXEL_PASSES = (MOST_PATCH_PIXELS(PIXELS) + PASS_ROWS - 1) / PASS_ROWS;
  static constexpr int FILTER_PASSES = OUTPUTS / PASS_ROWS + (OUTPUTS % PASS_ROWS != 0);
  static constexpr int NOWHERE = INT_MIN;  // Marks a row that is filled with zeros.
  static_assert(CHUNKS % (2 * WARPS_DEEP) == 0 && Sums::ADDING_BYTES <= SIDE * STAGE * CHUNK_BYTES);

  const patch_conv_arguments_t &arguments;
  const conv_arguments_t &a = arguments.sliced.conv;
  uint4 *const shared;
  const unsigned lane = threadIdx.x % WARP;
  const int own_chunk = threadIdx.x % CHUNKS, own_row = threadIdx.x / CHUNKS;
  int first_channel, image, top, left;
  int fetched_pixel[PIXEL_PASSES];  // Offsets in the input, in chunks.
  int filter_row[FILTER_PASSES];    // Likewise in the filter.
  int window[Sums::DOWN];           // Where in a patch this lane reads the first tap.
  Sums sums;

  __device__ PatchTile(const patch_conv_arguments_t &given, uint32_t tile, uint4 *memory)
      : arguments(given), shared(memory) {
    first_channel = split_off(tile, a.output_tiles) * OUTPUTS;
    const int slice_chunks = SIDE * SIDE * CHUNKS * given.sliced.slice_steps;
    const int first_chunk = blockIdx.y * slice_chunks;
    if (!tile) {
      Sums::warm_filter(given.sliced, first_channel, first_chunk,
                        min(slice_chunks, given.sliced.depth_chunks - first_chunk));
    }
    left = split_off(tile, given.tiles_across) * given.tile_columns.value;
    top = split_off(tile, given.tiles_down) * given.tile_rows;
    image = tile;
    EACH_OF(FILTER_PASSES) {
      const int output = first_channel + channel_of_tile_row(i * PASS_ROWS + own_row);
      filter_row[i] = output < a.out.channels ? output * given.sliced.depth_chunks : NOWHERE;
    }
    EACH_OF(PIXEL_PASSES) {
      uint32_t y = i * PASS_ROWS + own_row;
      const uint32_t x = split_off(y, given.patch_columns) + left - a.window.pad_before[1];
      y += top - a.window.pad_before[0];
      const int pixel = (image * a.in.height + y) * a.in.width + x;
      fetched_pixel[i] =
          y < a.in.height && x < a.in.width ? pixel * (a.in.pitch / CHANNEL_GROUP) : NOWHERE;
    }
  }

  // Rows past the tile's last pixel read the patch's first, and are not stored.
  __device__ void find_windows() {
    EACH_OF(Sums::DOWN) {
      uint32_t y = Sums::warp_pixel() + i * 16 + lane % 16;
      const int x = split_off(y, arguments.tile_columns);
      const int pixel = y < arguments.tile_rows ? y * arguments.patch_columns.value + x : 0;
      window[i] = pixel * PIXEL_PITCH + lane / 16;
    }
  }

  __device__ auto place() const {
    return [this](int row) {
      uint32_t y = Sums::warp_pixel() + row;
      const int x = split_off(y, arguments.tile_columns) + left;
      const bool exists = (y < arguments.tile_rows) & (top + y < a.out.height) & (x < a.out.width);
      const uint32_t pixel = (image * a.out.height + top + y) * a.out.width + x;
      return exists ? pixel : UINT_MAX;
    };
  }

  __device__ uint4 *patch_of(int turn) const {
    return shared + SIDE * STAGE + turn % 2 * arguments.patch_pixels * PIXEL_PITCH;
  }

  // Calls fetch(to, offset) for each of the thread's chunks of a patch.
  template <typename Fetch>
  __device__ void each_pixel(int turn, Fetch fetch) const {
    uint4 *to = patch_of(turn) + own_row * PIXEL_PITCH + own_chunk;
    const int rows_left = arguments.patch_pixels - own_row;
    EACH_OF(PIXEL_PASSES) {
      if (i * PASS_ROWS < rows_left) fetch(to + i * PASS_ROWS * PIXEL_PITCH, fetched_pixel[i]);
    }
  }

  // Copying part of a chunk takes several times the instructions.
  __device__ void fetch_patch(int slab, int turn) const {
    const int chunk = slab * CHUNKS + own_chunk;
    const int channels = min(CHANNEL_GROUP, a.in.channels - chunk * CHANNEL_GROUP);
    const uint4 *in = static_cast<const uint4 *>(a.in.data);
    if (a.in.channels % CHANNEL_GROUP == 0 || (slab + 1) * CHUNKS < a.grid.groups.value) {
      const int least = channels > 0 ? 0 : INT_MAX;
      each_pixel(turn, [&](uint4 *to, int pixel) {
        fetch_whole_chunk(to, in + (pixel + chunk), pixel >= least);
      });
      return;
    }
    each_pixel(turn, [&](uint4 *to, int pixel) {
      const bool exists = (channels > 0) & (pixel >= 0);
      fetch_chunk(to, in + (exists ? pixel + chunk : 0), exists ? channels * int{sizeof(half)} : 0);
    });
  }

  // Blocks with one layer have neighbours on their multiprocessor, which want the same weights.
  __device__ void fetch_taps(int slab, int down) const {
    const int chunk = slab * CHUNKS + own_chunk, tap_chunks = a.grid.groups.value;
    uint4 *to = shared + down * STAGE + own_row * FILTER_PITCH + own_chunk;
#pragma unroll
    for (int pass = 0; pass < FILTER_PASSES; pass++) {
      if (OUTPUTS % PASS_ROWS && pass * PASS_ROWS + own_row >= OUTPUTS) break;
      const bool exists = (chunk < tap_chunks) & (filter_row[pass] >= 0);
      const int first = filter_row[pass] + down * SIDE * tap_chunks + chunk;
      EACH_OF(SIDE) {
        fetch_whole_chunk<WARPS_DEEP == 1>(
            to + pass * PASS_ROWS * FILTER_PITCH + i * CHUNKS,
            static_cast<const uint4 *>(a.filter) + (first + i * tap_chunks), exists);
      }
    }
  }

  __device__ void multiply(int slab, int turn, int down) {
    const uint4 *pixels = patch_of(turn) + down * arguments.patch_columns.value * PIXEL_PITCH;
    const uint4 *filter = shared + down * STAGE + lane / 8 % 2 +
                          (Sums::warp_channel() + lane / 16 * 8 + lane % 8) * FILTER_PITCH;
#pragma unroll
    for (int first = 0; first < CHUNKS; first += 2 * WARPS_DEEP) {
      const int chunk = first + 2 * Sums::warp_layer();
      if (first && slab * CHUNKS + first >= a.grid.groups.value) break;
#pragma unroll
      for (int across = 0; across < SIDE; across++) {
        sums.multiply([&](int i) { return pixels + window[i] + across * PIXEL_PITCH + chunk; },
                      [&](int j) { return filter + j * FILTER_PITCH + across * CHUNKS + chunk; });
      }
    }
  }

  // Fetches run two steps ahead, into the stage that the step before has finished with.
  __device__ void take_slab(int slab, int turn, bool has_next) {
#pragma unroll
    for (int down = 0; down < SIDE; down++) {
      await_fetches<1>();
      __syncthreads();
      if (down == 0) fetch_taps(slab, SIDE - 1);
      if (down == 1 && has_next) fetch_patch(slab + 1, turn + 1);
      if (down > 0 && has_next) fetch_taps(slab + 1, down - 1);
      commit_fetches();
      multiply(slab, turn, down);
    }
  }

  __device__ void run() {
    const sliced_conv_arguments_t &sliced = arguments.sliced;
    const int first = blockIdx.y * sliced.slice_steps;
    const int slabs = min((a.grid.groups.value + CHUNKS - 1) / CHUNKS - first, sliced.slice_steps);
    fetch_taps(first, 0);
    await_earlier_kernels();
    fetch_patch(first, 0);
    commit_fetches();
    fetch_taps(first, 1);
    commit_fetches();
    sums = {};
    if (Sums::has_terms(sliced)) {
      sums.start(a, first_channel + Sums::warp_channel());
      sums.add_first(a, place(), first_channel + Sums::warp_channel());
    }
    find_windows();
#pragma unroll 1
    for (int turn = 0; turn < slabs; turn++) take_slab(first + turn, turn, turn + 1 < slabs);
    sums.add_layers(shared);
    sums.end(sliced, place(), first_channel);
  }
};

}  // namespace

#define DEFINE_PATCH_CONV(pixels, outputs, chunks, down, across, deep)                   \
  EAGER_KERNEL(PATCH_CONV_NAME(pixels, outputs, deep), patch_conv_arguments_t,           \
               (down) * (across) * (deep)*WARP,                                          \
               CONV_BLOCKS((down) * (across) * (deep), (pixels) * (outputs))) {          \
    extern __shared__ uint4 shared[];                                                    \
    PatchTile<pixels, outputs, chunks, down, across, deep>(a, blockIdx.x, shared).run(); \
  }

PATCH_CONV_TILES(DEFINE_PATCH_CONV)
