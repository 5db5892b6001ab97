// Squeeze and excite. A block owns one slice of an image's pixels, and works out the image's whole
// gate for itself. Its threads form rows, with a thread for each channel group.
#include "kernels/cuda/tensor_core.cuh"

namespace {

template <typename T>
struct Gate {
  static constexpr int AT_ONCE = 8 / sizeof(T);  // The pixels that a thread holds for exciting.

  const gate_arguments_t &a;
  const int groups = a.rows.groups.value, pitch = groups * CHANNEL_GROUP;
  float *partial;
  float *means;
  float *gates;  // Like `hidden`, it starts as its layer's biases.
  float *hidden;
  const T *layers[2];
  uint32_t image, row = threadIdx.x;
  int group, slice;

  __device__ Gate(const gate_arguments_t &arguments, Block block, uint4 *shared)
      : a(arguments), image(block.number) {
    const int layer_chunks = a.hidden_count * pitch * sizeof(T) / sizeof(uint4);
    for (int i = threadIdx.x; i < a.staged_layers * layer_chunks; i += GATE_THREADS) {
      fetch_whole_chunk(shared + i, static_cast<const uint4 *>(a.layers) + i, true);
    }
    commit_fetches();
    for (int i = 0; i < 2; i++) {
      const void *from = i < a.staged_layers ? shared : a.layers;
      layers[i] = static_cast<const T *>(from) + i * a.hidden_count * pitch;
    }
    partial = reinterpret_cast<float *>(shared + a.staged_layers * layer_chunks);
    means = partial + GATE_THREADS * PARTIAL_FLOATS;
    gates = means + pitch;
    hidden = gates + pitch;
#pragma unroll 1
    for (int i = threadIdx.x; i < max(pitch, a.hidden_count); i += GATE_THREADS) {
      const float first = a.bias[min(i, a.hidden_count - 1)];
      const float second = a.bias[a.hidden_count + min(i, a.in.channels - 1)];
      if (i < a.hidden_count) hidden[i] = first;
      if (i < pitch) gates[i] = second;
    }
    group = split_off(row, a.rows.groups);
    slice = split_off(image, a.slices);
  }

  // The thread's share of the sum of term(i) over every i under `count`.
  template <int BATCH, typename Term>
  __device__ Group share_of_sum(int count, Term term) const {
    return sum_of_groups<BATCH>(row, row < a.rows.count ? count : 0, a.rows.count, term);
  }

  __device__ void squeeze(const T *pixels) {
    const float *runs =
        static_cast<const float *>(a.sums) + image * a.runs * pitch + group * CHANNEL_GROUP;
    const Group sum =
        a.sums ? share_of_sum<3>(a.runs, [&](int run) { return load_group(runs + run * pitch); })
               : share_of_sum<12 / sizeof(T)>(
                     a.pixels, [&](int pixel) { return load_group(pixels + pixel * a.in.pitch); });
    add_rows(sum, a.rows, min(a.rows.count, a.sums ? a.runs : a.pixels), threadIdx.x, partial,
             [&](int channel, float total) {
               means[channel] = channel < a.in.channels ? total * a.mean_scale : 0;
             });
  }

  // Eight lanes own a unit.
  __device__ void first_layer() {
    constexpr int LANES = 8;
    for (int first = threadIdx.x / WARP * (WARP / LANES); first < a.hidden_count;
         first += GATE_THREADS / LANES) {
      const int unit = first + threadIdx.x % WARP / LANES;
      float sum = 0;
#pragma unroll 1
      for (int i = threadIdx.x % LANES; unit < a.hidden_count && i < groups; i += LANES) {
        const Group weights = load_group(layers[0] + (unit * groups + i) * CHANNEL_GROUP);
        const Group terms = load_group(means + i * CHANNEL_GROUP);
        for (int c = 0; c < CHANNEL_GROUP; c++) sum += weights.at[c] * terms.at[c];
      }
      for (int distance = LANES / 2; distance; distance /= 2) {
        sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
      }
      if (unit >= a.hidden_count || threadIdx.x % LANES) continue;
      sum += hidden[unit];
      epilogue_apply(&a.hidden, &sum, 1);
      hidden[unit] = sum;
    }
  }

  __device__ void second_layer() {
    const Group sum = share_of_sum<2>(a.hidden_count, [&](int unit) {
      Group weights = load_group(layers[1] + unit * pitch + group * CHANNEL_GROUP);
      for (float &weight : weights.at) weight *= hidden[unit];
      return weights;
    });
    add_rows(sum, a.rows, min(a.rows.count, a.hidden_count), threadIdx.x, partial,
             [&](int channel, float total) {
               total += gates[channel];
               epilogue_apply(&a.epilogue, &total, 1);
               gates[channel] = total;
             });
  }

  __device__ int step() const {
    return a.rows.count * a.slices.value;
  }

  __device__ void load_pixels(GroupBits<T> (&held)[AT_ONCE], const T *pixels, int first) const {
#pragma unroll
    for (int k = 0; k < AT_ONCE; k++) {
      const T *from = pixels + min(first + k * step(), a.pixels - 1) * a.in.pitch;
      EACH_OF(sizeof(GroupBits<T>) / sizeof(uint4))
      held[k][i] = reinterpret_cast<const uint4 *>(from)[i];
    }
  }

  // `held` has the pixels from `first` on already.
  __device__ void excite(GroupBits<T> (&held)[AT_ONCE], const T *pixels, int first) const {
    const Group gate = load_group(gates + group * CHANNEL_GROUP);
    T *out = pixel_at<T>(a.out, image, 0, 0) + group * CHANNEL_GROUP;
    for (;; load_pixels(held, pixels, first)) {
#pragma unroll
      for (int k = 0; k < AT_ONCE; k++, first += step()) {
        Group values = group_in<T>(held[k]);
        EACH_OF(CHANNEL_GROUP) values.at[i] *= gate.at[i];
        if (first >= a.pixels) return;
        store_group(out + first * a.out.pitch, values);
      }
      if (first >= a.pixels) return;
    }
  }

  __device__ void run() {
    const T *pixels = pixel_at<T>(a.in, image, 0, 0) + group * CHANNEL_GROUP;
    const int first = slice * a.rows.count + row;
    await_earlier_kernels();
    squeeze(pixels);
    GroupBits<T> held[AT_ONCE];
    load_pixels(held, pixels, first);
    await_fetches<0>();
    __syncthreads();
    first_layer();
    __syncthreads();
    second_layer();
    __syncthreads();
    if (row < a.rows.count) excite(held, pixels, first);
  }
};

template <typename T>
SHARED_INLINE void apply_gate(const gate_arguments_t &a, Block block) {
  extern __shared__ uint4 shared[];
  Gate<T>(a, block, shared).run();
}

}  // namespace

RAGGED_FLOAT_KERNELS(gate, gate_arguments_t, apply_gate, GATE_THREADS, 2)
