// Attention on tensor cores, in fp16 or TF32, with a running softmax so that the scores are never
// stored. A block owns FLASH_QUERIES queries of one head, 16 to a warp, and takes as many keys at a
// time. Where that would leave most of the GPU idle, the keys are *spread* instead: a block owns 16
// queries, and its warps share out SPREAD_KEYS keys at a time and merge their sums at the end.
#include "kernels/cuda/attention/softmax.cuh"
#include "kernels/cuda/tensor_core.cuh"

namespace {

constexpr int WARPS = FLASH_THREADS / WARP;
constexpr float LOG2_E = 1.44269504f;

// Heads are padded with zeros to WIDTH.
template <typename T, int WIDTH, bool SPREAD>
struct Attention {
  static constexpr int QUERIES = SPREAD ? SPREAD_QUERIES : FLASH_QUERIES;
  static constexpr int TILE = SPREAD ? SPREAD_KEYS : FLASH_QUERIES;
  static constexpr int OWN_KEYS = SPREAD ? TILE / WARPS : TILE;  // A warp's keys in each tile.
  static constexpr int PARTS = OWN_KEYS / 16;
  static constexpr int CHUNK = CHUNK_BYTES / sizeof(T);
  static constexpr int ROW = WIDTH + CHUNK;  // Spreads the rows over the banks.
  static constexpr int CHUNKS = WIDTH / CHUNK;

  struct alignas(2 * sizeof(T)) Pair {
    T x, y;
  };

  const attention_arguments_t &a;
  T *const tiles;  // Two buffers, each with a tile of keys and one of values.
  const int item, head, first_query;
  const int lane = threadIdx.x % WARP;
  const int own_row = SPREAD ? 0 : threadIdx.x / WARP * 16;
  // Whether a tile's keys are in the order of channel_of_tile_row, so that a lane's scores are of
  // eight adjacent keys, whose biases it can load as one vector.
  const bool shuffled = sizeof(T) == sizeof(half) && a.bias_in_groups;
  uint32_t queries[CHUNKS / 2][4];
  float sums[WIDTH / 8][4] = {};
  float peaks[2] = {FIRST_PEAK,
                    FIRST_PEAK};  // The largest score so far in each of the lane's rows.
  float totals[2] = {};

  // A thread owns one chunk of every PASS-th row.
  template <int ROWS>
  __device__ void fetch(T *tile, const view_t &view, int first_row, bool shuffles) const {
    constexpr int PASS = FLASH_THREADS / CHUNKS;
    const int column = threadIdx.x % CHUNKS * CHUNK;
    const int width = max(min(view.shape.dims[3] - column, CHUNK), 0);
    const T *start = static_cast<const T *>(view.data) +
                     (item * view.strides[0] + head * view.strides[1] + (width ? column : 0));
    const auto each_chunk = [&](auto copy) {
      for (int i = 0; i < ROWS; i += PASS) {
        const int row = i + threadIdx.x / CHUNKS;
        if (ROWS < PASS && row >= ROWS) break;
        const int source = first_row + (shuffles ? channel_of_tile_row(row) : row);
        const bool exists = source < view.shape.dims[2];
        copy(tile + row * ROW + column, start + (exists ? source * view.strides[2] : 0),
             exists ? width : 0);
      }
    };
    if (a.aligned) {
      each_chunk([](T *to, const T *from, int count) { fetch_chunk(to, from, count * sizeof(T)); });
      return;
    }
    each_chunk([](T *to, const T *from, int count) {
      for (int c = 0; c < CHUNK; c++) to[c] = c < count ? from[c] : T{};
    });
  }

  // The biases of one of the lane's two queries. Places past the last query repeat that one.
  __device__ const T *bias_line(int row) const {
    const view_t &bias = a.bias;
    const int query = min(first_query + own_row + lane / 4 + row * 8, bias.shape.dims[2] - 1);
    return static_cast<const T *>(bias.data) +
           (item * bias.strides[0] + head * bias.strides[1] + query * bias.strides[2]);
  }

  // For each 32 shuffled keys, a vector for each of the lane's queries.
  using Biases = uint4[PARTS];

  __device__ void load_biases(Biases &biases, int first_key) const {
    const int last_group = (a.bias.shape.dims[3] - 1) / CHANNEL_GROUP * CHANNEL_GROUP;
    EACH_OF(PARTS) {
      const int key = min(first_key + i / 2 * 32 + lane % 4 * CHANNEL_GROUP, last_group);
      biases[i] = *reinterpret_cast<const uint4 *>(bias_line(i % 2) + key);
    }
  }

