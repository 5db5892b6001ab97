// What every CUDA kernel is written with: macros that define kernels, and helpers that move a
// channel group at a time. The macros keep in one place the rules that all kernels must follow: C
// linkage, one struct `a` as the argument, and waiting for the kernel before.
#ifndef TARN_KERNELS_CUDA_COMMON_CUH
#define TARN_KERNELS_CUDA_COMMON_CUH

#include <cuda_fp16.h>

#include "kernels/cuda/arguments.h"
#include "kernels/shared/element.h"

SHARED_INLINE bool launch_has_mark(uint32_t mark) {
  uint32_t shared_bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared_bytes));
  return shared_bytes & mark;
}

// From Hopper on, a kernel starts while the one before it is ending. Until it has called this, it
// may read only its arguments and weights, and write only shared memory. This also lets the next
// kernel start, unless the GPU is crowded: that one would hold multiprocessors while it waited.
//
// A kernel that overlaps the one before it does not wait. That one let it start only after its own
// wait, so all that they both need is complete, and the fence drops what is stale in the cache.
SHARED_INLINE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  if (launch_has_mark(OVERLAP_MARK)) {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
  } else {
    asm volatile("griddepcontrol.wait;" ::: "memory");
  }
  if (!launch_has_mark(CROWDED_MARK)) {
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
  }
#endif
}

// A brief kernel would end before the next had started and fetched its weights. So it may let that
// one start even before its own wait, provided that that one waits too. A kernel that overlaps
// needs no such proviso, since the first of its wave has waited already.
SHARED_INLINE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  if (launch_has_mark(EARLY_MARK)) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// The next kernel waits for this one alone, so this one must not end before those that it overlaps.
SHARED_INLINE void outlast_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  if (launch_has_mark(OVERLAP_MARK) && !blockIdx.x && !blockIdx.y) {
    asm volatile("griddepcontrol.wait;" ::: "memory");
  }
#endif
}

// Defines a kernel that must call await_earlier_kernels itself, so that it can load weights first.
// After `Arguments` come the most threads in a block, and optionally the blocks that must fit on a
// multiprocessor. Kernels are found by name, so they have C linkage.
#define EAGER_KERNEL(...) EAGER_KERNEL_NAMED(__VA_ARGS__)
#define EAGER_KERNEL_NAMED(name, Arguments, ...)            \
  SHARED_INLINE void name##_eagerly(const Arguments &a);    \
  extern "C" __global__ void __launch_bounds__(__VA_ARGS__) \
      name(const __grid_constant__ Arguments a) {           \
    let_next_kernel_start();                                \
    name##_eagerly(a);                                      \
    outlast_earlier_kernels();                              \
  }                                                         \
  SHARED_INLINE void name##_eagerly(const Arguments &a)

// Defines a kernel that waits for earlier kernels before its body runs.
#define KERNEL(name, threads, Arguments)              \
  SHARED_INLINE void name##_body(const Arguments &a); \
  EAGER_KERNEL(name, Arguments, threads) {            \
    await_earlier_kernels();                          \
    name##_body(a);                                   \
  }                                                   \
  SHARED_INLINE void name##_body(const Arguments &a)

// A block's number among the blocks of its part of a ragged batch, and how many those are.
struct Block {
  uint32_t number, count;

  __device__ uint32_t thread() const {
    return number * blockDim.x + threadIdx.x;
  }
};

// A thread's number among some of a block's threads that share a job, and how many those are.
struct Crew {
  uint32_t number, count;
};

// The argument of a launch with several parts. Part i has the arguments at[i], and the blocks from
// ends[i - 1] up to ends[i]. Unused parts end where the last used one does.
template <typename Arguments>
struct Parts {
  static_assert(sizeof(Arguments) <= RAGGED_ARGUMENT_BYTES);
  uint32_t ends[RAGGED_PARTS];
  alignas(tensor_map_t) Arguments at[RAGGED_PARTS];
};

// Defines an EAGER_KERNEL whose body uses `block` in place of blockIdx.x and gridDim.x, and its
// twin name_parts, which does the work of several launches in one, for a ragged batch. A part may
// be given more rows of threads, and more shared memory, than it asks for.
#define RAGGED_KERNEL(...) RAGGED_KERNEL_NAMED(__VA_ARGS__)
#define RAGGED_KERNEL_NAMED(name, Arguments, ...)                        \
  SHARED_INLINE void name##_body(const Arguments &a, Block block);       \
  EAGER_KERNEL(name, Arguments, __VA_ARGS__) {                           \
    name##_body(a, {blockIdx.x, gridDim.x});                             \
  }                                                                      \
  EAGER_KERNEL(name##_parts, Parts<Arguments>, __VA_ARGS__) {            \
    uint32_t part = 0, first = 0;                                        \
    while (blockIdx.x >= a.ends[part]) first = a.ends[part++];           \
    name##_body(a.at[part], {blockIdx.x - first, a.ends[part] - first}); \
  }                                                                      \
  SHARED_INLINE void name##_body(const Arguments &a, Block block)

