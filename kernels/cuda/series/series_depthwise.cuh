// The depthwise layer of a series. A thread takes two channels of a strip of SERIES_STRIP columns,
// so that it loads each input once for a whole row of taps.
#ifndef TARN_KERNELS_CUDA_SERIES_SERIES_DEPTHWISE_CUH
#define TARN_KERNELS_CUDA_SERIES_SERIES_DEPTHWISE_CUH

#include "kernels/cuda/series/series_tile.cuh"

struct Depthwise {
  static constexpr int GROUP_PAIRS = CHANNEL_GROUP / 2;
  using Strip = float[2 * SERIES_STRIP];

  const SeriesTile &tile;
  float *const biases;
  const series_arguments_t &a = tile.a;
  const window_t &window = a.conv.window;
  const int pitch = padded_pitch(a.groups) * GROUP_PAIRS;

  __device__ void fetch_taps(Crew crew) const {
    const int all_groups = (a.channels + CHANNEL_GROUP - 1) / CHANNEL_GROUP;
    const uint4 *from = static_cast<const uint4 *>(a.depthwise.weights);
    each_chunk(crew, window.size[0] * window.size[1], a.groups, [&](int tap, int group) {
      const int own = tile.first_channel / CHANNEL_GROUP + group;
      fetch_whole_chunk(tile.at(a.at.taps) + tap * a.groups.value + group,
                        from + tap * all_groups + min(own, all_groups - 1), true);
    });
  }

  template <int SIZE, int STRIDE>
  __device__ void add_rows_of_taps(Strip &sums, const half2 *in, const half2 *taps,
                                   int rows) const {
#pragma unroll 1
    for (; rows > 0; rows--, in += a.patch_columns.value * pitch, taps += SIZE * a.pairs.value) {
      float2 weights[SIZE];
      EACH_OF(SIZE) weights[i] = __half22float2(taps[i * a.pairs.value]);
#pragma unroll
      for (int column = 0; column < (SERIES_STRIP - 1) * STRIDE + SIZE; column++) {
        const float2 value = __half22float2(in[column * pitch]);
        EACH_OF(SERIES_STRIP) {
          const int tap = column - i * STRIDE;
          if (tap < 0 || tap >= SIZE) continue;
          sums[2 * i] += value.x * weights[tap].x;
          sums[2 * i + 1] += value.y * weights[tap].y;
        }
      }
    }
  }

  __device__ void filter_strip(Strip &sums, int row, int column, int pair) const {
    const float2 bias = reinterpret_cast<const float2 *>(biases)[pair];
    EACH_OF(2 * SERIES_STRIP) sums[i] = i % 2 ? bias.y : bias.x;
    const int top = tile.window_top(row), first = max(top, 0);
    const int rows = min(top + window.size[0], a.conv.in.height) - first;
    const half2 *in =
        tile.at<half2>(a.at.patch) + pair +
        ((first - tile.patch_top) * a.patch_columns.value + column * window.stride[1]) * pitch;
    const half2 *taps =
        tile.at<half2>(a.at.taps) + pair + (first - top) * window.size[1] * a.pairs.value;
    if (window.stride[1] == 1) {
      window.size[1] == 3 ? add_rows_of_taps<3, 1>(sums, in, taps, rows)
                          : add_rows_of_taps<5, 1>(sums, in, taps, rows);
    } else {
      window.size[1] == 3 ? add_rows_of_taps<3, 2>(sums, in, taps, rows)
                          : add_rows_of_taps<5, 2>(sums, in, taps, rows);
    }
    activate_briefly(a.depthwise.epilogue, sums);
  }

  static __device__ void store(const Strip &values, int count, half2 *to, int step) {
    EACH_OF(SERIES_STRIP) {
      if (i < count) to[i * step] = __floats2half2_rn(values[2 * i], values[2 * i + 1]);
    }
  }

  static __device__ float2 total_of(const Strip &values, int count) {
    float2 total = {};
    EACH_OF(SERIES_STRIP) {
      if (i < count) total = {total.x + values[2 * i], total.y + values[2 * i + 1]};
    }
    return total;
  }

  // The last layer of a series writes the output. For a gate, each strip leaves its sums too.
  __device__ void run() const {
    const image_t &out = a.conv.out;
    each_chunk(whole_block(), tile.rows * a.strips.value, a.pairs, [&](uint32_t strip, int pair) {
      uint32_t row = strip;
      const int column = split_off(row, a.strips) * SERIES_STRIP, count = tile.columns - column;
      if (pair / GROUP_PAIRS * CHANNEL_GROUP >= tile.channels) return;
      Strip values;
      filter_strip(values, row, column, pair);
      if (a.gate.weights) {
        tile.at<float2>(a.at.sums)[strip * a.pairs.value + pair] = total_of(values, count);
      }
      if (a.gate.weights || a.conv.filter) {
        const int pixel = row * a.tile_columns.value + column;
        store(values, count, tile.at<half2>(a.at.filtered) + pixel * pitch + pair, pitch);
      } else {
        half *to = pixel_at<half>(out, tile.image, tile.top + row, tile.left + column);
        store(values, count, reinterpret_cast<half2 *>(to + tile.first_channel) + pair,
              out.pitch / 2);
      }
    });
  }
};

#endif
