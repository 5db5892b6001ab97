// fp16 attention on tensor cores, with a running softmax so that the scores are never stored. A
// block owns FLASH_QUERIES queries of one head, 16 to a warp, and takes as many keys at a time.
#include "kernels/cuda/tensor_core.cuh"

namespace {

constexpr int TILE = FLASH_QUERIES;
constexpr int PARTS = TILE / 16;

// Heads are padded with zeros to WIDTH.
template <int WIDTH>
struct Attention {
  static constexpr int ROW = WIDTH + CHANNEL_GROUP;  // Spreads the rows over the banks.
  static constexpr int CHUNKS = WIDTH / CHANNEL_GROUP;

  const attention_arguments_t &a;
  half *const tiles;  // Two buffers, each with a tile of keys and one of values.
  const int item, head, first_query;
  const int lane = threadIdx.x % WARP;
  uint32_t queries[WIDTH / 16][4];
  float sums[WIDTH / 8][4] = {};
  // The largest score so far in each of the lane's rows. It starts finite, so that subtracting
  // gives no NaN.
  float peaks[2] = {-3e38f, -3e38f};
  float totals[2] = {};

  // A thread owns one chunk of every PASS-th row.
  __device__ void fetch(half *tile, const view_t &view, int first_row) const {
    constexpr int PASS = FLASH_THREADS / CHUNKS;
    const int column = threadIdx.x % CHUNKS * CHANNEL_GROUP;
    const int width = max(min(view.shape.dims[3] - column, CHANNEL_GROUP), 0);
    const half *start = static_cast<const half *>(view.data) +
                        (item * view.strides[0] + head * view.strides[1] + (width ? column : 0));
    const auto each_chunk = [&](auto copy) {
      for (int i = 0; i < TILE; i += PASS) {
        const int row = i + threadIdx.x / CHUNKS;
        const bool exists = first_row + row < view.shape.dims[2];
        copy(tile + row * ROW + column, start + (exists ? (first_row + row) * view.strides[2] : 0),
             exists ? width : 0);
      }
    };
    if (a.aligned) {
      each_chunk([](half *to, const half *from, int count) {
        fetch_chunk(to, from, count * sizeof(half));
      });
      return;
    }
    each_chunk([](half *to, const half *from, int count) {
      for (int c = 0; c < CHANNEL_GROUP; c++) to[c] = c < count ? from[c] : half{};
    });
  }

  // Scores the queries against a tile of keys, scaled for exp2. Keys past `count` get minus
  // infinity.
  __device__ void score(float (&scores)[PARTS * 2][4], const half *keys, int count) const {
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
#pragma unroll
      for (int k = 0; k < WIDTH / 16; k++) {
        if (part * 16 >= count) break;
        uint32_t from_keys[4];
        load_fragments(from_keys,
                       keys + (part * 16 + lane / 16 * 8 + lane % 8) * ROW + k * 16 + (lane & 8));
        multiply_add(scores[part * 2], queries[k], from_keys[0], from_keys[1]);
        multiply_add(scores[part * 2 + 1], queries[k], from_keys[2], from_keys[3]);
      }
    }
    for (int i = 0; i < PARTS * 8; i++) scores[i / 4][i % 4] *= a.scale * 1.44269504f;
    if (count >= TILE) return;
    for (int i = 0; i < PARTS * 8; i++) {
      if (i / 4 * 8 + i % 2 >= count - lane % 4 * 2) scores[i / 4][i % 4] = -INFINITY;
    }
  }

  // Turns scores into weights, and fades what was summed under a lower peak.
  __device__ void weigh(float (&scores)[PARTS * 2][4]) {
#pragma unroll
    for (int row = 0; row < 2; row++) {
      float peak = peaks[row];
      for (auto &block : scores) peak = fmaxf(peak, fmaxf(block[row * 2], block[row * 2 + 1]));
      peak = quad_reduce(REDUCTION_MAX, peak);
      const float fade = fast_exp2(peaks[row] - peak);
      peaks[row] = peak;
      totals[row] *= fade;
      for (int i = row * 2; i < row * 2 + 2; i++) {
        for (auto &block : sums) block[i] *= fade;
        for (auto &block : scores) totals[row] += block[i] = fast_exp2(block[i] - peak);
      }
    }
  }

