// The two small layers that turn an image's channel means into its gates. A block's GATE_THREADS
// threads run them together, in rows that have a thread for each channel group.
#ifndef TARN_KERNELS_CUDA_GATE_LAYERS_CUH
#define TARN_KERNELS_CUDA_GATE_LAYERS_CUH

#include "kernels/cuda/tensor_core.cuh"

template <typename T>
struct GateLayers {
  struct Bits {
    GroupBits<T> chunks;
  };

  const gate_layers_t &a;
  uint4 *const staged;
  float *const partial;  // As for add_rows.
  float *const means;    // Followed by the gates and the hidden units.
  const int groups = a.rows.groups.value, pitch = groups * CHANNEL_GROUP;
  float *const gates = means + pitch;  // Like `hidden`, it starts as its layer's biases.
  float *const hidden = gates + pitch;

  static __device__ int staged_chunks(const gate_layers_t &a) {
    return a.staged * a.units * a.rows.groups.value * (sizeof(GroupBits<T>) / sizeof(uint4));
  }

  // The caller commits these fetches, and awaits them.
  __device__ void fetch(Crew crew) const {
    for (int i = crew.number; i < staged_chunks(a); i += crew.count) {
      fetch_whole_chunk(staged + i, static_cast<const uint4 *>(a.weights) + i, true);
    }
#pragma unroll 1
    for (int i = crew.number; i < max(pitch, a.units); i += crew.count) {
      const float first = a.bias[min(i, a.units - 1)];
      const float second = a.bias[a.units + min(i, a.channels - 1)];
      if (i < a.units) hidden[i] = first;
      if (i < pitch) gates[i] = second;
    }
  }

  __device__ void set_total(int channel, float total) const {
    means[channel] = channel < a.channels ? total * a.mean_scale : 0;
  }

  __device__ const T *layer(int number) const {
    return static_cast<const T *>(number < a.staged ? staged : a.weights) +
           number * a.units * pitch;
  }

  // Eight lanes own a unit.
  template <int BATCH>
  __device__ void first_layer() const {
    constexpr int LANES = 8;
    const Bits *all = reinterpret_cast<const Bits *>(layer(0));
    for (int first = threadIdx.x / WARP * (WARP / LANES); first < a.units;
         first += GATE_THREADS / LANES) {
      const int unit = first + threadIdx.x % WARP / LANES;
      float sum = 0;
#pragma unroll 1
      for (int next = threadIdx.x % LANES; unit < a.units && next < groups; next += BATCH * LANES) {
        Bits bits[BATCH];
        EACH_OF(BATCH) bits[i] = all[unit * groups + min(next + i * LANES, groups - 1)];
        EACH_OF(BATCH) {
          if (next + i * LANES >= groups) break;
          const Group weights = group_in<T>(bits[i].chunks);
          const Group terms = load_group(means + (next + i * LANES) * CHANNEL_GROUP);
          for (int c = 0; c < CHANNEL_GROUP; c++) sum += weights.at[c] * terms.at[c];
        }
      }
      for (int distance = LANES / 2; distance; distance /= 2) {
        sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
      }
      if (unit >= a.units || threadIdx.x % LANES) continue;
      sum += hidden[unit];
      epilogue_apply(&a.hidden, &sum, 1);
      hidden[unit] = sum;
    }
  }

  template <int BATCH>
  __device__ void second_layer() const {
    uint32_t row = threadIdx.x;
    const T *own = layer(1) + split_off(row, a.rows.groups) * CHANNEL_GROUP;
    const Group sum =
        sum_of_groups<BATCH>(row, row < a.rows.count ? a.units : 0, a.rows.count, [&](int unit) {
          Group weights = load_group(own + unit * pitch);
          for (float &weight : weights.at) weight *= hidden[unit];
          return weights;
        });
    add_rows(sum, a.rows, min(a.rows.count, a.units), threadIdx.x, partial,
             [&](int channel, float total) {
               total += gates[channel];
               epilogue_apply(&a.epilogue, &total, 1);
               gates[channel] = total;
             });
  }

  // Every total must have been set. On return, every thread can read all the gates. A thread has
  // BATCH loads of weights under way at once, which pays for layers that are not staged.
  template <int BATCH = 1>
  __device__ void run() const {
    __syncthreads();
    first_layer<BATCH>();
    __syncthreads();
    second_layer<(BATCH > 2 ? BATCH : 2)>();
    __syncthreads();
  }
};

#endif
