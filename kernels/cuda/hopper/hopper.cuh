// What only Hopper has: the copy engine for tensors (TMA), its barriers, and products by four warps
// (wgmma). The PTX is wrapped here so that the kernels read as algorithms. Only files in this
// folder are compiled for these instructions.
#ifndef TARN_KERNELS_CUDA_HOPPER_HOPPER_CUH
#define TARN_KERNELS_CUDA_HOPPER_HOPPER_CUH

#include "kernels/cuda/tensor_core.cuh"

// A barrier in shared memory, by its address there. A round ends when all its arrivals, and all the
// bytes that it expects, have come; then the next round starts.
struct BarrierAt {
  uint32_t address;

  // The barrier so many places on in an array.
  __device__ BarrierAt operator[](uint32_t index) const {
    return {address + index * uint32_t{sizeof(uint64_t)}};
  }

  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }

  __device__ void expect(int bytes) const {
    asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  // Waits for the end of the round that has this parity. A new barrier counts as having ended a
  // round of parity 1.
  __device__ void wait(int parity) const {
    for (uint32_t open = 0; !open;) {
      asm volatile(
          "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, "
          "p;}"
          : "=r"(open)
          : "r"(address), "r"(parity)
          : "memory");
    }
  }
};

// The memory of such a barrier.
struct Barrier {
  uint64_t state;

  __device__ operator BarrierAt() const {
    return {shared_address(this)};
  }

  __device__ void init(int arrivals) {
    BarrierAt(*this).init(arrivals);
  }

  __device__ void expect(int bytes) {
    BarrierAt(*this).expect(bytes);
  }

  __device__ void arrive() {
    BarrierAt(*this).arrive();
  }

  __device__ void wait(int parity) {
    BarrierAt(*this).wait(parity);
  }
};

// A place in a ring of stages, and the parity of the round that it is in.
struct Ring {
  int stage = 0;
  int parity = 0;

  __device__ void advance(int stages, int by = 1) {
    if ((stage += by) < stages) return;
    stage -= stages;
    parity ^= 1;
  }
};

// A barrier for `threads` of the block. Each such set needs a `number` of its own, from 1.
template <int NUMBER>
SHARED_INLINE void synchronize_some(int threads) {
  asm volatile("bar.sync %0, %1;" ::"n"(NUMBER), "r"(threads) : "memory");
}

// Counts this thread at such a barrier, and does not wait.
template <int NUMBER>
SHARED_INLINE void signal_some(int threads) {
  asm volatile("bar.arrive %0, %1;" ::"n"(NUMBER), "r"(threads) : "memory");
}

// A group of four warps may give registers to another group of its block.
template <int COUNT>
SHARED_INLINE void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
SHARED_INLINE void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// Lets the copy engine and the groups' products read what this thread has written to shared memory.
SHARED_INLINE void fence_for_copy_engine() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Within one block, this needs no fence over the whole GPU, which takes a microsecond.
SHARED_INLINE void publish_barriers() {
  fence_for_copy_engine();
  __syncthreads();
}

// Says that the barriers that this thread has set up can be sent to. Every thread must call it.
SHARED_INLINE void announce_to_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed.aligned;" ::
                   : "memory");
}

// Returns once every block of the cluster has announced itself.
SHARED_INLINE void await_cluster() {
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

SHARED_INLINE void publish_barriers_to_cluster() {
  publish_barriers();
  announce_to_cluster();
  await_cluster();
}

SHARED_INLINE uint32_t cluster_blocks() {
  uint32_t count;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(count));
  return count;
}

// The address of the same place in the shared memory of another block of the cluster.
SHARED_INLINE uint32_t address_in_block(uint32_t rank, const void *own) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(own)), "r"(rank));
  return address;
}

// Starts writing four floats to another block, whose barrier at `done` counts their bytes.
SHARED_INLINE void send_four(uint32_t to, const float *x, uint32_t done) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
      "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
      "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]), "r"(done)
      : "memory");
}

// Hides where a value came from, so that the compiler keeps it and does not work it out again at
// each use.
SHARED_INLINE uint32_t kept_by_lane(uint32_t value) {
  return __shfl_sync(WHOLE_WARP, value, threadIdx.x % WARP);
}

// The same for a value that the whole warp shares.
SHARED_INLINE uint32_t kept_by_warp(uint32_t value) {
  return __shfl_sync(WHOLE_WARP, value, 0);
}

// The swizzled address of a channel group in a row of pixels that have 1 << shift groups each.
SHARED_INLINE uint32_t swizzled_group(uint32_t row, int column, int group, int shift) {
  constexpr int GROUP_BYTES = CHANNEL_GROUP * sizeof(half);
  const uint32_t address = row + ((column << shift) + group) * GROUP_BYTES;
  return kept_by_lane(address ^ (address >> 3 & ((GROUP_BYTES << shift) - GROUP_BYTES)));
}

