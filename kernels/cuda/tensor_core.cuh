// Asynchronous copies to shared memory, and the tensor core instructions that one warp issues. They
// are PTX, whose layout of sums over lanes is documented, so that a kernel can add the bias and
// apply the epilogue in registers. A quad is four neighbouring lanes.
#ifndef TARN_KERNELS_CUDA_TENSOR_CORE_CUH
#define TARN_KERNELS_CUDA_TENSOR_CORE_CUH

#include "kernels/cuda/common.cuh"

SHARED_INLINE uint32_t shared_address(const void *pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

SHARED_INLINE uint32_t packed_halves(float low, float high) {
  const half2 pair = __floats2half2_rn(low, high);
  return *reinterpret_cast<const uint32_t *>(&pair);
}

// A store that the compiler cannot put a branch round, which would cost more than the store.
SHARED_INLINE void store_if(bool wanted, void *to, uint4 bits) {
  asm volatile(
      "{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5};}" ::"r"(
          static_cast<uint32_t>(wanted)),
      "l"(to), "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w)
      : "memory");
}

// Reduces `value` over the quad that holds a row of a product. Each of its lanes gets the result.
SHARED_INLINE float quad_reduce(reduction_t reduction, float value) {
  for (int distance = 1; distance < 4; distance *= 2) {
    value = reduction_combine(reduction, value, __shfl_xor_sync(WHOLE_WARP, value, distance));
  }
  return value;
}

// The chunk with zeros after its first `bytes`, which may be any number.
SHARED_INLINE uint4 first_bytes_of(uint4 chunk, int bytes) {
  const auto mask = [&](int word) {
    return __funnelshift_lc(~0U, 0, 8 * max(bytes - 4 * word, 0));
  };
  return {chunk.x & mask(0), chunk.y & mask(1), chunk.z & mask(2), chunk.w & mask(3)};
}

// Starts copying `bytes` of a 16-byte chunk to shared memory, and zeroes the rest of the chunk.
// Turing has no such instruction, so there the copy is done at once.
SHARED_INLINE void fetch_chunk(void *to, const void *from, int bytes) {
#if __CUDA_ARCH__ < 800
  *static_cast<uint4 *>(to) =
      bytes ? first_bytes_of(*static_cast<const uint4 *>(from), bytes) : uint4{};
#else
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(bytes)
               : "memory");
#endif
}

// The same for a whole chunk, or for zeros, with no read, unless it `exists`. Without USES_L1 it
// passes that cache by, and is then slow where many threads fetch the same chunk.
template <bool USES_L1 = false>
SHARED_INLINE void fetch_whole_chunk(void *to, const void *from, bool exists) {
#if __CUDA_ARCH__ < 800
  *static_cast<uint4 *>(to) = exists ? *static_cast<const uint4 *>(from) : uint4{};
#else
#define FETCH_WHOLE(cache)                                                     \
  asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0; cp.async." cache          \
               ".shared.global [%0], [%1], 16, p;}" ::"r"(shared_address(to)), \
               "l"(from), "r"(static_cast<uint32_t>(exists))                   \
               : "memory")
  if (USES_L1) {
    FETCH_WHOLE("ca");
  } else {
    FETCH_WHOLE("cg");
  }
#undef FETCH_WHOLE
#endif
}

SHARED_INLINE void commit_fetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int PENDING>
SHARED_INLINE void await_fetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

// Loads four 8 x 8 matrices from shared memory. Each lane gives the address of one row.
SHARED_INLINE void load_fragments(uint32_t (&to)[4], uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row)
               : "memory");
}

// A row of 16 bytes may also be four floats, of which each lane of a quad gets one.
template <typename T>
SHARED_INLINE void load_fragments(uint32_t (&to)[4], const T *row) {
  load_fragments(to, shared_address(row));
}

SHARED_INLINE void load_transposed_fragments(uint32_t (&to)[4], const half *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}

// 16 x 8 sums += 16 x 16 by 16 x 8. A lane has columns 2t and 2t + 1 of rows g and g + 8, where it
// is lane t of quad g.
SHARED_INLINE void multiply_add(float *sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ < 800
  EACH_OF(2) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i ? b1 : b0));
  }
#else
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
}

// A product of 16 rows by 8 columns, 32 bytes deep, in fp16 or in TF32. Operands must be `rounded`.
template <typename T>
struct TensorCores {
  static __device__ uint32_t rounded(uint32_t bits) {
    return bits;
  }

  static __device__ void add(float *sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    multiply_add(sums, a, b0, b1);
  }
};

// Turing has no TF32, so the backend never asks it for any.
template <>
struct TensorCores<float> {
  // The product itself would truncate, which shrinks a deep network's values layer by layer.
  static __device__ uint32_t rounded(uint32_t bits) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
    return bits;
  }

  static __device__ void add(float *sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
  }
};

template <typename T>
SHARED_INLINE void load_rounded_fragments(uint32_t (&to)[4], const T *row) {
  load_fragments(to, row);
  EACH_OF(4) to[i] = TensorCores<T>::rounded(to[i]);
}

