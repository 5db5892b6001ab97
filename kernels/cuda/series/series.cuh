// A series that has a depthwise layer, in fp16. A block takes one tile through all the layers, in
// shared memory, and expands the margin of its patch for itself. A gate needs the sums of the whole
// image, which the image's blocks pass to each other by an `Exchange`.
#ifndef TARN_KERNELS_CUDA_SERIES_SERIES_CUH
#define TARN_KERNELS_CUDA_SERIES_SERIES_CUH

#include "kernels/cuda/gate_layers.cuh"
#include "kernels/cuda/series/series_depthwise.cuh"
#include "kernels/cuda/series/series_pointwise.cuh"

// The exchange for an image that is one tile.
struct NoExchange {
  __device__ void open(const series_arguments_t &) {}

  // Returns once all the image's blocks have opened.
  __device__ void await_others() {}

  // Puts four floats at a place in the inbox of the image's block number `to`.
  __device__ void send(int to, float *place, const float (&values)[4]) {
    if (!to) EACH_OF(4) place[i] = values[i];
  }

  __device__ void await_inbox() {
    __syncthreads();
  }
};

template <typename Exchange>
struct Series {
  const series_arguments_t &a;
  const SeriesTile tile;
  const int pitch = padded_pitch(a.groups);
  const int room_for_biases = (a.groups.value * CHANNEL_GROUP + 31) / 32 * 32;
  Exchange exchange;

  __device__ Pointwise<1> expansion() const {
    return {a.input_groups, tile.at(a.at.expansion), tile.at<float>(a.at.biases), tile.channels};
  }

  __device__ Depthwise depthwise() const {
    return {tile, tile.at<float>(a.at.biases) + room_for_biases};
  }

  __device__ GateLayers<half> gate() const {
    return {a.gate, tile.at(a.at.gate), tile.at<float>(a.at.patch),
            tile.at<float>(a.at.gate_values)};
  }

  __device__ Pointwise<2> projection() const {
    return {a.groups, tile.at(a.at.projection), tile.at<float>(a.at.biases) + 2 * room_for_biases,
            a.conv.out.channels};
  }

  // Setting out on a fetch costs a warp more than its share of it does, so each layer has a quarter
  // of the block. The first two quarters also fetch the patch, and only they are waited for.
  __device__ void fetch() const {
    constexpr uint32_t QUARTER = GATE_THREADS / 4;
    const Crew crew = {threadIdx.x % QUARTER, QUARTER};
    const bool expands = a.expansion.weights;
    if (threadIdx.x >= 2 * QUARTER) {
      if (threadIdx.x < 3 * QUARTER && a.conv.filter) {
        projection().fetch(crew, a.conv.filter, a.conv.bias, 0);
      }
      if (threadIdx.x >= 3 * QUARTER && a.gate.weights) gate().fetch(crew);
      commit_fetches();
      await_earlier_kernels();
      return;
    }
    if (threadIdx.x >= QUARTER) {
      depthwise().fetch_taps(crew);
      fetch_biases(crew, depthwise().biases, a.depthwise.bias + tile.first_channel, tile.channels);
    } else if (expands) {
      expansion().fetch(crew, a.expansion.weights, a.expansion.bias, tile.first_channel);
    }
    await_earlier_kernels();
    tile.fetch_patch({threadIdx.x, 2 * QUARTER}, tile.at(expands ? a.at.input : a.at.patch),
                     a.input_groups, expands ? 0 : tile.first_channel);
    commit_fetches();
    await_fetches<0>();
  }

  __device__ void expand() const {
    const uint32_t lane = threadIdx.x % WARP;
    expansion().run(tile.at(a.at.input), tile.patch_pixels, a.expansion_parts, [&](uint32_t first) {
      uint32_t masks[2], places[2];
      EACH_OF(2) {
        uint32_t pixel = first + i * 8 + lane / 4;
        places[i] = a.at.patch + pixel * pitch + lane % 4;
        masks[i] = tile.is_in_image(split_off(pixel, a.patch_columns)) ? ~0U : 0;
      }
      const uint32_t rows_left = tile.patch_pixels - first;
      return [=](ConvSums<32> &sums, uint32_t first_output) {
        activate_briefly(a.expansion.epilogue, sums.at);
        const uint32_t group = first_output / CHANNEL_GROUP;
        EACH_OF(2) {
          const auto pair = [&](int c) {
            return packed_halves(sums.sum_at(i, 0, c), sums.sum_at(i, 0, c + 1)) & masks[i];
          };
          store_shared_if(group + lane % 4 < a.groups.value && i * 8 + lane / 4 < rows_left,
                          tile.at(places[i] + group), {pair(0), pair(2), pair(4), pair(6)});
        }
      };
    });
  }

