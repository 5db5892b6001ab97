// Layer norm. A transformer has two for each layer, and they are so short that their time is that
// of their instructions, one after another. So the usual row has kernels with next to no branches.
#include "kernels/cuda/rows.cuh"

namespace {

// In fp32 each step is rounded as a model that spells it out says. A product with the reciprocal
// would round twice, and so tip more ties in a quantised model.
template <typename T>
struct Norm {
  static constexpr bool EXACT = sizeof(T) == sizeof(float);

  static __device__ float mean_of(const rows_arguments_t &a, float total) {
    return EXACT ? total / a.columns : total * a.inverse_columns;
  }

  const float spread;

  __device__ Norm(const rows_arguments_t &a, float squares)
      : spread(EXACT ? sqrtf(mean_of(a, squares) + a.epsilon)
                     : rsqrtf(mean_of(a, squares) + a.epsilon)) {}

  __device__ float operator()(float centred, float gain, float offset) const {
    return EXACT ? __fmul_rn(centred / spread, gain) + offset
                 : fmaf(centred * spread, gain, offset);
  }
};

template <typename T>
SHARED_INLINE void norm_streamed_row(const rows_arguments_t &a) {
  const StreamedRow<T> row{a};
  const T *gain = static_cast<const T *>(a.gain), *offset = static_cast<const T *>(a.offset);
  const float mean = Norm<T>::mean_of(a, sum_of(row, [](float x) { return x; }));
  const Norm<T> norm(a, sum_of(row, [=](float x) { return (x - mean) * (x - mean); }));
  row.write([&](int i, float x) {
    return norm(x - mean, gain ? float{gain[i]} : 1, offset ? float{offset[i]} : 0);
  });
}

// An aligned row of whole channel groups, of which each thread holds up to GROUPS.
template <typename T, int GROUPS>
struct HeldNorm {
  const rows_arguments_t &a;
  Group held[GROUPS];

  __device__ bool exists(int group) const {
    return (group * blockDim.x + threadIdx.x) * CHANNEL_GROUP < a.columns;
  }

  // A group that does not exist reads the row's first.
  __device__ int column_of(int group) const {
    return exists(group) ? (group * blockDim.x + threadIdx.x) * CHANNEL_GROUP : 0;
  }

  __device__ void load_factors(GroupBits<T> (&to)[GROUPS], const void *from,
                               float otherwise) const {
    T same[CHANNEL_GROUP];
    for (T &element : same) element = otherwise;
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
      memcpy(to[group], same, sizeof same);
      const T *own = static_cast<const T *>(from) + column_of(group);
      EACH_OF(sizeof(GroupBits<T>) / sizeof(uint4)) {
        if (from) to[group][i] = reinterpret_cast<const uint4 *>(own)[i];
      }
    }
  }

  template <typename Term>
  __device__ float total(Term term) {
    float sum = 0;
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
      float part = 0;
      for (float &x : held[group].at) part += term(x);
      sum += exists(group) ? part : 0;
    }
    return row_reduce(REDUCTION_SUM, sum);
  }

  __device__ void run() {
    const T *in = static_cast<const T *>(a.in) + row_number(a) * a.in_pitch;
    T *out = static_cast<T *>(a.out) + row_number(a) * a.out_pitch;
    GroupBits<T> gains[GROUPS], offsets[GROUPS];
    if (!a.factors_are_weights) await_earlier_kernels();
    load_factors(gains, a.gain, 1);
    load_factors(offsets, a.offset, 0);
    if (a.factors_are_weights) await_earlier_kernels();
    EACH_OF(GROUPS) held[i] = load_group(in + column_of(i));
    const float mean = Norm<T>::mean_of(a, total([](float x) { return x; }));
    const Norm<T> norm(a, total([=](float &x) {
                         x -= mean;
                         return x * x;
                       }));
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
      const Group gain = group_in<T>(gains[group]), offset = group_in<T>(offsets[group]);
      Group &own = held[group];
      EACH_OF(CHANNEL_GROUP) own.at[i] = norm(own.at[i], gain.at[i], offset.at[i]);
      if (exists(group)) store_group(out + column_of(group), own);
    }
  }
};

template <typename T, int GROUPS>
SHARED_INLINE void norm_held_row(const rows_arguments_t &a) {
  HeldNorm<T, GROUPS>{a}.run();
}

}  // namespace

FLOAT_KERNELS(layer_norm, BLOCK_THREADS, rows_arguments_t, norm_streamed_row)
EAGER_FLOAT_KERNELS(layer_norm_2, BLOCK_THREADS, rows_arguments_t, norm_held_row, 2)
EAGER_FLOAT_KERNELS(layer_norm_3, BLOCK_THREADS, rows_arguments_t, norm_held_row, 3)
EAGER_FLOAT_KERNELS(layer_norm_4, BLOCK_THREADS, rows_arguments_t, norm_held_row, ROW_GROUPS)