  __device__ void add_biases(float (&scores)[PARTS * 2][4], const Biases &biases) const {
#pragma unroll
    for (int k = 0; k < PARTS; k++) {
      const Group terms = group_in<half>({biases[k]});
      EACH_OF(CHANNEL_GROUP) scores[k / 2 * 4 + i / 2][k % 2 * 2 + i % 2] += terms.at[i] * LOG2_E;
    }
  }

  // For a bias of any strides. Places past the last key repeat that one.
  __device__ void add_bias(float (&scores)[PARTS * 2][4], int first_key) const {
    const view_t &bias = a.bias;
#pragma unroll
    for (int row = 0; row < 2; row++) {
      const T *line = bias_line(row);
      EACH_OF(PARTS * 4) {
        const int key = min(first_key + i / 2 * 8 + lane % 4 * 2 + i % 2, bias.shape.dims[3] - 1);
        const float term = line[key * bias.strides[3]];
        scores[i / 2][row * 2 + i % 2] +=
            (sizeof(T) == sizeof(half) ? term : usable_bias(term)) * LOG2_E;
      }
    }
  }

  // Scores the queries against the first `count` rows of `keys`, scaled for exp2.
  __device__ void score(float (&scores)[PARTS * 2][4], const T *keys, int count) const {
    keys += (lane / 16 * 8 + lane % 8) * ROW + lane / 8 % 2 * CHUNK;
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
#pragma unroll
      for (int k = 0; k < CHUNKS / 2; k++) {
        if (part * 16 >= count) break;
        uint32_t from_keys[4];
        load_rounded_fragments(from_keys, keys + part * 16 * ROW + k * 2 * CHUNK);
        TensorCores<T>::add(scores[part * 2], queries[k], from_keys[0], from_keys[1]);
        TensorCores<T>::add(scores[part * 2 + 1], queries[k], from_keys[2], from_keys[3]);
      }
    }
    for (int i = 0; i < PARTS * 8; i++) scores[i / 4][i % 4] *= a.scale * LOG2_E;
  }