// x times the sigmoid of 2y, by the GPU's approximate tanh. That is one slow instruction where an
// exponential and a reciprocal are two, and its error is far under fp16's.
SHARED_INLINE float gated_by_tanh(float x, float y) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(y));
  return fmaf(0.5f * x, y, 0.5f * x);
}

// epilogue_apply for an inner loop, whose results are stored as T. A warp loses about 50 cycles on
// each jump, and the switch takes several, so the activation of mobile networks, whose loops are
// the shortest, is tested for first.
template <typename T = half>
SHARED_INLINE void finish_sums(const epilogue_t &epilogue, float *sums, int count) {
  if (epilogue.activation == ACTIVATION_HARD_SWISH) {
    const epilogue_t known = {ACTIVATION_HARD_SWISH,
                              epilogue.alpha,
                              epilogue.beta,
                              true,
                              epilogue.affine ? epilogue.scale : 1,
                              epilogue.affine ? epilogue.shift : -0.0f};
    epilogue_apply(&known, sums, count);
    return;
  }
  if (sizeof(T) == sizeof(half) && epilogue.activation == ACTIVATION_SWISH) {
    EACH_OF(count) sums[i] = gated_by_tanh(sums[i], 0.5f * epilogue.alpha * sums[i]);
  } else if (sizeof(T) == sizeof(half) && (epilogue.activation == ACTIVATION_GELU ||
                                           epilogue.activation == ACTIVATION_GELU_TANH)) {
    // The first polynomial is a fit that gives the exact GELU within 3e-5.
    const float3 terms = epilogue.activation == ACTIVATION_GELU
                             ? float3{0.797507883f, 0.0370056473f, -0.000351516985f}
                             : float3{0.797884561f, 0.0356774081f, 0};
    EACH_OF(count) {
      const float square = fminf(sums[i] * sums[i], 49);
      sums[i] = gated_by_tanh(sums[i], sums[i] * (terms.x + square * (terms.y + square * terms.z)));
    }
  } else {
    epilogue_activate(&epilogue, sums, count);
  }
  epilogue_scale(&epilogue, sums, count);
}

// The output channel whose weights go in row `row` of a tile. Shuffling the rows within each 32
// turns a lane's columns of four blocks into eight adjacent channels, which it can move as one
// vector.
SHARED_INLINE int channel_of_tile_row(int row) {
  return (row & ~31) | (row & 6) << 2 | (row & 24) >> 2 | (row & 1);
}

