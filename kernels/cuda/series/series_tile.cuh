// A block's part of a series: its tile of the output, the patch of the input that the tile reads,
// and how both lie in shared memory. A pixel there takes an odd number of chunks, so that eight
// pixels lie in different banks. The patch has zeros for columns outside the image, but has only
// the rows that are inside.
#ifndef TARN_KERNELS_CUDA_SERIES_SERIES_TILE_CUH
#define TARN_KERNELS_CUDA_SERIES_SERIES_TILE_CUH

#include "kernels/cuda/tensor_core.cuh"

SHARED_INLINE int padded_pitch(const divisor_t &groups) {
  return groups.value | 1;
}

// The address of the block's shared memory, which the compiler would otherwise work out at each
// use.
SHARED_INLINE uint32_t shared_start() {
  extern __shared__ uint4 shared[];
  uint32_t address = shared_address(shared);
  asm volatile("" : "+r"(address));
  return address;
}

// As store_if does for global memory.
SHARED_INLINE void store_shared_if(bool wanted, void *to, uint4 bits) {
  asm volatile(
      "{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.shared.v4.b32 [%1], {%2, %3, %4, %5};}" ::"r"(
          static_cast<uint32_t>(wanted)),
      "r"(shared_address(to)), "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w)
      : "memory");
}

// finish_sums for only the activations of series_can_activate. A block runs most of its code just
// once, so every jump and every line of instructions counts.
template <int COUNT>
SHARED_INLINE void activate_briefly(const epilogue_t &epilogue, float (&sums)[COUNT]) {
  if (epilogue.activation == ACTIVATION_HARD_SWISH) {
    EACH_OF(COUNT) sums[i] *= __saturatef(epilogue.alpha * sums[i] + epilogue.beta);
  } else if (epilogue.activation == ACTIVATION_CLIP) {
    EACH_OF(COUNT) sums[i] = clip_float(sums[i], epilogue.alpha, epilogue.beta);
  } else if (epilogue.activation == ACTIVATION_SWISH) {
    EACH_OF(COUNT) sums[i] = gated_by_tanh(sums[i], 0.5f * epilogue.alpha * sums[i]);
  }
  epilogue_scale(&epilogue, sums, COUNT);
}

SHARED_INLINE Crew whole_block() {
  return {threadIdx.x, GATE_THREADS};
}

// Calls visit(row, group) for a thread's share of the channel groups of `rows` rows.
template <typename Visit>
SHARED_INLINE void each_chunk(Crew crew, int rows, const divisor_t &groups, Visit visit) {
#pragma unroll 1
  for (uint32_t next = crew.number; next < rows * groups.value; next += crew.count) {
    uint32_t row = next;
    const int group = split_off(row, groups);
    visit(row, group);
  }
}

struct SeriesTile {
  const series_arguments_t &a;
  const uint32_t shared = shared_start();
  int image, top, left, first_channel;
  int rows, columns, channels;  // Those of the tile's that exist.
  int patch_top, patch_left, patch_pixels;

  __device__ SeriesTile(const series_arguments_t &arguments, uint32_t number) : a(arguments) {
    const window_t &window = a.conv.window;
    const GridPosition place = grid_position(a.tiles, number);
    image = place.image;
    top = place.row * a.tile_rows;
    left = place.column * a.tile_columns.value;
    first_channel = place.channel * a.groups.value;
    rows = min(a.tile_rows, a.conv.out.height - top);
    columns = min(int(a.tile_columns.value), a.conv.out.width - left);
    channels = min(int(a.groups.value) * CHANNEL_GROUP, a.channels - first_channel);
    patch_top = max(window_top(0), 0);
    patch_left = left * window.stride[1] - window.pad_before[1];
    const int patch_end = min(window_top(rows - 1) + window.size[0], a.conv.in.height);
    patch_pixels = max(patch_end - patch_top, 0) * a.patch_columns.value;
  }

  template <typename T = uint4>
  __device__ T *at(int chunk) const {
    return static_cast<T *>(__cvta_shared_to_generic(shared + chunk * CHUNK_BYTES));
  }

  // The first row of the input under the windows of a row of the tile.
  __device__ int window_top(int row) const {
    return (top + row) * a.conv.window.stride[0] - a.conv.window.pad_before[0];
  }

  __device__ int pixels() const {
    return rows * a.tile_columns.value;
  }

  __device__ bool is_in_image(int patch_column) const {
    return uint32_t(patch_left + patch_column) < a.conv.in.width;
  }

  // Which pixel of the whole output one of the tile's is, or UINT32_MAX for none.
  __device__ uint32_t output_pixel(uint32_t pixel) const {
    const int column = split_off(pixel, a.tile_columns);
    const uint32_t place =
        (image * a.conv.out.height + top + pixel) * a.conv.out.width + left + column;
    return pixel < rows && column < columns ? place : UINT32_MAX;
  }

  // Starts copying the patch's `groups` from the input's channel `first` on.
  __device__ void fetch_patch(Crew crew, uint4 *to, const divisor_t &groups, int first) const {
    const image_t &in = a.conv.in;
    each_chunk(crew, patch_pixels, groups, [&](uint32_t pixel, int group) {
      uint32_t row = pixel;
      const int column = split_off(row, a.patch_columns), channel = first + group * CHANNEL_GROUP;
      const bool exists = is_in_image(column) && channel < in.channels;
      const half *from = pixel_at<half>(in, image, patch_top + row, patch_left + column) + channel;
      fetch_chunk(to + pixel * padded_pitch(groups) + group, exists ? from : in.data,
                  exists ? min(in.channels - channel, CHANNEL_GROUP) * sizeof(half) : 0);
    });
  }
};

#endif
