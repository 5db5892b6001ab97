// Depthwise convolution. A thread owns one channel group of one output row, and neighbouring
// threads own neighbouring groups, so every access is a coalesced vector.
#include "kernels/cuda/common.cuh"

namespace {

SHARED_INLINE void add_product(Group &sum, const Group &x, const Group &weight) {
  for (int i = 0; i < CHANNEL_GROUP; i++) sum.at[i] += x.at[i] * weight.at[i];
}

template <typename T>
SHARED_INLINE Group load_weights(const conv_arguments_t &a, int tap, int channel) {
  const int pitch = a.grid.groups.value * CHANNEL_GROUP;
  return load_group(static_cast<const T *>(a.filter) + tap * pitch + channel);
}

// For undilated windows of SIZE x SIZE. The thread owns DEPTHWISE_RUN adjacent pixels, and loads
// each input and each weight once for all of them.
template <typename T, int SIZE, int STRIDE>
SHARED_INLINE void depthwise_run(const conv_arguments_t &a) {
  constexpr int SPAN = (DEPTHWISE_RUN - 1) * STRIDE + SIZE;
  if (thread_number() >= a.grid.count) return;
  const GridPosition at = grid_position(a.grid, thread_number());
  const int first = at.column * DEPTHWISE_RUN;
  const int left = first * STRIDE - a.window.pad_before[1];
  Group sums[DEPTHWISE_RUN];
  for (Group &sum : sums) sum = load_group(a.bias + at.channel);
#pragma unroll
  for (int down = 0; down < SIZE; down++) {
    const unsigned row = at.row * a.window.stride[0] - a.window.pad_before[0] + down;
    if (row >= a.in.height) continue;
    const T *line = pixel_at<T>(a.in, at.image, row, 0) + at.channel;
    Group inputs[SPAN];
#pragma unroll
    for (int i = 0; i < SPAN; i++) {
      const unsigned column = left + i;
      inputs[i] = column < a.in.width ? load_group(line + column * a.in.pitch) : group_of(0);
    }
#pragma unroll
    for (int across = 0; across < SIZE; across++) {
      const Group weights = load_weights<T>(a, down * SIZE + across, at.channel);
#pragma unroll
      for (int p = 0; p < DEPTHWISE_RUN; p++) {
        add_product(sums[p], inputs[p * STRIDE + across], weights);
      }
    }
  }
  const int pixel = (at.image * a.out.height + at.row) * a.out.width + first;
#pragma unroll
  for (int p = 0; p < DEPTHWISE_RUN; p++) {
    if (first + p < a.out.width) store_conv_group<T>(a, pixel + p, at.channel, sums[p]);
  }
}

// For any window. The thread owns one pixel.
template <typename T>
SHARED_INLINE void depthwise_pixel(const conv_arguments_t &a) {
  if (thread_number() >= a.grid.count) return;
  const GridPosition at = grid_position(a.grid, thread_number());
  const window_t &window = a.window;
  Group sum = load_group(a.bias + at.channel);
  for (int down = 0; down < window.size[0]; down++) {
    const unsigned row =
        at.row * window.stride[0] - window.pad_before[0] + down * window.dilation[0];
    for (int across = 0; row < a.in.height && across < window.size[1]; across++) {
      const unsigned column =
          at.column * window.stride[1] - window.pad_before[1] + across * window.dilation[1];
      if (column >= a.in.width) continue;
      add_product(sum, load_group(pixel_at<T>(a.in, at.image, row, column) + at.channel),
                  load_weights<T>(a, down * window.size[1] + across, at.channel));
    }
  }
  const int pixel = (at.image * a.out.height + at.row) * a.out.width + at.column;
  store_conv_group<T>(a, pixel, at.channel, sum);
}

}  // namespace

FLOAT_KERNELS(depthwise, DEPTHWISE_THREADS, conv_arguments_t, depthwise_pixel)
FLOAT_KERNELS(depthwise_3_by_1, DEPTHWISE_THREADS, conv_arguments_t, depthwise_run, 3, 1)
FLOAT_KERNELS(depthwise_3_by_2, DEPTHWISE_THREADS, conv_arguments_t, depthwise_run, 3, 2)
FLOAT_KERNELS(depthwise_5_by_1, DEPTHWISE_THREADS, conv_arguments_t, depthwise_run, 5, 1)
FLOAT_KERNELS(depthwise_5_by_2, DEPTHWISE_THREADS, conv_arguments_t, depthwise_run, 5, 2)