// Keeps the compiler from moving other uses of the sums across this point.
template <int COUNT>
SHARED_INLINE void fence_sums(float (&sums)[COUNT]) {
#pragma unroll
  for (float &sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// The input channel at which the filter's taps start, for the tile that has this output channel.
SHARED_INLINE int first_input_of(const conv_arguments_t &a, int first_channel) {
  return a.bundled ? first_channel & -BUNDLE_CHANNELS : 0;
}

// Stores a channel group whose sums lie in pairs, four apart.
SHARED_INLINE void store_channels_if(bool wanted, half *to, const float *x) {
  store_if(wanted, to,
           {packed_halves(x[0], x[1]), packed_halves(x[4], x[5]), packed_halves(x[8], x[9]),
            packed_halves(x[12], x[13])});
}

SHARED_INLINE void store_channels_if(bool wanted, float *to, const float *x) {
  const auto bits = [&](int place) { return __float_as_uint(x[place]); };
  store_if(wanted, to, {bits(0), bits(1), bits(4), bits(5)});
  store_if(wanted, to + 4, {bits(8), bits(9), bits(12), bits(13)});
}

// A lane's sums for TILES of 16 pixels by CHANNELS output channels, with the filter's rows in the
// order of channel_of_tile_row. T is the type of the residual and of the output.
template <int CHANNELS, int TILES = 1, typename T = half>
struct ConvSums {
  float at[TILES * CHANNELS / 2];

  // Calls visit(pixel, block, part, sum) for each of the lane's channel groups. `block` counts 32
  // channels, `part` is the group's place in that block, and sum(c) refers to channel c's sum.
  template <typename Visit>
  __device__ void each_group(Visit visit) {
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int i = 0; i < TILES * CHANNELS / 16; i++) {
      const int row = i % 2, block = i / 2 % (CHANNELS / 32), tile = i / (CHANNELS / 16);
      const auto sum = [&](int c) -> float & {
        return at[i / 2 * 16 + c / 2 * 4 + row * 2 + c % 2];
      };
      visit(tile * 16 + row * 8 + lane / 4, block, lane % 4, sum);
    }
  }

  __device__ void start(const conv_arguments_t &a, int first_channel) {
    each_group([&](int, int block, int part, auto sum) {
      const int channel = first_channel + block * 32 + part * CHANNEL_GROUP;
      const Group bias = load_group(a.bias + (channel < a.out.channels ? channel : 0));
      for (int c = 0; c < CHANNEL_GROUP; c++) sum(c) = bias.at[c];
    });
  }

  // The same from `biases`, which has all CHANNELS.
  __device__ void start(const float *biases) {
    each_group([&](int, int block, int part, auto sum) {
      const Group bias = load_group(biases + block * 32 + part * CHANNEL_GROUP);
      for (int c = 0; c < CHANNEL_GROUP; c++) sum(c) = bias.at[c];
    });
  }

  // Adds any residual that comes before the activation. `place` is as for store_at.
  template <typename Place>
  __device__ void add_first(const conv_arguments_t &a, Place place, int first_channel) {
    const T *residual = static_cast<const T *>(a.adds_last ? nullptr : a.residual.data);
    if (!residual) return;
    each_group([&](int row, int block, int part, auto sum) {
      const uint32_t pixel = place(row);
      const int channel = first_channel + block * 32 + part * CHANNEL_GROUP;
      const bool inside = pixel < a.grid.count && channel < a.out.channels;
      const Group term = load_group(residual + (inside ? pixel * a.residual.pitch + channel : 0));
      for (int c = 0; c < CHANNEL_GROUP; c++) sum(c) += term.at[c];
    });
  }

  // Calls visit(block, channel) for each of the lane's channel groups that exists. The branches
  // also keep the compiler from making all the loads at once, for which wide tiles have no room.
  template <typename Visit>
  __device__ void each_block(const conv_arguments_t &a, int first_channel, Visit visit) {
    const int own_channel = first_channel + threadIdx.x % 4 * CHANNEL_GROUP;
#pragma unroll
    for (int block = 0; block < CHANNELS / 32; block++) {
      if (own_channel + block * 32 >= a.out.channels) break;
      visit(block, own_channel + block * 32);
    }
  }

  // The sum for channel `c` of the lane's group in a block, in the lane's `row` of 2 * TILES.
  __device__ float &sum_at(int row, int block, int c) {
    return at[(row / 2 * (CHANNELS / 32) + block) * 16 + c / 2 * 4 + row % 2 * 2 + c % 2];
  }

  __device__ void apply_slopes(const conv_arguments_t &a, int first_channel) {
    each_block(a, first_channel, [&](int block, int channel) {
      const Group slopes = load_group(static_cast<const T *>(a.slopes) + channel);
      EACH_OF(2 * TILES * CHANNEL_GROUP) {
        float &sum = sum_at(i / CHANNEL_GROUP, block, i % CHANNEL_GROUP);
        sum *= sum < 0 ? slopes.at[i % CHANNEL_GROUP] : 1;
      }
    });
  }

  template <typename Place>
  __device__ void add_last(const conv_arguments_t &a, Place place, int first_channel) {
#pragma unroll
    for (int row = 0; row < 2 * TILES; row++) {
      const uint32_t pixel = place(row * 8 + threadIdx.x % WARP / 4);
      const T *line =
          static_cast<const T *>(a.residual.data) + min(pixel, a.grid.count - 1) * a.residual.pitch;
      each_block(a, first_channel, [&](int block, int channel) {
        const Group term = load_group(line + channel);
        EACH_OF(CHANNEL_GROUP) sum_at(row, block, i) += term.at[i];
      });
    }
  }

  __device__ void activate(const conv_arguments_t &a, int first_channel) {
    if (a.slopes) apply_slopes(a, first_channel);
    finish_sums<T>(a.epilogue, at, TILES * CHANNELS / 2);
  }

  // place(row) gives a row's output pixel, or at least a.grid.count for one that is not stored.
  template <typename Place>
  __device__ void store_at(const conv_arguments_t &a, Place place, int first_channel) {
    store_to(static_cast<T *>(a.out.data), a.out.pitch, a, place, first_channel);
  }

  // The same, to other memory than the output.
  template <typename Stored, typename Place>
  __device__ void store_to(Stored *data, int pitch, const conv_arguments_t &a, Place place,
                           int first_channel) {
    // Otherwise the compiler keeps a second copy of the sums, in the order that floats are stored.
    if (sizeof(Stored) == sizeof(float)) fence_sums(at);
    const int lane = threadIdx.x % WARP;
    const int own_channel = first_channel + lane % 4 * CHANNEL_GROUP;
#pragma unroll
    for (int row = 0; row < 2 * TILES; row++) {
      const uint32_t pixel = place(row * 8 + lane / 4);
      const int channels_left = pixel < a.grid.count ? a.out.channels - own_channel : 0;
      Stored *to = data + (pixel * pitch + own_channel);
#pragma unroll
      for (int block = 0; block < CHANNELS / 32; block++) {
        const float *x = at + (row / 2 * (CHANNELS / 32) + block) * 16 + row % 2 * 2;
        store_channels_if(block * 32 < channels_left, to + block * 32, x);
      }
    }
  }

  // Activates the sums, adds any residual that comes last, and stores them.
  template <typename Place>
  __device__ void finish(const conv_arguments_t &a, Place place, int first_channel) {
    activate(a, first_channel);
    if (a.adds_last) add_last(a, place, first_channel);
    store_at(a, place, first_channel);
  }
};

#endif