  __device__ void hide_keys_from(float (&scores)[PARTS * 2][4], int count) const {
    const int left = count - lane % 4 * (shuffled ? CHANNEL_GROUP : 2);
    for (int i = 0; i < PARTS * 8; i++) {
      const int row = i / 4 * 8 + i % 2;
      if ((shuffled ? channel_of_tile_row(row) : row) >= left) scores[i / 4][i % 4] = -INFINITY;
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

  // A lane's weights are of two adjacent keys, where a product takes them to be four apart. The
  // order of a sum's terms is free, so the values are read to match.
  __device__ void add_values(const float (&weights)[PARTS * 2][4], const float *values, int count) {
    const auto rounded = [](float x) { return TensorCores<float>::rounded(__float_as_uint(x)); };
#pragma unroll
    for (int block = 0; block < PARTS * 2; block++) {
      if (block * 8 >= count) break;
      const float *w = weights[block];
      const uint32_t from_weights[] = {rounded(w[0]), rounded(w[2]), rounded(w[1]), rounded(w[3])};
      const float *own = values + (block * 8 + lane % 4 * 2) * ROW + lane / 4;
      EACH_OF(WIDTH / 8) {
        TensorCores<float>::add(sums[i], from_weights, rounded(own[i * 8]),
                                rounded(own[ROW + i * 8]));
      }
    }
  }

  __device__ void store(int first_row) const {
    const view_t &out = a.out;
#pragma unroll
    for (int i = 0; i < 2; i++) {
      const float scale = inverse_of_total(a, quad_reduce(REDUCTION_SUM, totals[i]));
      const int row = first_row + i * 8 + lane / 4;
      if (row >= out.shape.dims[2]) continue;
      T *to = static_cast<T *>(out.data) + item * out.strides[0] + head * out.strides[1] +
              row * out.strides[2];
#pragma unroll
      for (int block = 0; block < WIDTH / 8; block++) {
        const int column = block * 8 + lane % 4 * 2;
        const Pair pair = {sums[block][i * 2] * scale, sums[block][i * 2 + 1] * scale};
        if (a.aligned && column + 1 < out.shape.dims[3]) {
          *reinterpret_cast<Pair *>(to + column) = pair;
          continue;
        }
        if (column < out.shape.dims[3]) to[column] = pair.x;
        if (column + 1 < out.shape.dims[3]) to[column + 1] = pair.y;
      }
    }
  }

  __device__ T *keys_for(int first) const {
    return tiles + first / TILE % 2 * 2 * TILE * ROW;
  }

  __device__ void fetch_keys_and_values(int first) const {
    fetch<TILE>(keys_for(first), a.keys, first, shuffled);
    fetch<TILE>(keys_for(first) + TILE * ROW, a.values, first, shuffled);
    commit_fetches();
  }

  // Takes in the warp's keys of a tile, from key `first` on, of which `count` are left in all.
  __device__ void attend_to(int first, int count, const Biases &biases) {
    const T *keys = keys_for(first) + first % TILE * ROW;
    const int rows = shuffled ? (count + 31) & ~31 : count;
    float scores[PARTS * 2][4] = {};
    score(scores, keys, rows);
    if (shuffled) {
      add_biases(scores, biases);
    } else if (a.bias.data) {
      add_bias(scores, first);
    }
    if (count < OWN_KEYS) hide_keys_from(scores, count);
    weigh(scores);
    add_values(scores, keys + TILE * ROW, rows);
  }

  // Leaves with the first warp what all the warps have summed.
  __device__ void merge_warps() {
    constexpr int VECTORS = WIDTH / 8 + 1;
    float4 *const lanes_own = reinterpret_cast<float4 *>(tiles) + lane;
    __syncthreads();
    float4 *to = lanes_own + threadIdx.x / WARP * VECTORS * WARP;
    to[0] = {peaks[0], peaks[1], totals[0], totals[1]};
    EACH_OF(WIDTH / 8) to[(i + 1) * WARP] = {sums[i][0], sums[i][1], sums[i][2], sums[i][3]};
    __syncthreads();
    for (int warp = 1; warp < WARPS && threadIdx.x < WARP; warp++) {
      const float4 *from = lanes_own + warp * VECTORS * WARP;
      const float *theirs = &from->x;
      float kept[2], taken[2];
      EACH_OF(2) {
        const float peak = fmaxf(peaks[i], theirs[i]);
        kept[i] = fast_exp2(peaks[i] - peak);
        taken[i] = fast_exp2(theirs[i] - peak);
        peaks[i] = peak;
        totals[i] = totals[i] * kept[i] + theirs[2 + i] * taken[i];
      }
      EACH_OF(WIDTH / 8) {
        const float4 part = from[(i + 1) * WARP];
        const float terms[] = {part.x, part.y, part.z, part.w};
        for (int k = 0; k < 4; k++) sums[i][k] = sums[i][k] * kept[k / 2] + terms[k] * taken[k / 2];
      }
    }
  }

  __device__ void run() {
    const int own_key = SPREAD ? threadIdx.x / WARP * OWN_KEYS : 0;
    fetch<QUERIES>(keys_for(TILE), a.queries, first_query, false);
    fetch_keys_and_values(0);
    Biases biases = {};
    if (shuffled) load_biases(biases, own_key);
    await_fetches<0>();
    __syncthreads();
    for (int k = 0; k < CHUNKS / 2; k++) {
      load_rounded_fragments(
          queries[k], keys_for(TILE) + (own_row + lane % 16) * ROW + (2 * k + lane / 16) * CHUNK);
    }
    for (int first = 0, count; (count = a.keys.shape.dims[2] - first) > 0; first += TILE) {
      if (shuffled && first) load_biases(biases, first + own_key);
      await_fetches<0>();
      __syncthreads();
      if (count > TILE) fetch_keys_and_values(first + TILE);
      if (first_query + own_row < a.out.shape.dims[2] && own_key < count) {
        attend_to(first + own_key, count - own_key, biases);
      }
    }
    if (SPREAD) merge_warps();
    if (!SPREAD || threadIdx.x < WARP) store(first_query + own_row);
  }
};

template <int WIDTH, typename T = half, bool SPREAD = false>
SHARED_INLINE void attend(const attention_arguments_t &a, int block) {
  using Own = Attention<T, WIDTH, SPREAD>;
  extern __shared__ uint4 shared[];
  const int blocks_per_head = (a.out.shape.dims[2] + Own::QUERIES - 1) / Own::QUERIES;
  const int head = block / blocks_per_head;
  await_earlier_kernels();
  Own{a, reinterpret_cast<T *>(shared), head / a.out.shape.dims[1], head % a.out.shape.dims[1],
      block % blocks_per_head * Own::QUERIES}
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

RAGGED_KERNEL(flash_attention_32_tf32, attention_arguments_t, FLASH_THREADS, 4) {
  attend<32, float>(a, block.number);
}

RAGGED_KERNEL(flash_attention_64_tf32, attention_arguments_t, FLASH_THREADS, 3) {
  attend<64, float>(a, block.number);
}

EAGER_KERNEL(spread_attention_32, attention_arguments_t, FLASH_THREADS, 3) {
  attend<32, half, true>(a, blockIdx.x);
}

EAGER_KERNEL(spread_attention_64, attention_arguments_t, FLASH_THREADS, 3) {
  attend<64, half, true>(a, blockIdx.x);
}
