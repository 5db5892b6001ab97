// What only Hopper has: the copy engine for tensors (TMA), its barriers, and products by four warps
// (wgmma). The PTX is wrapped here so that the kernels read as algorithms. Only files in this
// folder are compiled for these instructions.
#ifndef TARN_KERNELS_CUDA_HOPPER_HOPPER_CUH
#define TARN_KERNELS_CUDA_HOPPER_HOPPER_CUH

#include "kernels/cuda/tensor_core.cuh"

// A barrier in shared memory. A round ends when all its arrivals, and all the bytes that it
// expects, have come; then the next round starts.
struct Barrier {
  uint64_t state;

  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                 "r"(arrivals)
                 : "memory");
  }

  __device__ void expect(int bytes) {
    asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  // Waits for the end of the round that has this parity. A new barrier counts as having ended a
  // round of parity 1.
  __device__ void wait(int parity) {
    for (uint32_t open = 0; !open;) {
      asm volatile(
          "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, "
          "p;}"
          : "=r"(open)
          : "r"(shared_address(this)), "r"(parity)
          : "memory");
    }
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

// Blocks form no clusters, so this needs no fence over the whole GPU, which takes a microsecond.
SHARED_INLINE void publish_barriers() {
  fence_for_copy_engine();
  __syncthreads();
}

// Hides where a value came from, so that the compiler keeps it and does not work it out again at
// each use.
SHARED_INLINE uint32_t kept_by_lane(uint32_t value) {
  return __shfl_sync(WHOLE_WARP, value, threadIdx.x % WARP);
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
#define TENSOR_COPY_OPERANDS "r"(to), "l"(&map), "r"(shared_address(&done))

// Starts copying a box of a tensor to the shared address `to`; `done` counts its bytes. Coordinates
// run from the innermost axis outwards. What lies outside the tensor reads as zero.
SHARED_INLINE void fetch_box(uint32_t to, const tensor_map_t &map, Barrier &done, int x, int y) {
  asm volatile(TENSOR_COPY("2d") "[%0], [%1, {%3, %4}], [%2];" ::TENSOR_COPY_OPERANDS, "r"(x),
               "r"(y)
               : "memory");
}

// Fetches a box of a tensor with five axes, at `x` on the innermost and `y` on the outermost. The
// three axes between are taken whole.
SHARED_INLINE void fetch_box_of_five(uint32_t to, const tensor_map_t &map, Barrier &done, int x,
                                     int y) {
  asm volatile(TENSOR_COPY("5d") "[%0], [%1, {%3, %5, %5, %5, %4}], [%2];" ::TENSOR_COPY_OPERANDS,
               "r"(x), "r"(y), "r"(0)
               : "memory");
}

SHARED_INLINE void fetch_patch(uint32_t to, const tensor_map_t &map, Barrier &done, int channel,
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
SHARED_INLINE void fetch_tap(uint32_t to, const tensor_map_t &map, Barrier &done, int channel,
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

  static __device__ Matrix at(uint32_t address) {
    return {(address & 0x3ffff) >> 4 | 1 << 16};
  }

  __device__ Matrix operator+(uint32_t bytes) const {
    return {place + (bytes >> 4)};
  }

  __device__ uint64_t descriptor() const {
    constexpr uint64_t EIGHT_ROWS = 1024;
    return place | EIGHT_ROWS >> 4 << 32 | 1ULL << 62;
  }
};

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4((i) + 4), SUMS_4((i) + 8), SUMS_4((i) + 12)
#define FROM_0 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define FROM_16 "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FROM_32 "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define FROM_48 "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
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
  constexpr int PIECE = COLUMNS >= 128 ? 128 : COLUMNS >= 64 ? 64 : 32;
  const uint64_t a = left.descriptor();
  const uint64_t b = right.descriptor();
  if constexpr (PIECE == 128) {
    GROUP_PRODUCT("128", FROM_0 ", " FROM_16 ", " FROM_32 ", " FROM_48, "%64, %65", SUMS_16(0),
                  SUMS_16(16), SUMS_16(32), SUMS_16(48))
  } else if constexpr (PIECE == 64) {
    GROUP_PRODUCT("64", FROM_0 ", " FROM_16, "%32, %33", SUMS_16(0), SUMS_16(16))
  } else {
    GROUP_PRODUCT("32", FROM_0, "%16, %17", SUMS_16(0))
  }
  if constexpr (COLUMNS > PIECE) {
    start_product<COLUMNS - PIECE, T>(sums + PIECE / 2, left, right + PIECE * 128);
  }
}

// Keeps the compiler from moving other uses of the sums across this point.
template <int COUNT>
SHARED_INLINE void fence_sums(float (&sums)[COUNT]) {
#pragma unroll
  for (float &sum : sums) asm volatile("" : "+f"(sum)::"memory");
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
