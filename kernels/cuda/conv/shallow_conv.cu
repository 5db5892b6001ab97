// fp16 pointwise convolution of few channels, with no shared memory. A warp keeps the weights of 32
// outputs in registers, and takes 32 pixels at a time. Both operands are read as whole channel
// groups, which only shuffles the order of the sum's terms, and the same way for each.
#include "kernels/cuda/tensor_core.cuh"

namespace {

// Loads a channel group, with zeros from channel `count` on.
SHARED_INLINE uint4 first_channels(const half *from, int count) {
  uint4 bits = count > 0 ? *reinterpret_cast<const uint4 *>(from) : uint4{};
  uint32_t *pairs = &bits.x;
  for (int i = 0; i < CHANNEL_GROUP / 2; i++) {
    pairs[i] &= count > 2 * i + 1 ? ~0U : count > 2 * i ? 0xffff : 0;
  }
  return bits;
}

// With a single channel group of outputs, each lane of a quad has the same sums for four pixels. It
// finishes only one of those, since an activation can take longer than all the rest.
SHARED_INLINE void finish_one_group(const conv_arguments_t &a, ConvSums<32, 2> &sums,
                                    uint32_t first) {
  const int own = threadIdx.x % 4;
  const uint32_t pixel = first + own * 8 + threadIdx.x % WARP / 4;
  Group group;
  EACH_OF(CHANNEL_GROUP) {
    const float even = own & 2 ? sums.sum_at(2, 0, i) : sums.sum_at(0, 0, i);
    const float odd = own & 2 ? sums.sum_at(3, 0, i) : sums.sum_at(1, 0, i);
    group.at[i] = own & 1 ? odd : even;
  }
  if (pixel >= a.grid.count) return;
  if (a.residual.data) {
    add_group(group,
              load_group(static_cast<const half *>(a.residual.data) + pixel * a.residual.pitch));
  }
  finish_sums(a.epilogue, group.at, CHANNEL_GROUP);
  store_group(static_cast<half *>(a.out.data) + pixel * a.out.pitch, group);
}

// PARTS is the number of runs of 32 input channels.
template <int PARTS, bool ONE_GROUP>
SHARED_INLINE void convolve(const conv_arguments_t &a) {
  const int lane = threadIdx.x % WARP;
  const int own_channel = lane % 4 * CHANNEL_GROUP;
  const int channels = a.in.channels - own_channel;
  uint32_t turn = warp_number();
  const int first_output = split_off(turn, a.output_tiles) * 32;
  uint4 weights[4][PARTS];
#pragma unroll
  for (int block = 0; block < 4; block++) {
    const int place = channel_of_tile_row(block * 8 + lane / 4);
    const int output = ONE_GROUP ? place % CHANNEL_GROUP : first_output + place;
    const half *row = static_cast<const half *>(a.filter) +
                      output * a.grid.groups.value * CHANNEL_GROUP + own_channel;
    for (int part = 0; part < PARTS; part++) {
      weights[block][part] =
          channels > part * 32 ? *reinterpret_cast<const uint4 *>(row + part * 32) : uint4{};
    }
  }
  ConvSums<32> bias;
  bias.start(a, first_output);
  const uint32_t stride = gridDim.x * SHALLOW_THREADS / a.output_tiles.value;
  await_earlier_kernels();
  for (uint32_t first = turn * WARP; first < a.grid.count; first += stride) {
    uint4 inputs[4][PARTS];
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const half *pixel = static_cast<const half *>(a.in.data) +
                          min(first + i * 8 + lane / 4, a.grid.count - 1) * a.in.pitch +
                          own_channel;
      for (int part = 0; part < PARTS; part++) {
        inputs[i][part] = first_channels(pixel + part * 32, channels - part * 32);
      }
    }
    ConvSums<32, 2> sums;
    for (int i = 0; i < 32; i++) sums.at[i] = bias.at[i % 16];
    const auto place = [=](int row) { return static_cast<int>(first) + row; };
    if (!ONE_GROUP) sums.add_first(a, place, first_output);
#pragma unroll
    for (int i = 0; i < 2 * PARTS * 4; i++) {
      const int tile = i % 2, block = i / 2 % 4, part = i / 8;
      const uint4 &upper = inputs[tile * 2][part], &lower = inputs[tile * 2 + 1][part],
                  &weight = weights[block][part];
      multiply_add(sums.at + tile * 16 + block * 4, {upper.x, lower.x, upper.y, lower.y}, weight.x,
                   weight.y);
      multiply_add(sums.at + tile * 16 + block * 4, {upper.z, lower.z, upper.w, lower.w}, weight.z,
                   weight.w);
    }
    if (ONE_GROUP) {
      finish_one_group(a, sums, first);
      continue;
    }
    finish_sums(a.epilogue, sums.at, 32);
    sums.store_at(a, place, first_output);
  }
}

}  // namespace

EAGER_KERNEL(shallow_conv_32, conv_arguments_t, SHALLOW_THREADS, 5) {
  a.out.channels <= CHANNEL_GROUP ? convolve<1, true>(a) : convolve<1, false>(a);
}

EAGER_KERNEL(shallow_conv_64, conv_arguments_t, SHALLOW_THREADS, 4) {
  a.out.channels <= CHANNEL_GROUP ? convolve<2, true>(a) : convolve<2, false>(a);
}