SHARED_INLINE void store_two_fragments(uint32_t row, uint32_t first, uint32_t second) {
  asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(row), "r"(first),
               "r"(second)
               : "memory");
}

// The block's dynamic shared memory, aligned to HOPPER_ALIGNMENT. Swizzling goes by the address, so
// tiles must start on a whole period of it.
SHARED_INLINE const char *aligned_shared_memory() {
  extern __shared__ uint4 shared[];
  return reinterpret_cast<char *>(shared) + (0 - shared_address(shared)) % HOPPER_ALIGNMENT;
}

// True in exactly one lane; the whole warp must call it. The compiler then knows that the lane is
// alone, and puts no loop round the copies that it starts.
SHARED_INLINE bool is_elected() {
  uint32_t elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

SHARED_INLINE void prefetch_map(const tensor_map_t &map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

#define TENSOR_COPY(axes) \
  "cp.async.bulk.tensor." axes ".shared::cluster.global.mbarrier::complete_tx::bytes "
#define TENSOR_COPY_OPERANDS "r"(to), "l"(&map), "r"(done.address)

// Starts copying a box of a tensor to the shared address `to`; `done` counts its bytes. Coordinates
// run from the innermost axis outwards. What lies outside the tensor reads as zero.
SHARED_INLINE void fetch_box(uint32_t to, const tensor_map_t &map, BarrierAt done, int x, int y) {
  asm volatile(TENSOR_COPY("2d") "[%0], [%1, {%3, %4}], [%2];" ::TENSOR_COPY_OPERANDS, "r"(x),
               "r"(y)
               : "memory");
}

// Fetches a box of a tensor with five axes, at `x` on the innermost and `y` on the outermost. The
// three axes between are taken whole.
SHARED_INLINE void fetch_box_of_five(uint32_t to, const tensor_map_t &map, BarrierAt done, int x,
                                     int y) {
  asm volatile(TENSOR_COPY("5d") "[%0], [%1, {%3, %5, %5, %5, %4}], [%2];" ::TENSOR_COPY_OPERANDS,
               "r"(x), "r"(y), "r"(0)
               : "memory");
}

SHARED_INLINE void fetch_patch(uint32_t to, const tensor_map_t &map, BarrierAt done, int channel,
                               int x, int y, int image) {
  asm volatile(TENSOR_COPY("4d") "[%0], [%1, {%3, %4, %5, %6}], [%2];" ::TENSOR_COPY_OPERANDS,
               "r"(channel), "r"(x), "r"(y), "r"(image)
               : "memory");
}

// Starts copying a patch from shared memory to an image. What lies outside the image is dropped.
SHARED_INLINE void store_patch(uint32_t from, const tensor_map_t &map, int channel, int x, int y,
                               int image) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5}], [%0]; "
      "cp.async.bulk.commit_group;" ::"r"(from),
      "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(image)
      : "memory");
}

// Waits until this thread's store_patch calls have finished reading shared memory.
SHARED_INLINE void await_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Fetches one tap of a run of windows, the first of which has its corner at (x, y) of an image.
SHARED_INLINE void fetch_tap(uint32_t to, const tensor_map_t &map, BarrierAt done, int channel,
                             int x, int y, int image, uint16_t across, uint16_t down) {
  asm volatile(
      TENSOR_COPY(
          "4d.im2col") "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::TENSOR_COPY_OPERANDS,
      "r"(channel), "r"(x), "r"(y), "r"(image), "h"(across), "h"(down)
      : "memory");
}

// A matrix in shared memory whose rows are 128 bytes, swizzled as the copy engine does it. It keeps
// its address as a product wants it, so that moving on by a constant is one addition.
struct Matrix {
  uint32_t place;
  uint32_t layout;

  // Its rows lie in runs of eight, which start `pitch` rows apart.
  static __device__ Matrix at(uint32_t address, uint32_t pitch = 8) {
    return {(address & 0x3ffff) >> 4 | 1 << 16, pitch * HOPPER_ROW_BYTES >> 4 | 1 << 30};
  }

  // The same with adjacent rows, of 64 or 128 bytes.
  template <int ROW_BYTES>
  static __device__ Matrix of_rows(uint32_t address) {
    return {at(address).place, 8 * ROW_BYTES >> 4 | uint32_t{HOPPER_ROW_BYTES / ROW_BYTES} << 30};
  }

  __device__ Matrix operator+(uint32_t bytes) const {
    return {place + (bytes >> 4), layout};
  }

  __device__ Matrix rows_on(uint32_t rows) const {
    return {place + rows * (HOPPER_ROW_BYTES >> 4), layout};
  }

