// Softmax and argmax along rows.
#include "kernels/cuda/rows.cuh"

namespace {

// An aligned row that fits in its threads' registers.
template <typename T>
struct HeldRow {
  const rows_arguments_t &a;
  Group held[ROW_GROUPS];

  static __device__ int first_column(int k) {
    return (k * blockDim.x + threadIdx.x) * CHANNEL_GROUP;
  }

  template <typename Visit>
  __device__ void each_group(Visit visit) const {
#pragma unroll
    for (int k = 0; k < ROW_GROUPS; k++) {
      if (first_column(k) < a.columns) visit(k, first_column(k));
    }
  }

  __device__ HeldRow(const rows_arguments_t &arguments) : a(arguments) {
    const T *in = static_cast<const T *>(a.in) + row_number(a) * a.in_pitch;
    EACH_OF(ROW_GROUPS)
    held[i] = load_group(in + (first_column(i) < a.columns ? first_column(i) : 0));
  }

  template <typename Visit>
  __device__ void each(Visit visit) const {
    each_group([&](int k, int first) {
      if (first + CHANNEL_GROUP <= a.columns) {
        for (int c = 0; c < CHANNEL_GROUP; c++) visit(first + c, held[k].at[c]);
        return;
      }
      for (int c = 0; c < CHANNEL_GROUP; c++) {
        if (first + c < a.columns) visit(first + c, held[k].at[c]);
      }
    });
  }

  template <typename Formula>
  __device__ void write(Formula formula) const {
    each_group([&](int k, int first) {
      Group out;
      EACH_OF(CHANNEL_GROUP) out.at[i] = formula(first + i, held[k].at[i]);
      store_group(static_cast<T *>(a.out) + row_number(a) * a.out_pitch + first, out);
    });
  }
};

template <typename Row>
SHARED_INLINE float largest(const Row &row) {
  float peak = -INFINITY;
  row.each([&](int, float x) { peak = fmaxf(peak, x); });
  return row_reduce(REDUCTION_MAX, peak);
}

template <typename Row>
SHARED_INLINE float sum_of_exponentials(const Row &row, float peak) {
  return sum_of(row, [=](float x) { return fast_exp(x - peak); });
}

// The log of the sum of exp(x - peak). A largest value's term is 1, which would swamp the others,
// so those terms are counted apart.
template <typename Row>
SHARED_INLINE float log_of_sum(const Row &row, float peak) {
  const float rest = sum_of(row, [=](float x) { return x == peak ? 0 : fast_exp(x - peak); });
  return log1pf(rest + (sum_of(row, [=](float x) { return x == peak ? 1.0f : 0; }) - 1));
}

template <typename T, template <typename> class Row>
SHARED_INLINE void softmax_row(const rows_arguments_t &a) {
  const Row<T> row{a};
  const float peak = largest(row);
  if (a.logarithm) {
    const float shift = log_of_sum(row, peak);
    row.write([=](int, float x) { return x - peak - shift; });
  } else {
    const float scale = 1 / sum_of_exponentials(row, peak);
    row.write([=](int, float x) { return fast_exp(x - peak) * scale; });
  }
}

// The row's first thread writes.
SHARED_INLINE void store_argmax(const rows_arguments_t &a, float position, float peak,
                                float probability) {
  if (threadIdx.x != 0) return;
  float *out = static_cast<float *>(a.out) +
               row_number(a) * (a.gives_both ? ARGMAX_FIELDS : ARGMAX_PROBABILITY);
  out[ARGMAX_POSITION] = position;
  out[ARGMAX_VALUE] = a.softmax_first ? probability : peak;
  if (a.gives_both) out[ARGMAX_PROBABILITY] = probability;
}

template <typename T, template <typename> class Row>
SHARED_INLINE void argmax_of_row(const rows_arguments_t &a) {
  const Row<T> row{a};
  const float peak = largest(row);
  int first = a.columns;
  row.each([&](int i, float x) { first = x == peak ? min(first, i) : first; });
  const float position = row_reduce(REDUCTION_MIN, first);
  const float probability =
      a.softmax_first || a.gives_both ? 1 / sum_of_exponentials(row, peak) : 0;
  store_argmax(a, position < a.columns ? position : 0, peak, probability);
}

}  // namespace

FLOAT_KERNELS(softmax, BLOCK_THREADS, rows_arguments_t, softmax_row, StreamedRow)
FLOAT_KERNELS(argmax, BLOCK_THREADS, rows_arguments_t, argmax_of_row, StreamedRow)
FLOAT_KERNELS(held_softmax, BLOCK_THREADS, rows_arguments_t, softmax_row, HeldRow)
FLOAT_KERNELS(held_argmax, BLOCK_THREADS, rows_arguments_t, argmax_of_row, HeldRow)

// A warp owns a row.
KERNEL(argmax_of_partials, BLOCK_THREADS, rows_arguments_t) {
  const float4 *peaks = reinterpret_cast<const float4 *>(static_cast<const float *>(a.in) +
                                                         row_number(a) * a.in_pitch);
  const int count = a.columns / PARTIAL_ARGMAX_FIELDS;
  float peak = -INFINITY, position = INFINITY, total = 0;
  for (int i = threadIdx.x; i < count; i += WARP) peak = fmaxf(peak, peaks[i].x);
  peak = warp_reduce(REDUCTION_MAX, peak);
  for (int i = threadIdx.x; i < count; i += WARP) {
    const float4 run = peaks[i];
    if (run.x == peak && run.y < (i + 1) * PARTIAL_ARGMAX_RUN) position = fminf(position, run.y);
    total += run.z * fast_exp(run.x - peak);
  }
  position = warp_reduce(REDUCTION_MIN, position);
  store_argmax(a, position < INFINITY ? position : 0, peak, 1 / warp_reduce(REDUCTION_SUM, total));
}
