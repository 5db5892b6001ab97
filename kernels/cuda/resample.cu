// Pooling, resizing and sampling. In pooling, a thread owns one channel group of one output pixel.
#include <type_traits>

#include "kernels/cuda/common.cuh"

namespace {

template <typename T>
SHARED_INLINE void average_group(const resample_arguments_t &a, Block block) {
  await_earlier_kernels();
  if (block.thread() >= a.grid.count) return;
  const GridPosition at = grid_position(a.grid, block.thread());
  Group out = group_of(0);
  each_tap<T>(a.in, a.pool.window, at, [&](int, const Group &in) { add_group(out, in); });
  const float scale = 1.0f / (pool_divisor(&a.pool, 0, at.row, a.in.height) *
                              pool_divisor(&a.pool, 1, at.column, a.in.width));
  for (float &value : out.at) value *= scale;
  store_group(pixel_at<T>(a.out, at.image, at.row, at.column) + at.channel, out);
}

// The first and last of a window's taps along one axis that lie on the input, as positions there.
struct Reach {
  int first, last;

  __device__ Reach(const window_t &window, int axis, int output, int extent) {
    const int step = window.dilation[axis];
    first = output * window.stride[axis] - window.pad_before[axis];
    last = first + (window.size[axis] - 1) * step;
    if (first < 0) first += step == 1 ? -first : (step - 1 - first) / step * step;
    if (last >= extent) {
      last -= step == 1 ? last + 1 - extent : (last - extent + step) / step * step;
    }
  }
};

SHARED_INLINE void take_larger(Group &best, const Group &other) {
  EACH_OF(CHANNEL_GROUP) best.at[i] = reduction_combine(REDUCTION_MAX, best.at[i], other.at[i]);
}

struct __align__(16) HalfGroup {
  half2 at[CHANNEL_GROUP / 2];
};

SHARED_INLINE void take_larger(HalfGroup &best, const HalfGroup &other) {
  EACH_OF(CHANNEL_GROUP / 2) best.at[i] = __hmax2_nan(best.at[i], other.at[i]);
}

SHARED_INLINE void set_lowest(float &value) {
  value = -INFINITY;
}

SHARED_INLINE void set_lowest(half2 &value) {
  value = __float2half2_rn(-INFINITY);
}

// Taking a tap twice changes no maximum, so they are loaded in squares, with no branch between.
template <typename T, int SIDE>
SHARED_INLINE void largest_in_squares(const resample_arguments_t &a, Block block) {
  using Values = std::conditional_t<sizeof(T) == sizeof(half), HalfGroup, Group>;
  const GridPosition at = grid_position(a.grid, block.thread());
  const window_t &window = a.pool.window;
  const Reach rows(window, 0, at.row, a.in.height), columns(window, 1, at.column, a.in.width);
  await_earlier_kernels();
  if (block.thread() >= a.grid.count) return;
  Values best;
  for (auto &value : best.at) set_lowest(value);
  for (int top = rows.first; top <= rows.last; top += SIDE * window.dilation[0]) {
    for (int left = columns.first; left <= columns.last; left += SIDE * window.dilation[1]) {
      EACH_OF(SIDE * SIDE) {
        const int y = min(top + i / SIDE * window.dilation[0], rows.last);
        const int x = min(left + i % SIDE * window.dilation[1], columns.last);
        take_larger(best, *reinterpret_cast<const Values *>(pixel_at<T>(a.in, at.image, y, x) +
                                                            at.channel));
      }
    }
  }
  *reinterpret_cast<Values *>(pixel_at<T>(a.out, at.image, at.row, at.column) + at.channel) = best;
}

template <typename T>
SHARED_INLINE void largest_group(const resample_arguments_t &a, Block block) {
  const int32_t *size = a.pool.window.size;
  max(size[0], size[1]) <= 2 ? largest_in_squares<T, 2>(a, block)
                             : largest_in_squares<T, 3>(a, block);
}

SHARED_INLINE Group mix_groups(Group low, const Group &high, float high_weight) {
  for (int c = 0; c < CHANNEL_GROUP; c++) low.at[c] = mix(low.at[c], high.at[c], high_weight);
  return low;
}

SHARED_INLINE Group factors_at(const resample_arguments_t &a, int input, const GridPosition &at) {
  const int first = at.image * a.grid.groups.value * CHANNEL_GROUP + at.channel;
  return a.factors[input] ? load_group(a.factors[input] + first) : group_of(1);
}

// A thread owns one channel group of a square of pixels, since finding where a row or a column
// reads takes longer than the rest. Past the image's edge it repeats the last row or column.
template <typename T, bool NEAREST>
SHARED_INLINE void resize_square(const resample_arguments_t &a, Block block) {
  const GridPosition at = grid_position(a.grid, block.thread());
  int ys[RESIZE_SIDE], xs[RESIZE_SIDE];
  blend_t rows[RESIZE_SIDE], columns[RESIZE_SIDE];
  EACH_OF(RESIZE_SIDE) {
    ys[i] = min(at.row * RESIZE_SIDE + i, a.out.height - 1);
    xs[i] = min(at.column * RESIZE_SIDE + i, a.out.width - 1);
    rows[i] = resize_source(&a.resize, 0, ys[i], a.in.height);
    columns[i] = resize_source(&a.resize, 1, xs[i], a.in.width);
  }
  await_earlier_kernels();
  if (block.thread() >= a.grid.count) return;
  const auto read = [&](const image_t &image, int y, int x) {
    return load_group(pixel_at<T>(image, at.image, y, x) + at.channel);
  };
  const Group factors = factors_at(a, 0, at);
  Group out[RESIZE_SIDE * RESIZE_SIDE];
  EACH_OF(RESIZE_SIDE * RESIZE_SIDE) {
    const blend_t &row = rows[i / RESIZE_SIDE], &column = columns[i % RESIZE_SIDE];
    const auto along = [&](int y) {
      return mix_groups(read(a.in, y, column.low), read(a.in, y, column.high), column.high_weight);
    };
    out[i] = NEAREST ? read(a.in, row.low, column.low)
                     : mix_groups(along(row.low), along(row.high), row.high_weight);
    for (int c = 0; c < CHANNEL_GROUP; c++) out[i].at[c] *= factors.at[c];
  }
  if (a.residual.data) {
    const Group own = factors_at(a, 1, at);
    EACH_OF(RESIZE_SIDE * RESIZE_SIDE) {
      const Group term =
          read(image_of(a.residual, a.out), ys[i / RESIZE_SIDE], xs[i % RESIZE_SIDE]);
      for (int c = 0; c < CHANNEL_GROUP; c++) out[i].at[c] += term.at[c] * own.at[c];
    }
  }
  EACH_OF(RESIZE_SIDE * RESIZE_SIDE) {
    store_group(pixel_at<T>(a.out, at.image, ys[i / RESIZE_SIDE], xs[i % RESIZE_SIDE]) + at.channel,
                out[i]);
  }
}

template <typename T>
SHARED_INLINE void resize_group(const resample_arguments_t &a, Block block) {
  resize_is_nearest(a.resize.axes[0].mode) ? resize_square<T, true>(a, block)
                                           : resize_square<T, false>(a, block);
}

// blockIdx.y is the job. A thread owns SAMPLE_RUN pixels, a block's width apart.
template <sampler_t sampler, bool gray>
SHARED_INLINE void sample_run(const sample_arguments_t &a) {
  const sample_job_t *job = &a.jobs[blockIdx.y];
  const sample_target_t &to = a.targets[a.target_of_job[blockIdx.y]];
  const uint32_t first = blockIdx.x * SAMPLE_RUN * BLOCK_THREADS;
  if (first >= to.height * to.columns.value) return;
  const bool otherwise = __syncthreads_or(threadIdx.x == 0 && sample_takes_otherwise(job));
#pragma unroll
  for (int i = 0; i < SAMPLE_RUN; i++) {
    uint32_t y = first + i * BLOCK_THREADS + threadIdx.x;
    const int32_t x = split_off(y, to.columns);
    if (y >= to.height) return;
    float pixel[SAMPLE_CHANNELS];
    sample_pixel(job, otherwise, sampler, gray, &a.normalization, x, y, pixel);
    const int32_t offset =
        (blockIdx.y - to.first_job) * to.strides[0] + y * to.strides[2] + x * to.strides[3];
    for (int c = 0; c < (gray ? 1 : SAMPLE_CHANNELS); c++) {
      store_float(to.data, a.dtype, offset + c * to.strides[1], pixel[c]);
    }
  }
}

}  // namespace

RAGGED_FLOAT_KERNELS(average_pool, resample_arguments_t, average_group, BLOCK_THREADS)
RAGGED_FLOAT_KERNELS(max_pool, resample_arguments_t, largest_group, BLOCK_THREADS)
RAGGED_FLOAT_KERNELS(resize, resample_arguments_t, resize_group, BLOCK_THREADS, 3)

#define SAMPLE_KERNELS(name, sampler)                      \
  KERNEL(name, BLOCK_THREADS, sample_arguments_t) {        \
    sample_run<sampler, false>(a);                         \
  }                                                        \
  KERNEL(name##_gray, BLOCK_THREADS, sample_arguments_t) { \
    sample_run<sampler, true>(a);                          \
  }

SAMPLE_KERNELS(sample, SAMPLER_BILINEAR)
SAMPLE_KERNELS(sample_bicubic, SAMPLER_BICUBIC)
SAMPLE_KERNELS(sample_opencv, SAMPLER_OPENCV_LINEAR)
SAMPLE_KERNELS(sample_pillow, SAMPLER_PILLOW_BILINEAR)
