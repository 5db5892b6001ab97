// KERNEL_RECURRENCE on the GPU: one launch takes every step, on many multiprocessors at once.
//
// A step is one phase, or two if the hidden values are reset or rounded before their product. A
// task is one phase of a tile of rows by units. It multiplies the rows' operands by its units'
// weights, finishes those units, and publishes their operands for the next phase. The tiles of the
// same rows are a chain, whose tasks wait for all those of the phase before.
//
// Blocks take tasks in order from a counter, so a task waits only for ones that running blocks have
// taken. That cannot deadlock, however few of the blocks the GPU has room for.
#include "kernels/cuda/tensor_core.cuh"

namespace {

constexpr int WARPS = RECURRENCE_THREADS / WARP;
constexpr int PASS_ROWS = 8;
constexpr int PASSES = RECURRENCE_ROWS / PASS_ROWS;
constexpr int QUAD = 4;

// Each warp takes a share of the depth, and leaves here its part of every sum of the tile.
using PartialSums = float[WARPS][MOST_GATES][RECURRENCE_ROWS][RECURRENCE_UNITS];

// In multiplying, a quad has one unit's weights, and each of its lanes 16 bytes of them at a time.
template <typename T>
struct Product {
  static constexpr int CHUNK = sizeof(uint4) / sizeof(T);

  const T *weights[MOST_GATES];
  const T *operands;  // Of the tile's first row. They are padded with zeros.
  int rows, pitch, units;
  const int warp = threadIdx.x / WARP, quad = threadIdx.x % WARP / QUAD, place = threadIdx.x % QUAD;

  // Calls visit(k, chunks) with each gate's weights from k on, and zeros in place of any past the
  // end. The lanes of a warp all call it equally often. The loads of AT_ONCE calls may overlap.
  template <int AT_ONCE, typename Visit>
  __device__ void each_chunk(Visit visit) const {
#pragma unroll AT_ONCE
    for (int first = warp * QUAD * CHUNK; first < units; first += WARPS * QUAD * CHUNK) {
      const int wanted = first + place * CHUNK, k = wanted < units ? wanted : 0;
      const int bytes = min(units - wanted, CHUNK) * static_cast<int>(sizeof(T));
      uint4 chunks[MOST_GATES];
      EACH_OF(MOST_GATES) {
        chunks[i] = first_bytes_of(*reinterpret_cast<const uint4 *>(weights[i] + k), bytes);
      }
      visit(k, chunks);
    }
  }

  __device__ uint4 operand_at(int row, int k) const {
    return *reinterpret_cast<const uint4 *>(operands + min(row, rows - 1) * pitch + k);
  }
};

SHARED_INLINE void multiply(const Product<half> &p, PartialSums &partials) {
  float sums[PASSES][MOST_GATES * 2] = {};
  p.each_chunk<2>([&](int k, const uint4(&w)[MOST_GATES]) {
    uint4 x[PASSES];
    EACH_OF(PASSES) x[i] = p.operand_at(i * PASS_ROWS + p.quad, k);
    EACH_OF(PASSES * 2) {
      const int pass = i / 2, gate = i % 2 * 2;
      const uint4 &a = w[gate], &b = w[gate + 1];
      multiply_add(sums[pass] + 2 * gate, {a.x, b.x, a.y, b.y}, x[pass].x, x[pass].y);
      multiply_add(sums[pass] + 2 * gate, {a.z, b.z, a.w, b.w}, x[pass].z, x[pass].w);
    }
  });
  EACH_OF(PASSES * MOST_GATES * 2) {
    const int pass = i / (MOST_GATES * 2), sum = i % (MOST_GATES * 2);
    partials[p.warp][sum / 2][pass * PASS_ROWS + p.place * 2 + sum % 2][p.quad] = sums[pass][sum];
  }
}

template <int ROWS>
SHARED_INLINE void multiply_rows(const Product<float> &p, int first_row, PartialSums &partials) {
  float sums[ROWS][MOST_GATES] = {};
  p.each_chunk<ROWS == 1 ? 4 : 1>([&](int k, const uint4(&w)[MOST_GATES]) {
    uint4 x[ROWS];
    EACH_OF(ROWS) x[i] = p.operand_at(first_row + i, k);
    EACH_OF(ROWS * MOST_GATES) {
      const uint4 &a = x[i / MOST_GATES], &b = w[i % MOST_GATES];
      float &sum = sums[i / MOST_GATES][i % MOST_GATES];
      sum = fmaf(__uint_as_float(a.x), __uint_as_float(b.x), sum);
      sum = fmaf(__uint_as_float(a.y), __uint_as_float(b.y), sum);
      sum = fmaf(__uint_as_float(a.z), __uint_as_float(b.z), sum);
      sum = fmaf(__uint_as_float(a.w), __uint_as_float(b.w), sum);
    }
  });
  EACH_OF(ROWS * MOST_GATES) {
    const int row = i / MOST_GATES, gate = i % MOST_GATES;
    const float total = quad_reduce(REDUCTION_SUM, sums[row][gate]);
    if (p.place == gate) partials[p.warp][gate][first_row + row][p.quad] = total;
  }
}

SHARED_INLINE void multiply(const Product<float> &p, PartialSums &partials) {
  if (p.rows == 1) return multiply_rows<1>(p, 0, partials);
  for (int row = 0; row < p.rows; row += PASS_ROWS) multiply_rows<PASS_ROWS>(p, row, partials);
}

// A task. Outside the product, each thread has one unit of one row.
template <typename T>
struct Task {
  const recurrence_arguments_t &a;
  const int row_in_tile = threadIdx.x / RECURRENCE_UNITS;
  const int unit_in_tile = threadIdx.x % RECURRENCE_UNITS;
  int units, first_unit, chain, direction, first_row, phase, row, unit;

