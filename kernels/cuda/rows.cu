// Kernels that take one row at a time. blockDim.x threads own a row: a warp or a part of one for a
// short row, and the whole block for a long one.
#include "kernels/cuda/common.cuh"

namespace {

// Threads past the last row repeat that one, since the rest of their warp may need them to shuffle.
SHARED_INLINE uint32_t row_number(const rows_arguments_t &a) {
  return min(blockIdx.x * blockDim.y + threadIdx.y, a.rows - 1);
}

// Every thread of the row gets the result.
SHARED_INLINE float row_reduce(reduction_t reduction, float value) {
  __shared__ float of_warp[BLOCK_THREADS / WARP];
#pragma unroll
  for (int distance = WARP / 2; distance; distance /= 2) {
    if (distance >= blockDim.x) continue;
    value = reduction_combine(reduction, value, __shfl_xor_sync(WHOLE_WARP, value, distance));
  }
  if (blockDim.x <= WARP) return value;
  __syncthreads();
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  value = reduction_start(reduction);
  for (float part : of_warp) value = reduction_combine(reduction, value, part);
  return value;
}

// In fp32 the product is rounded before the offset is added, as a model that spells it out says.
template <typename T>
SHARED_INLINE float with_gain(float x, float gain) {
  return sizeof(T) == sizeof(half) ? x * gain : __fmul_rn(x, gain);
}

// Any row, read again for each pass over it. Making a row of either kind waits for earlier kernels.
template <typename T>
struct StreamedRow {
  const rows_arguments_t &a;

  __device__ StreamedRow(const rows_arguments_t &arguments, bool) : a(arguments) {
    await_earlier_kernels();
  }

  template <typename Visit>
  __device__ void each(Visit visit) const {
    const T *in = static_cast<const T *>(a.in) + row_number(a) * a.in_pitch;
#pragma unroll 4
    for (int i = threadIdx.x; i < a.columns; i += blockDim.x) visit(i, static_cast<float>(in[i]));
  }

  // Applies the gain and the offset too.
  template <typename Formula>
  __device__ void write(Formula formula) const {
    each([&](int i, float x) {
      x = formula(x);
      if (a.gain) x = with_gain<T>(x, static_cast<const T *>(a.gain)[i]);
      if (a.offset) x += static_cast<float>(static_cast<const T *>(a.offset)[i]);
      static_cast<T *>(a.out)[row_number(a) * a.out_pitch + i] = x;
    });
  }
};

// An aligned row that fits in its threads' registers, at GROUPS channel groups to a thread.
template <typename T, int GROUPS>
struct HeldRow {
  using Bits = uint4[CHANNEL_GROUP * sizeof(T) / sizeof(uint4)];

  const rows_arguments_t &a;
  const bool has_factors;
  Group held[GROUPS];
  Bits gains[GROUPS], offsets[GROUPS];

  static __device__ int first_column(int k) {
    return (k * blockDim.x + threadIdx.x) * CHANNEL_GROUP;
  }

  template <typename Visit>
  __device__ void each_group(Visit visit) const {
#pragma unroll
    for (int k = 0; k < GROUPS; k++) {
      if (first_column(k) < a.columns) visit(k, first_column(k));
    }
  }

  __device__ void load_factors(Bits (&to)[GROUPS], const void *from) const {
#pragma unroll
    for (int k = 0; k < GROUPS; k++) {
      const T *group =
          static_cast<const T *>(from) + (first_column(k) < a.columns ? first_column(k) : 0);
      EACH_OF(sizeof(Bits) / sizeof(uint4)) {
        to[k][i] = from ? reinterpret_cast<const uint4 *>(group)[i] : uint4{};
      }
    }
  }

