// fp16 convolution of an image with at most four channels, which may lie in any order. Four taps
// make one step of the product: each lane of a quad reads one tap's channels straight into its
// fragments. A warp owns 32 pixels at a time, and blockIdx.y chooses the output channels.
//
// Large windows overlap so much that a block first gathers the *patch* of input for a rectangle of
// pixels into shared memory, where each tap is then one load.
#include "kernels/cuda/tensor_core.cuh"

namespace {

// Where an output pixel's window starts.
struct Corner {
  int32_t row, column, offset;
};

SHARED_INLINE Corner corner_of(const narrow_conv_arguments_t &a, uint32_t pixel) {
  const window_t &window = a.conv.window;
  pixel = min(pixel, a.conv.grid.count - 1);
  const int32_t column =
      split_off(pixel, a.conv.grid.columns) * window.stride[1] - window.pad_before[1];
  const int32_t row = split_off(pixel, a.conv.grid.rows) * window.stride[0] - window.pad_before[0];
  return {row, column,
          static_cast<int32_t>(pixel) * a.strides[0] + row * a.strides[1] + column * a.strides[2]};
}

SHARED_INLINE uint2 read_tap(const narrow_conv_arguments_t &a, const Corner &corner,
                             const Corner &tap, bool exists) {
  const image_t &in = a.conv.in;
  const bool inside = exists && static_cast<unsigned>(corner.row + tap.row) < in.height &&
                      static_cast<unsigned>(corner.column + tap.column) < in.width;
  uint32_t values[NARROW_CHANNELS];
#pragma unroll
  for (int c = 0; c < NARROW_CHANNELS; c++) {
    const int32_t offset = corner.offset + tap.offset + c * a.strides[3];
    values[c] = inside && c < in.channels ? static_cast<const uint16_t *>(in.data)[offset] : 0;
  }
  return {values[0] | values[1] << 16, values[2] | values[3] << 16};
}

// Copies the filter to shared memory in the order that lanes read it: step, block of eight outputs,
// lane.
template <int OUTPUTS>
SHARED_INLINE void stage_filter(const narrow_conv_arguments_t &a, uint2 *filter) {
#pragma unroll 4
  for (int i = threadIdx.x; i < a.steps * OUTPUTS * 4; i += BLOCK_THREADS) {
    const int output = blockIdx.y * OUTPUTS + channel_of_tile_row(i / 4 % OUTPUTS);
    const int tap = i / (OUTPUTS * 4) * 4 + i % 4;
    const bool exists = output < a.conv.out.channels && tap < a.taps;
    filter[i] = exists ? static_cast<const uint2 *>(a.conv.filter)[output * a.taps + tap] : uint2{};
  }
}

// read(i, down, across, exists) gives the channels of a tap of the lane's i-th pixel of four.
template <int OUTPUTS, typename Place, typename Read>
SHARED_INLINE void convolve_pixels(const narrow_conv_arguments_t &a, const uint2 *filter,
                                   Place place, Read read) {
  const int lane = threadIdx.x % WARP;
  const int first_channel = blockIdx.y * OUTPUTS;
  const window_t &window = a.conv.window;
  ConvSums<OUTPUTS, 2> sums;
  sums.start(a.conv, first_channel);
  sums.add_first(a.conv, place, first_channel);
#pragma unroll 3
  for (int step = 0; step < a.steps; step++) {
    uint32_t row = step * 4 + lane % 4;
    const bool exists = row < a.taps;
    const int across = split_off(row, a.conv.window_columns) * window.dilation[1];
    uint32_t pixels[2][4];
    for (int i = 0; i < 4; i++) {
      const uint2 channels = read(i, row * window.dilation[0], across, exists);
      pixels[i / 2][i % 2] = channels.x;
      pixels[i / 2][i % 2 + 2] = channels.y;
    }
#pragma unroll
    for (int block = 0; block < OUTPUTS / 8; block++) {
      const uint2 weights = filter[(step * (OUTPUTS / 8) + block) * WARP + lane];
      for (int i = 0; i < 2; i++) {
        multiply_add(sums.at + i * OUTPUTS / 2 + block * 4, pixels[i], weights.x, weights.y);
      }
    }
  }
  sums.finish(a.conv, place, first_channel);
}

template <int OUTPUTS>
SHARED_INLINE void convolve(const narrow_conv_arguments_t &a, Block block) {
  extern __shared__ uint2 filter[];
  stage_filter<OUTPUTS>(a, filter);
  __syncthreads();
  await_earlier_kernels();
  for (uint32_t first = block.thread() / WARP * WARP; first < a.conv.grid.count;
       first += block.count * BLOCK_THREADS) {
    Corner corners[4];
    EACH_OF(4) corners[i] = corner_of(a, first + i * 8 + threadIdx.x % WARP / 4);
    convolve_pixels<OUTPUTS>(
        a, filter, [=](int row) { return first + row; },
        [&](int i, int down, int across, bool exists) {
          const Corner tap = {down, across, down * a.strides[1] + across * a.strides[2]};
          return read_tap(a, corners[i], tap, exists);
        });
  }
}

SHARED_INLINE void stage_patch(const narrow_conv_arguments_t &a, const Corner &corner,
                               uint2 *patch) {
  constexpr int AT_ONCE = 6;
  for (uint32_t first = threadIdx.x; first < a.patch_pixels; first += AT_ONCE * BLOCK_THREADS) {
    uint2 pixels[AT_ONCE];
    EACH_OF(AT_ONCE) {
      uint32_t down = first + i * BLOCK_THREADS;
      const bool exists = down < a.patch_pixels;
      const int32_t across = split_off(down, a.patch_columns);
      const int32_t row = down;
      pixels[i] =
          read_tap(a, corner, {row, across, row * a.strides[1] + across * a.strides[2]}, exists);
    }
    EACH_OF(AT_ONCE) {
      if (first + i * BLOCK_THREADS < a.patch_pixels) patch[first + i * BLOCK_THREADS] = pixels[i];
    }
  }
}

// A block owns a square of pixels at a time, and each warp two of its rows.
template <int OUTPUTS>
SHARED_INLINE void convolve_patches(const narrow_conv_arguments_t &a, Block block) {
  constexpr int SIDE = NARROW_TILE_SIDE;
  extern __shared__ uint2 filter[];
  uint2 *const patch = filter + a.steps * OUTPUTS * 4;
  const window_t &window = a.conv.window;
  const image_t &out = a.conv.out;
  const int pitch = a.patch_columns.value, own_row = threadIdx.x / WARP * 2;
  const uint2 *const own =
      patch + own_row * window.stride[0] * pitch + threadIdx.x % WARP / 4 * window.stride[1];
  stage_filter<OUTPUTS>(a, filter);
  await_earlier_kernels();
  for (uint32_t tile = block.number; tile < a.tiles.count; tile += block.count) {
    const GridPosition at = grid_position(a.tiles, tile);
    const int32_t top = at.row * SIDE * window.stride[0] - window.pad_before[0];
    const int32_t left = at.column * SIDE * window.stride[1] - window.pad_before[1];
    stage_patch(a, {top, left, at.image * a.strides[0] + top * a.strides[1] + left * a.strides[2]},
                patch);
    __syncthreads();
    convolve_pixels<OUTPUTS>(
        a, filter,
        [&](int row) {
          const int y = at.row * SIDE + own_row + row / SIDE, x = at.column * SIDE + row % SIDE;
          const uint32_t pixel = (at.image * out.height + y) * out.width + x;
          return y < out.height && x < out.width ? pixel : a.conv.grid.count;
        },
        [&](int i, int down, int across, bool exists) {
          const int pixel = i / 2 * window.stride[0] * pitch + i % 2 * 8 * window.stride[1];
          return exists ? own[pixel + down * pitch + across] : uint2{};
        });
    __syncthreads();
  }
}

}  // namespace

RAGGED_KERNEL(narrow_conv_32, narrow_conv_arguments_t, BLOCK_THREADS, 3) {
  convolve<32>(a, block);
}

RAGGED_KERNEL(narrow_conv_64, narrow_conv_arguments_t, BLOCK_THREADS, 2) {
  convolve<64>(a, block);
}

RAGGED_KERNEL(narrow_patches_32, narrow_conv_arguments_t, BLOCK_THREADS, 3) {
  convolve_patches<32>(a, block);
}

RAGGED_KERNEL(narrow_patches_64, narrow_conv_arguments_t, BLOCK_THREADS, 2) {
  convolve_patches<64>(a, block);
}