  __device__ Task(const recurrence_arguments_t &arguments, uint32_t number)
      : a(arguments), units(a.out.shape.dims[3]) {
    first_unit = split_off(number, a.unit_tiles) * RECURRENCE_UNITS;
    uint32_t rest = chain = split_off(number, a.chains);
    first_row = split_off(rest, a.row_tiles) * RECURRENCE_ROWS;
    direction = rest;
    phase = number;
    row = first_row + row_in_tile;
    unit = first_unit + unit_in_tile;
  }

  __device__ uint32_t *finished_tasks() const {
    return a.counters + (1 + chain) * RECURRENCE_COUNTER_WORDS;
  }

  // Phases take turns with two sets of operands.
  __device__ T *operands(int for_phase, int of_row) const {
    const int32_t *dims = a.out.shape.dims;
    const int64_t line = (for_phase % 2 * int64_t{dims[0]} + direction) * dims[1] + of_row;
    return static_cast<T *>(a.operands) + line * round_up_to_group(units);
  }

  static __device__ int round_up_to_group(int count) {
    return (count + CHANNEL_GROUP - 1) / CHANNEL_GROUP * CHANNEL_GROUP;
  }

  __device__ int32_t offset_in(const view_t &view, int time) const {
    return direction * view.strides[0] + row * view.strides[1] + time * view.strides[2];
  }

  __device__ float *state() const {
    return static_cast<float *>(a.in[2].data) + offset_in(a.in[2], 0);
  }

  __device__ void begin() const {
    if (!blockIdx.x && !threadIdx.x) *a.counters = 0;
    if (!first_unit && !threadIdx.x) *finished_tasks() = 0;
    if (row >= a.out.shape.dims[1]) return;
    operands(0, row)[unit] = unit < units ? state()[STATE_HIDDEN * units + unit] : 0.0f;
    operands(1, row)[unit] = 0.0f;
  }

  // An acquiring load empties the multiprocessor's cache, which another block may be using. So
  // only the last one acquires.
  __device__ void await_phase() const {
    if (!threadIdx.x) {
      uint32_t finished;
      while (*static_cast<volatile uint32_t *>(finished_tasks()) < phase * a.unit_tiles.value) {
      }
      asm volatile("ld.acquire.gpu.u32 %0, [%1];"
                   : "=r"(finished)
                   : "l"(finished_tasks())
                   : "memory");
    }
    __syncthreads();
  }