  // Eight lanes add up four channels over the strips, and each sends them to one block.
  __device__ void send_sums(int own) {
    constexpr int LANES = HOPPER_MOST_CLUSTER;
    const int quads = a.groups.value * 2, lane = threadIdx.x % LANES;
#pragma unroll 1
    for (int first = threadIdx.x / WARP * (WARP / LANES); first < quads;
         first += GATE_THREADS / LANES) {
      const int quad = first + threadIdx.x % WARP / LANES;
      float totals[4] = {};
#pragma unroll 2
      for (int strip = lane; quad < quads && strip < tile.rows * a.strips.value; strip += LANES) {
        const float4 terms = *tile.at<float4>(a.at.sums + strip * quads + quad);
        EACH_OF(4) totals[i] += (&terms.x)[i];
      }
      for (int distance = LANES / 2; distance; distance /= 2) {
        EACH_OF(4) totals[i] += __shfl_xor_sync(WHOLE_WARP, totals[i], distance);
      }
      if (quad < quads) {
        exchange.send(lane, tile.at<float>(a.at.inbox + own * quads + quad), totals);
      }
    }
  }

  __device__ void squeeze(uint32_t number) {
    const int tiles = a.tiles.rows.value * a.tiles.columns.value;
    const int channels = a.groups.value * CHANNEL_GROUP;
    exchange.await_others();
    send_sums(number - tile.image * tiles);
    exchange.await_inbox();
#pragma unroll 1
    for (int channel = threadIdx.x; channel < channels; channel += GATE_THREADS) {
      float total = 0;
      EACH_OF(HOPPER_MOST_CLUSTER) {
        if (i < tiles) total += tile.at<float>(a.at.inbox)[i * channels + channel];
      }
      gate().set_total(channel, total);
    }
  }

  __device__ void excite() const {
    each_chunk(whole_block(), tile.pixels(), a.groups, [&](int pixel, int group) {
      half *held = tile.at<half>(a.at.filtered + pixel * pitch + group);
      const Group gates = load_group(gate().gates + group * CHANNEL_GROUP);
      Group values = load_group(held);
      EACH_OF(CHANNEL_GROUP) values.at[i] *= gates.at[i];
      if (a.conv.filter) return store_group(held, values);
      const uint32_t place = tile.output_pixel(pixel);
      half *out = static_cast<half *>(a.conv.out.data) + group * CHANNEL_GROUP;
      if (place != UINT32_MAX) store_group(out + place * a.conv.out.pitch, values);
    });
  }

  __device__ void project() const {
    projection().run(tile.at(a.at.filtered), tile.pixels(), a.projection_parts, [&](int first) {
      const int quad = threadIdx.x % WARP / 4;
      const uint32_t upper = tile.output_pixel(first + quad);
      const uint32_t lower = tile.output_pixel(first + quad + 8);
      return [=](ConvSums<32> &sums, int first_output) {
        const auto place = [=](int row) { return row < 8 ? upper : lower; };
        sums.add_first(a.conv, place, first_output);
        activate_briefly(a.conv.epilogue, sums.at);
        sums.store_at(a.conv, place, first_output);
      };
    });
  }

  __device__ void run(uint32_t number) {
    exchange.open(a);
    fetch();
    __syncthreads();
    if (a.expansion.weights) {
      expand();
      __syncthreads();
    }
    depthwise().run();
    await_fetches<0>();
    if (a.gate.weights) {
      __syncthreads();
      squeeze(number);
      gate().run();
      excite();
    }
    if (a.conv.filter) {
      __syncthreads();
      project();
    }
  }
};

template <typename Exchange>
SHARED_INLINE void run_series(const series_arguments_t &a, Block block) {
  Series<Exchange>{a, SeriesTile(a, block.number)}.run(block.number);
}

#endif
