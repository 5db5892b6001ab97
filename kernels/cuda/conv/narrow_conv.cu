// fp16 convolution of an image with at most four channels, which may lie in any order. Four taps
// make one step of the product: each lane of a quad reads one tap's channels straight into its
// fragments. A warp owns 32 pixels at a time, and blockIdx.y chooses the output channels.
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

template <int OUTPUTS>
SHARED_INLINE void convolve_pixels(const narrow_conv_arguments_t &a, const uint2 *filter,
                                   int first) {
  const int lane = threadIdx.x % WARP;
  const window_t &window = a.conv.window;
  Corner corners[4];
  for (int i = 0; i < 4; i++) corners[i] = corner_of(a, first + i * 8 + lane / 4);
  ConvSums<OUTPUTS, 2> sums;
  sums.start(a.conv, blockIdx.y * OUTPUTS);
  sums.add_residual(a.conv, first, blockIdx.y * OUTPUTS);
#pragma unroll 3
  for (int step = 0; step < a.steps; step++) {
    uint32_t row = step * 4 + lane % 4;
    const bool exists = row < a.taps;
    const int across = split_off(row, a.conv.window_columns) * window.dilation[1];
    const int down = row * window.dilation[0];
    const Corner tap = {down, across, down * a.strides[1] + across * a.strides[2]};
    uint32_t pixels[2][4];
    for (int i = 0; i < 4; i++) {
      const uint2 channels = read_tap(a, corners[i], tap, exists);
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
  sums.store(a.conv, first, blockIdx.y * OUTPUTS);
}

template <int OUTPUTS>
SHARED_INLINE void convolve(const narrow_conv_arguments_t &a, Block block) {
  extern __shared__ uint2 filter[];
  stage_filter<OUTPUTS>(a, filter);
  __syncthreads();
  await_earlier_kernels();
  for (uint32_t first = block.thread() / WARP * WARP; first < a.conv.grid.count;
       first += block.count * BLOCK_THREADS) {
    convolve_pixels<OUTPUTS>(a, filter, first);
  }
}

}  // namespace

RAGGED_KERNEL(narrow_conv_32, narrow_conv_arguments_t, BLOCK_THREADS, 3) {
  convolve<32>(a, block);
}

RAGGED_KERNEL(narrow_conv_64, narrow_conv_arguments_t, BLOCK_THREADS, 2) {
  convolve<64>(a, block);
}