// Defines the RAGGED_KERNELs name_f32 and name_f16 from a function template whose first parameter
// is the type.
#define RAGGED_FLOAT_KERNELS(name, Arguments, function, ...) \
  RAGGED_KERNEL(name##_f32, Arguments, __VA_ARGS__) {        \
    function<float>(a, block);                               \
  }                                                          \
  RAGGED_KERNEL(name##_f16, Arguments, __VA_ARGS__) {        \
    function<half>(a, block);                                \
  }

// Defines name_f32 and name_f16 from a function template whose first parameter is the type.
#define FLOAT_KERNELS(name, threads, Arguments, function, ...) \
  KERNEL(name##_f32, threads, Arguments) {                     \
    function<float, ##__VA_ARGS__>(a);                         \
  }                                                            \
  KERNEL(name##_f16, threads, Arguments) {                     \
    function<half, ##__VA_ARGS__>(a);                          \
  }

// The same for a function that calls await_earlier_kernels itself.
#define EAGER_FLOAT_KERNELS(name, threads, Arguments, function, ...) \
  EAGER_KERNEL(name##_f32, Arguments, threads) {                     \
    function<float, ##__VA_ARGS__>(a);                               \
  }                                                                  \
  EAGER_KERNEL(name##_f16, Arguments, threads) {                     \
    function<half, ##__VA_ARGS__>(a);                                \
  }

// It reads nothing into the multiprocessor, so it may come before await_earlier_kernels.
SHARED_INLINE void prefetch_to_l2(const void *address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

constexpr unsigned WHOLE_WARP = 0xffffffff;
constexpr float LOG2_E = 1.44269504f;

SHARED_INLINE uint32_t thread_number() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

SHARED_INLINE uint32_t warp_number() {
  return blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
}

// Replaces `number` by the quotient, and returns the remainder.
SHARED_INLINE int32_t split_off(uint32_t &number, const divisor_t &divisor) {
  uint32_t quotient = (__umulhi(number, divisor.multiplier) + number) >> divisor.shift;
  uint32_t remainder = number - quotient * divisor.value;
  number = quotient;
  return remainder;
}

struct GridPosition {
  int32_t image, row, column, channel;
};

SHARED_INLINE GridPosition grid_position(const image_grid_t &grid, uint32_t number) {
  GridPosition position;
  position.channel = split_off(number, grid.groups) * CHANNEL_GROUP;
  position.column = split_off(number, grid.columns);
  position.row = split_off(number, grid.rows);
  position.image = number;
  return position;
}

template <typename T>
SHARED_INLINE T *pixel_at(const image_t &image, int32_t n, int32_t row, int32_t column) {
  return static_cast<T *>(image.data) +
         ((n * image.height + row) * image.width + column) * image.pitch;
}

// One channel group, as floats.
struct __align__(16) Group {
  float at[CHANNEL_GROUP];
};

SHARED_INLINE Group group_of(float value) {
  return {{value, value, value, value, value, value, value, value}};
}

SHARED_INLINE Group load_group(const float *from) {
  float4 low = reinterpret_cast<const float4 *>(from)[0];
  float4 high = reinterpret_cast<const float4 *>(from)[1];
  return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
}

SHARED_INLINE Group load_group(const half *from) {
  uint4 bits = *reinterpret_cast<const uint4 *>(from);
  Group group;
  for (int i = 0; i < CHANNEL_GROUP / 2; i++) {
    float2 pair = __half22float2(reinterpret_cast<const half2 *>(&bits)[i]);
    group.at[2 * i] = pair.x;
    group.at[2 * i + 1] = pair.y;
  }
  return group;
}

// One channel group of type T, as it lies in memory. In fp16 it needs half the registers of a
// Group.
template <typename T>
using GroupBits = uint4[CHANNEL_GROUP * sizeof(T) / sizeof(uint4)];

template <typename T>
SHARED_INLINE Group group_in(const GroupBits<T> &chunks) {
  T elements[CHANNEL_GROUP];
  memcpy(elements, chunks, sizeof elements);
  Group group;
  EACH_OF(CHANNEL_GROUP) group.at[i] = elements[i];
  return group;
}

SHARED_INLINE void store_group(float *to, const Group &group) {
  const float *x = group.at;
  reinterpret_cast<float4 *>(to)[0] = {x[0], x[1], x[2], x[3]};
  reinterpret_cast<float4 *>(to)[1] = {x[4], x[5], x[6], x[7]};
}

SHARED_INLINE void store_group(half *to, const Group &group) {
  uint4 bits;
  for (int i = 0; i < CHANNEL_GROUP / 2; i++) {
    reinterpret_cast<half2 *>(&bits)[i] = __floats2half2_rn(group.at[2 * i], group.at[2 * i + 1]);
  }
  *reinterpret_cast<uint4 *>(to) = bits;
}

// Stores to fp16 or fp32, `offset` elements from `to`.
SHARED_INLINE void store_group(void *to, dtype_t dtype, int32_t offset, const Group &group) {
  if (dtype == DTYPE_F16) {
    store_group(static_cast<half *>(to) + offset, group);
  } else {
    store_group(static_cast<float *>(to) + offset, group);
  }
}

SHARED_INLINE void add_group(Group &sum, const Group &term) {
  for (int i = 0; i < CHANNEL_GROUP; i++) sum.at[i] += term.at[i];
}

// The sum of term(i) for i from `first` to under `end`, by `step`. Loads go BATCH at a time so that
// their waits overlap; the last batch is filled out with repeats, which are not added.
template <int BATCH, typename Term>
SHARED_INLINE Group sum_of_groups(int first, int end, int step, Term term) {
  Group sum = group_of(0);
#pragma unroll 1
  for (; first < end; first += BATCH * step) {
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const Group next = term(min(first + i * step, end - 1));
      if (first + i * step < end) add_group(sum, next);
    }
  }
  return sum;
}

