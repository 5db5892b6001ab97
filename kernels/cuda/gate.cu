// Squeeze and excite. A block owns one slice of an image's pixels, and works out the image's whole
// gate for itself. Its threads form rows, with a thread for each channel group.
#include "kernels/cuda/gate_layers.cuh"

namespace {

template <typename T>
struct Gate {
  static constexpr int AT_ONCE = 8 / sizeof(T);  // The pixels that a thread holds for exciting.

  const gate_arguments_t &a;
  const GateLayers<T> layers;
  const thread_rows_t &rows = a.layers.rows;
  uint32_t image, row = threadIdx.x;
  int group, slice;

  static __device__ GateLayers<T> layers_in(const gate_layers_t &a, uint4 *shared) {
    float *partial = reinterpret_cast<float *>(shared + GateLayers<T>::staged_chunks(a));
    return {a, shared, partial, partial + GATE_THREADS * PARTIAL_FLOATS};
  }

  __device__ Gate(const gate_arguments_t &arguments, Block block, uint4 *shared)
      : a(arguments), layers(layers_in(a.layers, shared)), image(block.number) {
    layers.fetch({threadIdx.x, GATE_THREADS});
    commit_fetches();
    group = split_off(row, rows.groups);
    slice = split_off(image, a.slices);
  }

  // The thread's share of the sum of term(i) over every i under `count`.
  template <int BATCH, typename Term>
  __device__ Group share_of_sum(int count, Term term) const {
    return sum_of_groups<BATCH>(row, row < rows.count ? count : 0, rows.count, term);
  }

  __device__ void squeeze(const T *pixels) {
    const int pitch = layers.pitch;
    const float *runs =
        static_cast<const float *>(a.sums) + image * a.runs * pitch + group * CHANNEL_GROUP;
    const Group sum =
        a.sums ? share_of_sum<3>(a.runs, [&](int run) { return load_group(runs + run * pitch); })
               : share_of_sum<12 / sizeof(T)>(
                     a.pixels, [&](int pixel) { return load_group(pixels + pixel * a.in.pitch); });
    add_rows(sum, rows, min(rows.count, a.sums ? a.runs : a.pixels), threadIdx.x, layers.partial,
             [&](int channel, float total) { layers.set_total(channel, total); });
  }

  __device__ int step() const {
    return rows.count * a.slices.value;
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
    const Group gate = load_group(layers.gates + group * CHANNEL_GROUP);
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
    const int first = slice * rows.count + row;
    await_earlier_kernels();
    squeeze(pixels);
    GroupBits<T> held[AT_ONCE];
    if (!a.gives_factors) load_pixels(held, pixels, first);
    await_fetches<0>();
    a.layers.staged < 2 ? layers.template run<12 / sizeof(T)>() : layers.run();
    if (!a.gives_factors && row < rows.count) excite(held, pixels, first);
    if (!a.gives_factors || row) return;
    store_group(pixel_at<float>(a.out, image, 0, 0) + group * CHANNEL_GROUP,
                load_group(layers.gates + group * CHANNEL_GROUP));
  }
};

template <typename T>
SHARED_INLINE void apply_gate(const gate_arguments_t &a, Block block) {
  extern __shared__ uint4 shared[];
  Gate<T>(a, block, shared).run();
}

}  // namespace

RAGGED_FLOAT_KERNELS(gate, gate_arguments_t, apply_gate, GATE_THREADS, 2)
