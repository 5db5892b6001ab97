// Elementwise kernels over strided operands.
#include "kernels/cuda/common.cuh"

namespace {

// Where the output and each of INPUTS inputs have a thread's element.
template <int INPUTS>
struct Offsets {
  int32_t of[1 + INPUTS] = {};

  // `width` is the number of elements that one step of the axis `first` covers. Axes before that
  // one are left out.
  __device__ Offsets(const strided_operands_t &views, uint32_t number, int width, int first = 0) {
#pragma unroll
    for (int axis = first; axis < MAX_RANK; axis++) {
      if (axis >= views.rank) break;
      const int32_t position = split_off(number, views.dims[axis]) * (axis == first ? width : 1);
      EACH_OF(1 + INPUTS) of[i] += position * views.strides[i][axis];
    }
  }
};

template <typename T>
SHARED_INLINE Group read_group(const strided_operands_t &views, int operand, int32_t offset) {
  const T *from = static_cast<const T *>(views.data[operand]) + offset;
  const int32_t step = views.strides[operand][0];
  if (views.is_vector[operand]) return load_group(from);
  if (!step) return group_of(*from);
  Group group;
  EACH_OF(CHANNEL_GROUP) group.at[i] = from[i * step];
  return group;
}

SHARED_INLINE Group read_group(const strided_operands_t &views, int operand, int32_t offset) {
  return views.dtypes[operand] == DTYPE_F16 ? read_group<half>(views, operand, offset)
                                            : read_group<float>(views, operand, offset);
}

// These two know that the type is fp16 or fp32, and so test for no other.
SHARED_INLINE float read_narrow(const strided_operands_t &views, int32_t offset) {
  return views.dtypes[1] == DTYPE_F16 ? load_float(views.data[1], DTYPE_F16, offset)
                                      : load_float(views.data[1], DTYPE_F32, offset);
}

SHARED_INLINE void write_narrow(const strided_operands_t &views, int32_t offset, float value) {
  store_float(views.data[0], views.dtypes[0] == DTYPE_F16 ? DTYPE_F16 : DTYPE_F32, offset, value);
}

// A quantised model rounds its GELU's results, and fast_erf would tip many ties the other way.
SHARED_INLINE void finish(const strided_operands_t &views, epilogue_t epilogue, float *x,
                          int count) {
  if (epilogue.activation == ACTIVATION_GELU && views.dtypes[0] != DTYPE_F16) {
    EACH_OF(count) x[i] *= 0.5f + 0.5f * float_erf(x[i] * 0.70710678f);
    epilogue.activation = ACTIVATION_NONE;
  }
  epilogue_apply(&epilogue, x, count);
}

// Registers cannot be indexed, so each source is tested for. `values` has those before
// SOURCE_IMMEDIATE.
template <typename Value>
SHARED_INLINE void take_source(Value &to, int source, const Value (&values)[SOURCE_IMMEDIATE]) {
  EACH_OF(SOURCE_IMMEDIATE) {
    if (source == i) to = values[i];
  }
}

}  // namespace

// A thread owns one channel group. Every operand is fp16 or fp32, and the output is a vector.
RAGGED_KERNEL(map_groups, map_arguments_t, BLOCK_THREADS) {
  const strided_operands_t &views = a.views;
  const Offsets<MAP_INPUTS> offsets(views, block.thread(), CHANNEL_GROUP);
  await_earlier_kernels();
  if (block.thread() >= views.count) return;
  Group in[MAP_INPUTS];
  EACH_OF(MAP_INPUTS) {
    in[i] = views.data[1 + i] ? read_group(views, 1 + i, offsets.of[1 + i])
                              : group_of(a.map.immediate[i]);
  }
  Group out;
  map_common(a.map.op, in[0].at, in[1].at, in[2].at, out.at, CHANNEL_GROUP);
  finish(views, a.epilogue, out.at, CHANNEL_GROUP);
  store_group(views.data[0], views.dtypes[0], offsets.of[0], out);
}