  // The sums of a gate outside first..last are left meaningless.
  __device__ void multiply_gates(int first, int last, PartialSums &partials) const {
    Product<T> p = {{},
                    operands(phase, first_row),
                    min(a.out.shape.dims[1] - first_row, RECURRENCE_ROWS),
                    round_up_to_group(units),
                    units};
    const view_t &weights = a.in[1];
    EACH_OF(MOST_GATES) {
      const int line = min(max(i, first), last) * units + min(first_unit + p.quad, units - 1);
      p.weights[i] = static_cast<const T *>(weights.data) + direction * weights.strides[0] +
                     line * weights.strides[1];
    }
    multiply(p, partials);
  }

  // Returns the operand for the next phase.
  __device__ float finish(bool prepares, int time, const cells_t &cells) const {
    const recurrence_t *how = &a.how;
    float *kept = state() + unit;
    float operand;
    if (prepares && how->rounds_hidden) {
      round_hidden(state() + STATE_HIDDEN * units, units, unit, 1, &operand);
    } else if (prepares) {
      kept[STATE_SUMS * units] = cells.sums[GRU_UPDATE];
      apply_reset(how, cells, &cells.state[STATE_HIDDEN], &operand);
    } else {
      if (resets_before_product(how)) cells.sums[GRU_UPDATE] = kept[STATE_SUMS * units];
      step_cells(how, cells);
      kept[STATE_CELL * units] = cells.state[STATE_CELL];
      kept[STATE_HIDDEN * units] = operand = cells.state[STATE_HIDDEN];
      store_float(a.out.data, a.out.dtype, offset_in(a.out, time) + unit, operand);
    }
    return operand;
  }

  // Also takes the block's next task, while there is work to hide the wait for that.
  __device__ void run(PartialSums &partials, uint32_t &next_task) const {
    const bool resets = resets_before_product(&a.how), two_phases = resets || a.how.rounds_hidden;
    const bool prepares = two_phases && phase % 2 == 0;
    const int time = row < a.out.shape.dims[1] && unit < units
                         ? time_of_step(&a.how, a.in, direction, row, phase >> two_phases)
                         : -1;
    float sums[MOST_GATES] = {}, terms[MOST_GATES] = {}, own_state[STATE_OPERAND];
    EACH_OF(MOST_GATES) {
      if (time < 0 || i >= a.gates) continue;
      terms[i] =
          load_float(a.in[0].data, a.in[0].dtype, offset_in(a.in[0], time) + i * units + unit);
    }
    await_phase();
    EACH_OF(STATE_OPERAND) own_state[i] = time < 0 ? 0 : state()[i * units + unit];
    const bool multiplies = !prepares || resets;
    if (multiplies) {
      multiply_gates(resets && !prepares ? GRU_CANDIDATE : 0, prepares ? GRU_RESET : a.gates - 1,
                     partials);
    }
    const uint32_t next = threadIdx.x ? 0 : atomicAdd(a.counters, 1);
    __syncthreads();
    if (time >= 0) {
      EACH_OF(WARPS * MOST_GATES) {
        if (!multiplies) continue;
        sums[i % MOST_GATES] += partials[i / MOST_GATES][i % MOST_GATES][row_in_tile][unit_in_tile];
      }
      operands(phase + 1, row)[unit] = finish(prepares, time, {sums, terms, own_state, 1, 1});
    }
    if (!threadIdx.x) next_task = next;
    __syncthreads();
    if (!threadIdx.x)
      asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(finished_tasks()) : "memory");
  }
};

// Has a block for each task of the first phase, and readies the counters and the operands.
template <typename T>
SHARED_INLINE void begin_steps(const recurrence_arguments_t &a) {
  Task<T>(a, blockIdx.x).begin();
}

template <typename T>
SHARED_INLINE void take_steps(const recurrence_arguments_t &a) {
  __shared__ PartialSums partials;
  __shared__ uint32_t next_task;
  await_earlier_kernels();
  if (!threadIdx.x) next_task = atomicAdd(a.counters, 1);
  __syncthreads();
  while (next_task < a.tasks) Task<T>(a, next_task).run(partials, next_task);
}

}  // namespace

FLOAT_KERNELS(begin_recurrence, RECURRENCE_THREADS, recurrence_arguments_t, begin_steps)

EAGER_KERNEL(recurrence_f32, recurrence_arguments_t, RECURRENCE_THREADS, 2) {
  take_steps<float>(a);
}

EAGER_KERNEL(recurrence_f16, recurrence_arguments_t, RECURRENCE_THREADS, 2) {
  take_steps<half>(a);
}
