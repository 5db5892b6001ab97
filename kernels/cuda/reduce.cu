// Reductions. None uses atomics, so each adds in a fixed order.
#include "kernels/cuda/common.cuh"

namespace {

// A block owns one run of one image, and the channel groups of it that blockIdx.y chooses. Its rows
// of threads take the run's pixels in turn.
template <typename T>
SHARED_INLINE void sum_channels(const channel_sums_arguments_t &a, Block block) {
  __shared__ __align__(16) float partial[SUMS_THREADS * PARTIAL_FLOATS];
  const uint32_t thread = threadIdx.y * WARP + threadIdx.x;
  const int first_channel = blockIdx.y * a.rows.groups.value * CHANNEL_GROUP;
  uint32_t row = thread, image = block.number;
  const int channel = first_channel + split_off(row, a.rows.groups) * CHANNEL_GROUP;
  const int first = split_off(image, a.runs) * a.run_pixels;
  const bool takes_part = channel < a.in.channels && row < a.rows.count;
  const int end = takes_part ? min(first + a.run_pixels, a.in.height * a.in.width) : 0;
  const T *pixels = pixel_at<T>(a.in, image, 0, 0) + channel;
  await_earlier_kernels();
  const Group sum = sum_of_groups<8>(first + row, end, a.rows.count, [&](int pixel) {
    return load_group(pixels + pixel * a.in.pitch);
  });
  add_rows(sum, a.rows, a.rows.count, thread, partial, [&](int own, float total) {
    if (first_channel + own >= a.in.channels) return;
    epilogue_apply(&a.epilogue, &total, 1);
    store_float(a.out, a.out_type == DTYPE_F16 ? DTYPE_F16 : DTYPE_F32,
                block.number * a.out_pitch + first_channel + own, total);
  });
}

}  // namespace

RAGGED_FLOAT_KERNELS(channel_sums, channel_sums_arguments_t, sum_channels, SUMS_THREADS)

// A warp owns one output, or a thread does.
KERNEL(reduce, BLOCK_THREADS, reduce_arguments_t) {
  const uint32_t output = a.lanes == WARP ? warp_number() : thread_number();
  if (output >= a.outputs) return;
  const int kept = a.out.shape.rank;
  const int32_t start = view_offset(&a.in, 0, kept, output);
  float result = reduction_start(a.reduction);
  for (uint32_t i = threadIdx.x % a.lanes; i < a.count; i += a.lanes) {
    const int32_t offset = start + view_offset(&a.in, kept, a.in.shape.rank, i);
    result = reduction_combine(a.reduction, result, load_float(a.in.data, a.in.dtype, offset));
  }
  if (a.lanes == WARP) result = warp_reduce(a.reduction, result);
  epilogue_apply(&a.epilogue, &result, 1);
  if (threadIdx.x % a.lanes) return;
  store_float(a.out.data, a.out.dtype, view_offset(&a.out, 0, kept, output), result);
}

// A warp owns one output.
KERNEL(reduce_integers, BLOCK_THREADS, reduce_arguments_t) {
  const uint32_t output = warp_number();
  if (output >= a.outputs) return;
  const int kept = a.out.shape.rank;
  const int32_t start = view_offset(&a.in, 0, kept, output);
  int64_t result = reduction_start_integers(a.reduction, a.in.dtype);
  for (uint32_t i = threadIdx.x % WARP; i < a.count; i += WARP) {
    const int32_t offset = start + view_offset(&a.in, kept, a.in.shape.rank, i);
    result = reduction_combine_integers(a.reduction, result,
                                        load_integer(a.in.data, a.in.dtype, offset));
  }
  for (int distance = WARP / 2; distance; distance /= 2) {
    result = reduction_combine_integers(a.reduction, result,
                                        __shfl_xor_sync(WHOLE_WARP, result, distance));
  }
  if (threadIdx.x % WARP) return;
  store_integer(a.out.data, a.out.dtype, element_offset(&a.out, output), result);
}