// As map_groups.
RAGGED_KERNEL(chain_groups, chain_arguments_t, BLOCK_THREADS) {
  const strided_operands_t &views = a.views;
  const Offsets<CHAIN_INPUTS> offsets(views, block.thread(), CHANNEL_GROUP);
  await_earlier_kernels();
  if (block.thread() >= views.count) return;
  Group values[SOURCE_IMMEDIATE] = {};
  Group &last = values[SOURCE_LAST_LINK];
  EACH_OF(CHAIN_INPUTS) {
    if (i < a.chain.input_count) values[i] = read_group(views, 1 + i, offsets.of[1 + i]);
  }
#pragma unroll 1
  for (int turn = 0; turn < a.chain.length; turn++) {
    const chain_link_t &link = a.chain.links[turn];
    Group in[MAP_INPUTS];
#pragma unroll
    for (int k = 0; k < MAP_INPUTS; k++) {
      in[k] = group_of(link.map.immediate[k]);
      if (link.sources[k] != SOURCE_IMMEDIATE) take_source(in[k], link.sources[k], values);
    }
    map_common(link.map.op, in[0].at, in[1].at, in[2].at, last.at, CHANNEL_GROUP);
    finish(views, link.epilogue, last.at, CHANNEL_GROUP);
  }
  store_group(views.data[0], views.dtypes[0], offsets.of[0], last);
}

// A plain copy between floats. A thread owns the same place in each part, so it finds only one.
RAGGED_KERNEL(copy_floats, copy_arguments_t, BLOCK_THREADS) {
  const strided_operands_t &views = a.views;
  const Offsets<1> offsets(views, block.thread(), 1);
  const auto exists = [&](int part) { return block.thread() + part * views.count < a.elements; };
  await_earlier_kernels();
  if (block.thread() >= views.count) return;
  float values[COPY_RUN];
  EACH_OF(COPY_RUN) {
    values[i] = read_narrow(views, offsets.of[1] + (exists(i) ? i : 0) * a.steps[1]);
  }
  EACH_OF(COPY_RUN) {
    if (!exists(i)) break;
    write_narrow(views, offsets.of[0] + i * a.steps[0], values[i]);
  }
}

// The same where the innermost axis is long, and is counted in runs of ROW_RUN. A warp owns a run.
RAGGED_KERNEL(copy_rows, tiled_copy_arguments_t, BLOCK_THREADS) {
  const strided_operands_t &views = a.tiles;
  uint32_t number = block.thread() / WARP;
  const bool exists = number < views.count;
  const int first = split_off(number, views.dims[0]) * ROW_RUN + threadIdx.x % WARP;
  const Offsets<1> outer(views, number, 1, 1);
  await_earlier_kernels();
  if (!exists) return;
  float values[ROW_RUN / WARP];
  EACH_OF(ROW_RUN / WARP) {
    values[i] = read_narrow(
        views, outer.of[1] + min(first + i * WARP, a.extents[0] - 1) * views.strides[1][0]);
  }
  EACH_OF(ROW_RUN / WARP) {
    if (first + i * WARP >= a.extents[0]) break;
    write_narrow(views, outer.of[0] + (first + i * WARP) * views.strides[0][0], values[i]);
  }
}