  // Only with `factors` are the gain and the offset applied. Weights are loaded before the wait.
  __device__ HeldRow(const rows_arguments_t &arguments, bool factors)
      : a(arguments), has_factors(factors) {
    if (factors && !a.factors_are_weights) await_earlier_kernels();
    if (factors) load_factors(gains, a.gain);
    if (factors) load_factors(offsets, a.offset);
    if (!factors || a.factors_are_weights) await_earlier_kernels();
    const T *in = static_cast<const T *>(a.in) + row_number(a) * a.in_pitch;
    EACH_OF(GROUPS) held[i] = load_group(in + (first_column(i) < a.columns ? first_column(i) : 0));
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
      const Group gain = has_factors && a.gain ? group_in<T>(gains[k]) : group_of(1);
      Group out = has_factors ? group_in<T>(offsets[k]) : group_of(0);
      for (int c = 0; c < CHANNEL_GROUP; c++)
        out.at[c] += with_gain<T>(formula(held[k].at[c]), gain.at[c]);
      store_group(static_cast<T *>(a.out) + row_number(a) * a.out_pitch + first, out);
    });
  }
};

template <typename T>
using ShortRow = HeldRow<T, SHORT_ROW_GROUPS>;
template <typename T>
using LongRow = HeldRow<T, ROW_GROUPS>;

template <typename Row, typename Term>
SHARED_INLINE float sum_of(const Row &row, Term term) {
  float sum = 0;
  row.each([&](int, float x) { sum += term(x); });
  return row_reduce(REDUCTION_SUM, sum);
}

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
  const Row<T> row{a, false};
  const float peak = largest(row);
  if (a.logarithm) {
    const float shift = log_of_sum(row, peak);
    row.write([=](float x) { return x - peak - shift; });
  } else {
    const float scale = 1 / sum_of_exponentials(row, peak);
    row.write([=](float x) { return fast_exp(x - peak) * scale; });
  }
}

template <typename T, template <typename> class Row>
SHARED_INLINE void layer_norm_row(const rows_arguments_t &a) {
  const Row<T> row{a, true};
  const float mean = sum_of(row, [](float x) { return x; }) / a.columns;
  const float squares = sum_of(row, [=](float x) { return (x - mean) * (x - mean); });
  const float variance = squares / a.columns + a.epsilon;
  if constexpr (sizeof(T) == sizeof(half)) {
    row.write([=, scale = rsqrtf(variance)](float x) { return (x - mean) * scale; });
  } else {
    // A product with the reciprocal would round twice, and so tip more ties in a quantised model.
    row.write([=, deviation = sqrtf(variance)](float x) { return (x - mean) / deviation; });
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
  const Row<T> row{a, false};
  const float peak = largest(row);
  int first = a.columns;
  row.each([&](int i, float x) { first = x == peak ? min(first, i) : first; });
  const float position = row_reduce(REDUCTION_MIN, first);
  const float probability =
      a.softmax_first || a.gives_both ? 1 / sum_of_exponentials(row, peak) : 0;
  store_argmax(a, position < a.columns ? position : 0, peak, probability);
}

}  // namespace

EAGER_FLOAT_KERNELS(softmax, BLOCK_THREADS, rows_arguments_t, softmax_row, StreamedRow)
EAGER_FLOAT_KERNELS(layer_norm, BLOCK_THREADS, rows_arguments_t, layer_norm_row, StreamedRow)
EAGER_FLOAT_KERNELS(argmax, BLOCK_THREADS, rows_arguments_t, argmax_of_row, StreamedRow)
EAGER_FLOAT_KERNELS(held_softmax, BLOCK_THREADS, rows_arguments_t, softmax_row, LongRow)
EAGER_FLOAT_KERNELS(held_layer_norm, BLOCK_THREADS, rows_arguments_t, layer_norm_row, LongRow)
EAGER_FLOAT_KERNELS(short_layer_norm, BLOCK_THREADS, rows_arguments_t, layer_norm_row, ShortRow)
EAGER_FLOAT_KERNELS(held_argmax, BLOCK_THREADS, rows_arguments_t, argmax_of_row, LongRow)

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
