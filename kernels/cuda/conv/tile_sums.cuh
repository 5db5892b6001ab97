// How a block shares out a tile of a dense convolution among its warps, and ends it.
//
// Where a tile is too small to give every warp its own sums, *layers* of warps share out the depth.
// And where there are too few tiles to fill the GPU, the depth is cut into *slices* too, of which
// blockIdx.y chooses one. The blocks then store bare sums, and a second kernel adds those up.
#ifndef TARN_KERNELS_CUDA_CONV_TILE_SUMS_CUH
#define TARN_KERNELS_CUDA_CONV_TILE_SUMS_CUH

#include "kernels/cuda/tensor_core.cuh"

template <typename T, int PIXELS, int OUTPUTS, int WARPS_DOWN, int WARPS_ACROSS, int WARPS_DEEP>
struct TileSums : ConvSums<OUTPUTS / WARPS_ACROSS, PIXELS / WARPS_DOWN / 16, T> {
  static constexpr int LAYER_THREADS = WARPS_DOWN * WARPS_ACROSS * WARP;
  static constexpr int THREADS = LAYER_THREADS * WARPS_DEEP;
  // A warp owns this many blocks of 16 pixels by 8 channels.
  static constexpr int DOWN = PIXELS / WARPS_DOWN / 16;
  static constexpr int ACROSS = OUTPUTS / WARPS_ACROSS / 8;
  static constexpr int ADDING_BYTES = (WARPS_DEEP - 1) * PIXELS * OUTPUTS * sizeof(float);
  static_assert(ACROSS % 4 == 0);

  static __device__ int warp_layer() {
    return WARPS_DEEP > 1 ? threadIdx.x / LAYER_THREADS : 0;
  }

  static __device__ int warp_pixel() {
    return threadIdx.x % LAYER_THREADS / WARP / WARPS_ACROSS * DOWN * 16;
  }

  static __device__ int warp_channel() {
    return threadIdx.x / WARP % WARPS_ACROSS * ACROSS * 8;
  }

  static __device__ bool is_sliced(const sliced_conv_arguments_t &arguments) {
    return PIXELS * OUTPUTS <= MOST_SLICED_SUMS && arguments.partials;
  }

  // Whether this warp's sums start from the bias and the residual, and become the output.
  static __device__ bool has_terms(const sliced_conv_arguments_t &arguments) {
    return !warp_layer() && !is_sliced(arguments);
  }

  // With few blocks, the stages alone would keep too few of the weights on their way. This asks
  // for `count` chunks from `first` on, of the weights of each of the tile's outputs.
  static __device__ void warm_filter(const sliced_conv_arguments_t &arguments, int first_channel,
                                     int first, int count) {
    constexpr int LINE_CHUNKS = 128 / CHUNK_BYTES, MOST_LINES = 4096;
    const conv_arguments_t &a = arguments.conv;
    const int lines = count / LINE_CHUNKS, output = first_channel + threadIdx.x % OUTPUTS;
    if (WARPS_DEEP == 1 && !is_sliced(arguments)) return;
    if (lines * OUTPUTS > MOST_LINES || output >= a.out.channels) return;
    const uint4 *row =
        static_cast<const uint4 *>(a.filter) + (output * arguments.depth_chunks + first);
#pragma unroll 1
    for (int line = threadIdx.x / OUTPUTS; line < lines; line += THREADS / OUTPUTS) {
      prefetch_to_l2(row + line * LINE_CHUNKS);
    }
  }

  // Adds the products of two chunks of depth. pixels(i) is this lane's row of its i-th 16 pixels,
  // and filter(j) that of the 16 outputs from the j-th, as load_fragments takes them.
  template <typename Pixels, typename Filter>
  __device__ void multiply(Pixels pixels, Filter filter) {
    uint32_t from_pixels[DOWN][4];
    EACH_OF(DOWN) load_rounded_fragments(from_pixels[i], reinterpret_cast<const T *>(pixels(i)));
#pragma unroll
    for (int j = 0; j < ACROSS; j += 2) {
      uint32_t from_filter[4];
      load_rounded_fragments(from_filter, reinterpret_cast<const T *>(filter(j * 8)));
      EACH_OF(DOWN) {
        float *block = this->at + (i * ACROSS + j) * 4;
        TensorCores<T>::add(block, from_pixels[i], from_filter[0], from_filter[1]);
        TensorCores<T>::add(block + 4, from_pixels[i], from_filter[2], from_filter[3]);
      }
    }
  }

  // Leaves the totals with the first layer of warps. It overwrites ADDING_BYTES of `shared`.
  __device__ void add_layers(void *shared) {
    constexpr int COUNT = DOWN * ACROSS * 4;
    if (WARPS_DEEP == 1) return;
    float *own = static_cast<float *>(shared) + threadIdx.x % LAYER_THREADS;
    __syncthreads();
    if (warp_layer()) {
      EACH_OF(COUNT) own[((warp_layer() - 1) * COUNT + i) * LAYER_THREADS] = this->at[i];
    }
    __syncthreads();
    for (int layer = 0; layer < WARPS_DEEP - 1 && !warp_layer(); layer++) {
      EACH_OF(COUNT) this->at[i] += own[(layer * COUNT + i) * LAYER_THREADS];
    }
  }

  // Stores the totals, as the output or as a slice's sums. `place` is as for store_at.
  template <typename Place>
  __device__ void end(const sliced_conv_arguments_t &arguments, Place place, int first_channel) {
    const conv_arguments_t &a = arguments.conv;
    const int pitch = (a.out.channels + CHANNEL_GROUP - 1) / CHANNEL_GROUP * CHANNEL_GROUP;
    if (has_terms(arguments)) this->finish(a, place, first_channel + warp_channel());
    if (is_sliced(arguments) && !warp_layer()) {
      this->store_to(arguments.partials + blockIdx.y * a.grid.count * pitch, pitch, a, place,
                     first_channel + warp_channel());
    }
  }
};

#endif