// A block turns one square tile in shared memory, so that its reads and writes are both adjacent.
RAGGED_KERNEL(transpose_floats, tiled_copy_arguments_t, BLOCK_THREADS) {
  constexpr int SIDE = TRANSPOSE_SIDE, LINES = BLOCK_THREADS / SIDE, OWN = SIDE / LINES;
  __shared__ float tile[SIDE][SIDE + 1];
  const strided_operands_t &views = a.tiles;
  uint32_t number = block.number;
  const int left = split_off(number, views.dims[0]) * SIDE;
  const int top = split_off(number, views.dims[1]) * SIDE;
  const Offsets<1> outer(views, number, 1, 2);
  const auto offset = [&](int operand, int x, int y) {
    return outer.of[operand] + x * views.strides[operand][0] + y * views.strides[operand][1];
  };
  const int along = threadIdx.x % SIDE, line = threadIdx.x / SIDE;
  float values[OWN];
  await_earlier_kernels();
  EACH_OF(OWN) {
    values[i] = read_narrow(views, offset(1, min(left + line + i * LINES, a.extents[0] - 1),
                                          min(top + along, a.extents[1] - 1)));
  }
  finish(views, a.epilogue, values, OWN);
  EACH_OF(OWN) tile[along][line + i * LINES] = values[i];
  __syncthreads();
  EACH_OF(OWN) {
    const int y = line + i * LINES;
    if (left + along >= a.extents[0] || top + y >= a.extents[1]) break;
    write_narrow(views, offset(0, left + along, top + y), tile[y][along]);
  }
}

// A thread owns one element, of any type.
RAGGED_KERNEL(map_elements, map_arguments_t, BLOCK_THREADS) {
  const strided_operands_t &views = a.views;
  const Offsets<MAP_INPUTS> offsets(views, block.thread(), 1);
  await_earlier_kernels();
  if (block.thread() >= views.count) return;
  if (!dtype_is_float(views.dtypes[0]) && !dtype_is_float(views.dtypes[1])) {
    int64_t in[MAP_INPUTS] = {};
    EACH_OF(MAP_INPUTS) {
      if (!views.data[1 + i]) continue;
      in[i] = load_integer(views.data[1 + i], views.dtypes[1 + i], offsets.of[1 + i]);
    }
    store_integer(views.data[0], views.dtypes[0], offsets.of[0],
                  map_integers(a.map.op, in[0], in[1], in[2]));
    return;
  }
  float in[MAP_INPUTS];
  EACH_OF(MAP_INPUTS) {
    in[i] = views.data[1 + i]
                ? load_float(views.data[1 + i], views.dtypes[1 + i], offsets.of[1 + i])
                : a.map.immediate[i];
  }
  float out;
  map_floats(a.map.op, &in[0], &in[1], &in[2], &out, 1);
  finish(views, a.epilogue, &out, 1);
  store_float(views.data[0], views.dtypes[0], offsets.of[0], out);
}

// A thread owns one element, of any type.
RAGGED_KERNEL(chain_elements, chain_arguments_t, BLOCK_THREADS) {
  const strided_operands_t &views = a.views;
  const Offsets<CHAIN_INPUTS> offsets(views, block.thread(), 1);
  await_earlier_kernels();
  if (block.thread() >= views.count) return;
  float values[SOURCE_IMMEDIATE] = {};
  float &last = values[SOURCE_LAST_LINK];
  EACH_OF(CHAIN_INPUTS) {
    if (i >= a.chain.input_count) break;
    values[i] = load_float(views.data[1 + i], views.dtypes[1 + i], offsets.of[1 + i]);
  }
#pragma unroll 1
  for (int turn = 0; turn < a.chain.length; turn++) {
    const chain_link_t &link = a.chain.links[turn];
    float in[MAP_INPUTS];
#pragma unroll
    for (int k = 0; k < MAP_INPUTS; k++) {
      in[k] = link.map.immediate[k];
      take_source(in[k], link.sources[k], values);
    }
    map_floats(link.map.op, &in[0], &in[1], &in[2], &last, 1);
    finish(views, link.epilogue, &last, 1);
  }
  store_float(views.data[0], views.dtypes[0], offsets.of[0], last);
}

KERNEL(write_literal, BLOCK_THREADS, literal_arguments_t) {
  for (uint32_t i = threadIdx.x; i < a.count; i += BLOCK_THREADS) a.out[i] = a.bytes[i];
}
