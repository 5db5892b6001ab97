// Elementwise kernels over strided operands.
#include "kernels/cuda/common.cuh"

namespace {

struct Offsets {
  int32_t of[1 + MAP_INPUTS];
};

// `width` is the number of elements that one step of the innermost axis covers.
SHARED_INLINE Offsets offsets_of(const map_arguments_t &a, uint32_t number, int width) {
  Offsets offsets = {};
#pragma unroll
  for (int axis = 0; axis < MAX_RANK; axis++) {
    if (axis >= a.rank) break;
    const int32_t position = split_off(number, a.dims[axis]) * (axis ? 1 : width);
#pragma unroll
    for (int k = 0; k <= MAP_INPUTS; k++) offsets.of[k] += position * a.strides[k][axis];
  }
  return offsets;
}

template <typename T>
SHARED_INLINE Group read_group(const map_arguments_t &a, int operand, int32_t offset) {
  const T *from = static_cast<const T *>(a.data[operand]) + offset;
  return a.strides[operand][0] ? load_group(from) : group_of(*from);
}

// A quantised model rounds its GELU's results, and fast_erf would tip many ties the other way.
SHARED_INLINE void finish(const map_arguments_t &a, float *x, int count) {
  epilogue_t rest = a.epilogue;
  if (rest.activation == ACTIVATION_GELU && a.dtypes[0] == DTYPE_F32) {
    EACH_OF(count) x[i] *= 0.5f + 0.5f * float_erf(x[i] * 0.70710678f);
    rest.activation = ACTIVATION_NONE;
  }
  epilogue_apply(&rest, x, count);
}

}  // namespace

// A thread owns one channel group. Every operand is a float, and along the innermost axis is either
// aligned and adjacent or constant.
RAGGED_KERNEL(map_groups, map_arguments_t, BLOCK_THREADS) {
  await_earlier_kernels();
  if (block.thread() >= a.count) return;
  const Offsets offsets = offsets_of(a, block.thread(), CHANNEL_GROUP);
  Group in[MAP_INPUTS];
#pragma unroll
  for (int k = 1; k <= MAP_INPUTS; k++) {
    if (!a.data[k]) {
      in[k - 1] = group_of(a.map.immediate[k - 1]);
    } else if (a.dtypes[k] == DTYPE_F16) {
      in[k - 1] = read_group<half>(a, k, offsets.of[k]);
    } else {
      in[k - 1] = read_group<float>(a, k, offsets.of[k]);
    }
  }
  Group out;
  map_common(a.map.op, in[0].at, in[1].at, in[2].at, out.at, CHANNEL_GROUP);
  finish(a, out.at, CHANNEL_GROUP);
  if (a.dtypes[0] == DTYPE_F16) {
    store_group(static_cast<half *>(a.data[0]) + offsets.of[0], out);
  } else {
    store_group(static_cast<float *>(a.data[0]) + offsets.of[0], out);
  }
}

// A plain copy between floats. A thread owns COPY_RUN elements, a block's width apart.
RAGGED_KERNEL(copy_floats, map_arguments_t, BLOCK_THREADS) {
  await_earlier_kernels();
  const uint32_t first = block.number * BLOCK_THREADS * COPY_RUN + threadIdx.x;
  float values[COPY_RUN];
  int32_t places[COPY_RUN];
#pragma unroll
  for (int i = 0; i < COPY_RUN; i++) {
    const Offsets offsets = offsets_of(a, min(first + i * BLOCK_THREADS, a.count - 1), 1);
    places[i] = offsets.of[0];
    values[i] = a.dtypes[1] == DTYPE_F16 ? load_float(a.data[1], DTYPE_F16, offsets.of[1])
                                         : load_float(a.data[1], DTYPE_F32, offsets.of[1]);
  }
#pragma unroll
  for (int i = 0; i < COPY_RUN; i++) {
    if (first + i * BLOCK_THREADS >= a.count) break;
    store_float(a.data[0], a.dtypes[0] == DTYPE_F16 ? DTYPE_F16 : DTYPE_F32, places[i], values[i]);
  }
}

// A thread owns one element, of any type.
RAGGED_KERNEL(map_elements, map_arguments_t, BLOCK_THREADS) {
  await_earlier_kernels();
  if (block.thread() >= a.count) return;
  const Offsets offsets = offsets_of(a, block.thread(), 1);
  if (!dtype_is_float(a.dtypes[0]) && !dtype_is_float(a.dtypes[1])) {
    int64_t in[MAP_INPUTS] = {};
#pragma unroll
    for (int k = 0; k < MAP_INPUTS; k++) {
      if (a.data[k + 1]) in[k] = load_integer(a.data[k + 1], a.dtypes[k + 1], offsets.of[k + 1]);
    }
    store_integer(a.data[0], a.dtypes[0], offsets.of[0],
                  map_integers(a.map.op, in[0], in[1], in[2]));
    return;
  }
  float in[MAP_INPUTS];
#pragma unroll
  for (int k = 0; k < MAP_INPUTS; k++) {
    in[k] = a.data[k + 1] ? load_float(a.data[k + 1], a.dtypes[k + 1], offsets.of[k + 1])
                          : a.map.immediate[k];
  }
  float out;
  map_floats(a.map.op, &in[0], &in[1], &in[2], &out, 1);
  finish(a, &out, 1);
  store_float(a.data[0], a.dtypes[0], offsets.of[0], out);
}

KERNEL(write_literal, BLOCK_THREADS, literal_arguments_t) {
  for (uint32_t i = threadIdx.x; i < a.count; i += BLOCK_THREADS) a.out[i] = a.bytes[i];
}
