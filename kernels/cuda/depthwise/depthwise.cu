// Depthwise convolution with any window. A thread owns one channel group of one output pixel.
#include "kernels/cuda/common.cuh"

namespace {

template <typename T>
SHARED_INLINE void depthwise_pixel(const conv_arguments_t &a, Block block) {
  await_earlier_kernels();
  if (block.thread() >= a.grid.count) return;
  const GridPosition at = grid_position(a.grid, block.thread());
  const T *filter = static_cast<const T *>(a.filter) + at.channel;
  Group sum = load_group(a.bias + at.channel);
  each_tap<T>(a.in, a.window, at, [&](int tap, const Group &in) {
    const Group weights = load_group(filter + tap * a.grid.groups.value * CHANNEL_GROUP);
    for (int c = 0; c < CHANNEL_GROUP; c++) sum.at[c] += in.at[c] * weights.at[c];
  });
  add_residual<T>(sum, a, at);
  epilogue_apply(&a.epilogue, sum.at, CHANNEL_GROUP);
  store_group(pixel_at<T>(a.out, at.image, at.row, at.column) + at.channel, sum);
}

}  // namespace

RAGGED_FLOAT_KERNELS(depthwise, conv_arguments_t, depthwise_pixel, DEPTHWISE_THREADS)
