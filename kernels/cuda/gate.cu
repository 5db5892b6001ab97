// Squeeze and excite. A block owns one slice of an image's pixels, and works out the image's whole
// gate for itself. Its threads form rows, with a thread for each channel group.
#include "kernels/cuda/tensor_core.cuh"

namespace {

template <typename T>
struct Gate {
  const gate_arguments_t &a;
  const Block block;
  Group *partial;  // For each thread.
  float *channels;
  float *hidden;
  const T *layers[2];
  int group, row;

  __device__ Gate(const gate_arguments_t &arguments, Block own, uint4 *shared)
      : a(arguments), block(own) {
    const int pitch = a.groups * CHANNEL_GROUP;
    const int layer_chunks = a.hidden_count * pitch * sizeof(T) / sizeof(uint4);
    for (int i = threadIdx.x; i < a.staged_layers * layer_chunks; i += GATE_THREADS) {
      fetch_chunk(shared + i, static_cast<const uint4 *>(a.layers) + i, sizeof(uint4));
    }
    commit_fetches();
    for (int i = 0; i < 2; i++) {
      const void *from = i < a.staged_layers ? shared : a.layers;
      layers[i] = static_cast<const T *>(from) + i * a.hidden_count * pitch;
    }
    partial = reinterpret_cast<Group *>(shared + a.staged_layers * layer_chunks);
    channels = partial[GATE_THREADS].at;
    hidden = channels + pitch;
    for (int i = threadIdx.x; i < a.hidden_count; i += GATE_THREADS) hidden[i] = a.bias[i];
    group = threadIdx.x % a.groups;
    row = threadIdx.x / a.groups;
  }

  // Leaves in `partial`, for each channel, the sum of term(i) over every i under `count`.
  template <int BATCH, typename Term>
  __device__ const float *sum_over(int count, Term term) {
    const Group sum = sum_of_groups<BATCH>(row, row < a.rows ? count : 0, a.rows, term);
    add_rows(sum, min(a.rows, count), a.groups, row, group, partial);
    return partial->at;
  }

  __device__ void squeeze(const T *image) {
    const float *runs = static_cast<const float *>(a.sums) +
                        block.number / a.slices * a.runs * a.groups * CHANNEL_GROUP;
    const float *sums =
        a.sums ? sum_over<4>(a.runs,
                             [&](int run) {
                               return load_group(runs + (run * a.groups + group) * CHANNEL_GROUP);
                             })
               : sum_over<6>(a.pixels,
                             [&](int pixel) { return load_group(image + pixel * a.in.pitch); });
    for (int c = threadIdx.x; c < a.groups * CHANNEL_GROUP; c += GATE_THREADS) {
      channels[c] = c < a.in.channels ? sums[c] * a.mean_scale : 0;
    }
  }

  // Eight lanes own a unit.
  __device__ void first_layer() {
    constexpr int LANES = 8;
    for (int first = 0; first < a.hidden_count; first += GATE_THREADS / LANES) {
      const int unit = first + threadIdx.x / LANES;
      float sum = 0;
#pragma unroll 1
      for (int i = threadIdx.x % LANES; unit < a.hidden_count && i < a.groups; i += LANES) {
        const Group weights = load_group(layers[0] + (unit * a.groups + i) * CHANNEL_GROUP);
        const Group means = load_group(channels + i * CHANNEL_GROUP);
        for (int c = 0; c < CHANNEL_GROUP; c++) sum += weights.at[c] * means.at[c];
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

  __device__ Group second_layer(Group gate) {
    const float *sums = sum_over<4>(a.hidden_count, [&](int unit) {
      Group weights = load_group(layers[1] + (unit * a.groups + group) * CHANNEL_GROUP);
      for (float &weight : weights.at) weight *= hidden[unit];
      return weights;
    });
    add_group(gate, load_group(sums + group * CHANNEL_GROUP));
    epilogue_apply(&a.epilogue, gate.at, CHANNEL_GROUP);
    return gate;
  }

  // Loads go first, in fours, since the compiler must assume that a store could change them.
  __device__ void excite(const T *image, const Group &gate) const {
    constexpr int AT_ONCE = 4;
    T *out = pixel_at<T>(a.out, block.number / a.slices, 0, 0) + group * CHANNEL_GROUP;
    const int step = a.rows * a.slices;
    for (int first = block.number % a.slices * a.rows + row; first < a.pixels;
         first += AT_ONCE * step) {
      Group values[AT_ONCE];
      for (int i = 0; i < AT_ONCE; i++) {
        values[i] = load_group(image + min(first + i * step, a.pixels - 1) * a.in.pitch);
      }
      for (int i = 0; i < AT_ONCE; i++) {
        for (int c = 0; c < CHANNEL_GROUP; c++) values[i].at[c] *= gate.at[c];
        if (first + i * step < a.pixels) {
          store_group(out + (first + i * step) * a.out.pitch, values[i]);
        }
      }
    }
  }

  __device__ void run() {
    Group bias;
    for (int c = 0; c < CHANNEL_GROUP; c++) {
      bias.at[c] = a.bias[a.hidden_count + min(group * CHANNEL_GROUP + c, a.in.channels - 1)];
    }
    await_earlier_kernels();
    const T *image = pixel_at<T>(a.in, block.number / a.slices, 0, 0) + group * CHANNEL_GROUP;
    squeeze(image);
    await_fetches<0>();
    __syncthreads();
    first_layer();
    __syncthreads();
    const Group gate = second_layer(bias);
    if (row < a.rows) excite(image, gate);
  }
};

template <typename T>
SHARED_INLINE void apply_gate(const gate_arguments_t &a, Block block) {
  extern __shared__ uint4 shared[];
  Gate<T>(a, block, shared).run();
}

}  // namespace

RAGGED_FLOAT_KERNELS(gate, gate_arguments_t, apply_gate, GATE_THREADS, 2)