// Adds up the sums of `rows` rows of threads, and calls take(channel, total) once for each channel.
// `thread` counts the block's threads, which are whole warps, and all must call this. `partial` has
// room for PARTIAL_FLOATS for each of them, and is in use until the block next synchronises.
template <typename Take>
SHARED_INLINE void add_rows(const Group &sum, const thread_rows_t &layout, int rows,
                            uint32_t thread, float *partial, Take take) {
  const int channels = layout.groups.value * CHANNEL_GROUP;
  const int pitch = channels + PARTIAL_FLOATS - CHANNEL_GROUP;  // Spreads the rows over the banks.
  uint32_t row = thread;
  const int group = split_off(row, layout.groups);
  if (row < rows) store_group(partial + row * pitch + group * CHANNEL_GROUP, sum);
  __syncthreads();
  const int lanes = 1 << layout.lane_shift, lane = thread & (lanes - 1);
#pragma unroll 1
  for (int first = thread / WARP * WARP >> layout.lane_shift; first < channels;
       first += blockDim.x * blockDim.y >> layout.lane_shift) {
    const int channel = first + (thread % WARP >> layout.lane_shift);
    const float *column = partial + min(channel, channels - 1);
    float total = 0;
#pragma unroll 1
    for (int next = lane; next < rows; next += 4 * lanes) {
      float terms[4];
      EACH_OF(4) terms[i] = column[min(next + i * lanes, rows - 1) * pitch];
      EACH_OF(4) total += next + i * lanes < rows ? terms[i] : 0;
    }
#pragma unroll 1
    for (int distance = 1; distance < lanes; distance *= 2) {
      total += __shfl_xor_sync(WHOLE_WARP, total, distance);
    }
    if (!lane && channel < channels) take(channel, total);
  }
}

// Visits each tap of a pixel's window that lies on the input, with the channel group that is there.
template <typename T, typename Visit>
SHARED_INLINE void each_tap(const image_t &in, const window_t &window, const GridPosition &at,
                            Visit visit) {
  for (int down = 0; down < window.size[0]; down++) {
    const unsigned row =
        at.row * window.stride[0] - window.pad_before[0] + down * window.dilation[0];
    if (row >= in.height) continue;
#pragma unroll 3
    for (int across = 0; across < window.size[1]; across++) {
      const unsigned column =
          at.column * window.stride[1] - window.pad_before[1] + across * window.dilation[1];
      const Group group =
          load_group(pixel_at<T>(in, at.image, row, column < in.width ? column : 0) + at.channel);
      if (column < in.width) visit(down * window.size[1] + across, group);
    }
  }
}

SHARED_INLINE image_t image_of(const residual_t &residual, const image_t &out) {
  return {const_cast<void *>(residual.data), out.height, out.width, out.channels, residual.pitch};
}

// Adds the group of the arguments' residual, if they have one, at a place of their output.
template <typename T, typename Arguments>
SHARED_INLINE void add_residual(Group &sum, const Arguments &a, const GridPosition &at) {
  if (!a.residual.data) return;
  const T *pixel = pixel_at<T>(image_of(a.residual, a.out), at.image, at.row, at.column);
  add_group(sum, load_group(pixel + at.channel));
}

// Reduces `value` over a whole warp. Every lane gets the result.
SHARED_INLINE float warp_reduce(reduction_t reduction, float value) {
  for (int distance = WARP / 2; distance; distance /= 2) {
    value = reduction_combine(reduction, value, __shfl_xor_sync(WHOLE_WARP, value, distance));
  }
  return value;
}

#endif