  __device__ void add_values(const float (&weights)[PARTS * 2][4], const half *values, int count) {
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
      if (part * 16 >= count) break;
      uint32_t from_weights[4];
      for (int i = 0; i < 4; i++) {
        const float *pair = &weights[part * 2 + i / 2][i % 2 * 2];
        from_weights[i] = packed_halves(pair[0], pair[1]);
      }
#pragma unroll
      for (int k = 0; k < WIDTH / 16; k++) {
        uint32_t from_values[4];
        load_transposed_fragments(from_values,
                                  values + (part * 16 + lane % 16) * ROW + k * 16 + lane / 16 * 8);
        multiply_add(sums[k * 2], from_weights, from_values[0], from_values[1]);
        multiply_add(sums[k * 2 + 1], from_weights, from_values[2], from_values[3]);
      }
    }
  }

  __device__ void store(int first_row) const {
    const view_t &out = a.out;
#pragma unroll
    for (int i = 0; i < 2; i++) {
      const float scale = 1 / quad_reduce(REDUCTION_SUM, totals[i]);
      const int row = first_row + i * 8 + lane / 4;
      if (row >= out.shape.dims[2]) continue;
      half *to = static_cast<half *>(out.data) + item * out.strides[0] + head * out.strides[1] +
                 row * out.strides[2];
#pragma unroll
      for (int block = 0; block < WIDTH / 8; block++) {
        const int column = block * 8 + lane % 4 * 2;
        const half2 pair =
            __floats2half2_rn(sums[block][i * 2] * scale, sums[block][i * 2 + 1] * scale);
        if (a.aligned && column + 1 < out.shape.dims[3]) {
          *reinterpret_cast<half2 *>(to + column) = pair;
          continue;
        }
        if (column < out.shape.dims[3]) to[column] = pair.x;
        if (column + 1 < out.shape.dims[3]) to[column + 1] = pair.y;
      }
    }
  }

  __device__ half *keys_for(int first) const {
    return tiles + first / TILE % 2 * 2 * TILE * ROW;
  }

  __device__ void fetch_keys_and_values(int first) const {
    fetch(keys_for(first), a.keys, first);
    fetch(keys_for(first) + TILE * ROW, a.values, first);
    commit_fetches();
  }

  __device__ void run() {
    const int own_row = threadIdx.x / WARP * 16;
    fetch(keys_for(TILE), a.queries, first_query);
    fetch_keys_and_values(0);
    await_fetches<0>();
    __syncthreads();
    for (int k = 0; k < WIDTH / 16; k++) {
      load_fragments(queries[k],
                     keys_for(TILE) + (own_row + lane % 16) * ROW + k * 16 + lane / 16 * 8);
    }
    for (int first = 0, count; (count = a.keys.shape.dims[2] - first) > 0; first += TILE) {
      await_fetches<0>();
      __syncthreads();
      if (count > TILE) fetch_keys_and_values(first + TILE);
      if (first_query + own_row >= a.out.shape.dims[2]) continue;
      float scores[PARTS * 2][4] = {};
      score(scores, keys_for(first), count);
      weigh(scores);
      add_values(scores, keys_for(first) + TILE * ROW, count);
    }
    store(first_query + own_row);
  }
};

template <int WIDTH>
SHARED_INLINE void attend(const attention_arguments_t &a, int block) {
  extern __shared__ uint4 shared[];
  const int blocks_per_head = (a.out.shape.dims[2] + TILE - 1) / TILE;

  const int head = block / blocks_per_head;
  await_earlier_kernels();
  Attention<WIDTH>{a, reinterpret_cast<half *>(shared), head / a.out.shape.dims[1],
                   head % a.out.shape.dims[1], block % blocks_per_head * TILE}
      .run();
}

}  // namespace

RAGGED_KERNEL(flash_attention_16, attention_arguments_t, FLASH_THREADS, 4) {
  attend<16>(a, block.number);
}

RAGGED_KERNEL(flash_attention_32, attention_arguments_t, FLASH_THREADS, 4) {
  attend<32>(a, block.number);
}

RAGGED_KERNEL(flash_attention_64, attention_arguments_t, FLASH_THREADS, 4) {
  attend<64>(a, block.number);
}

RAGGED_KERNEL(flash_attention_128, attention_arguments_t, FLASH_THREADS, 2) {
  attend<128>(a, block.number);
}