  __device__ uint64_t descriptor() const {
    return place | uint64_t{layout} << 32;
  }
};

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4((i) + 4), SUMS_4((i) + 8), SUMS_4((i) + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16((i) + 16)
#define FROM_0 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define FROM_16 "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FROM_32 "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define FROM_48 "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define FROM_64 "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define FROM_80 "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define FROM_96 \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111"
#define FROM_112 \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define FIRST_32 FROM_0 ", " FROM_16
#define FIRST_64 FIRST_32 ", " FROM_32 ", " FROM_48
#define FIRST_96 FIRST_64 ", " FROM_64 ", " FROM_80
#define GROUP_PRODUCT(columns, sums, matrices, ...)                                    \
  if constexpr (sizeof(T) == sizeof(half)) {                                           \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" columns "k16.f32.f16.f16 {" sums  \
                 "}, " matrices ", 1, 1, 1, 0, 0;"                                     \
                 : __VA_ARGS__                                                         \
                 : "l"(a), "l"(b));                                                    \
  } else {                                                                             \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" columns "k8.f32.tf32.tf32 {" sums \
                 "}, " matrices ", 1, 1, 1;"                                           \
                 : __VA_ARGS__                                                         \
                 : "l"(a), "l"(b));                                                    \
  }

// Starts 64 x COLUMNS sums += 64 rows by the transpose of COLUMNS rows, each of 32 bytes. Each warp
// has 16 rows of the sums. Floats are taken as TF32.
template <int COLUMNS, typename T = half>
SHARED_INLINE void start_product(float *sums, Matrix left, Matrix right) {
  const uint64_t a = left.descriptor();
  const uint64_t b = right.descriptor();
  if constexpr (COLUMNS == 256) {
    GROUP_PRODUCT("256", FIRST_96 ", " FROM_96 ", " FROM_112, "%128, %129", SUMS_32(0), SUMS_32(32),
                  SUMS_32(64), SUMS_32(96))
  } else if constexpr (COLUMNS == 192) {
    GROUP_PRODUCT("192", FIRST_96, "%96, %97", SUMS_32(0), SUMS_32(32), SUMS_32(64))
  } else if constexpr (COLUMNS == 128) {
    GROUP_PRODUCT("128", FIRST_64, "%64, %65", SUMS_32(0), SUMS_32(32))
  } else if constexpr (COLUMNS == 96) {
    GROUP_PRODUCT("96", FIRST_32 ", " FROM_32, "%48, %49", SUMS_32(0), SUMS_16(32))
  } else if constexpr (COLUMNS == 64) {
    GROUP_PRODUCT("64", FIRST_32, "%32, %33", SUMS_32(0))
  } else {
    static_assert(COLUMNS == 32);
    GROUP_PRODUCT("32", FROM_0, "%16, %17", SUMS_16(0))
  }
}

#define HELD_PRODUCT(columns, sums, operands, last, ...)                                           \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" columns "k16.f32.f16.f16 {" sums "}, " operands \
               ", 1, 1, 1, " last ";"                                                              \
               : __VA_ARGS__                                                                       \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right.descriptor()),  \
                 "n"(TRANSPOSED ? 0 : 1))

// The same in fp16, where each warp holds its 16 rows of the left side as for multiply_add. Unless
// TRANSPOSED, the right side is taken as it lies: 16 rows of COLUMNS.
template <int COLUMNS, bool TRANSPOSED>
SHARED_INLINE void start_held_product(float *sums, const uint32_t (&left)[4], Matrix right) {
  if constexpr (COLUMNS == 192) {
    HELD_PRODUCT("192", FIRST_96, "{%96, %97, %98, %99}, %100", "%101", SUMS_32(0), SUMS_32(32),
                 SUMS_32(64));
  } else if constexpr (COLUMNS == 128) {
    HELD_PRODUCT("128", FIRST_64, "{%64, %65, %66, %67}, %68", "%69", SUMS_32(0), SUMS_32(32));
  } else if constexpr (COLUMNS == 96) {
    HELD_PRODUCT("96", FIRST_32 ", " FROM_32, "{%48, %49, %50, %51}, %52", "%53", SUMS_32(0),
                 SUMS_16(32));
  } else if constexpr (COLUMNS == 64) {
    HELD_PRODUCT("64", FIRST_32, "{%32, %33, %34, %35}, %36", "%37", SUMS_32(0));
  } else {
    static_assert(COLUMNS == 32);
    HELD_PRODUCT("32", FROM_0, "{%16, %17, %18, %19}, %20", "%21", SUMS_16(0));
  }
}

SHARED_INLINE void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

SHARED_INLINE void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING>
SHARED_INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

#endif
