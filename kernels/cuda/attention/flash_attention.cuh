// Attention on tensor cores, in fp16 or TF32, with a running softmax so that the scores are never
// stored. A block owns FLASH_QUERIES queries of one head, 16 to a warp, and takes as many keys at a
// time. Where that would leave most of the GPU idle, the keys are *spread* instead: a block owns 16
// queries, and its warps share out SPREAD_KEYS keys at a time and merge their sums at the end.
#ifndef TARN_KERNELS_CUDA_ATTENTION_FLASH_ATTENTION_CUH
#define TARN_KERNELS_CUDA_ATTENTION_FLASH_ATTENTION_CUH

#include "kernels/cuda/attention/softmax.cuh"
#include "kernels/cuda/tensor_core.cuh"

// `Products` lays out a tile in shared memory, and multiplies by one. It has:
// - the type T, and the WIDTH to which heads are padded with zeros;
// - ROW and place(row, chunk), in elements, and memory(), where the tiles start;
// - BY_BLOCK, which says that every warp of the block must join in each product;
// - publish(), which follows a thread's fetches;
// - score(scores, queries, keys) and add_values(sums, weights, values).
template <typename Products, bool SPREAD>
struct Attention {
  using T = typename Products::T;
  static constexpr int WIDTH = Products::WIDTH, ROW = Products::ROW;
  static constexpr int WARPS = FLASH_THREADS / WARP;
  static constexpr int QUERIES = SPREAD ? SPREAD_QUERIES : FLASH_QUERIES;
  static constexpr int TILE = SPREAD ? SPREAD_KEYS : FLASH_QUERIES;
  static constexpr int OWN_KEYS = SPREAD ? TILE / WARPS : TILE;  // A warp's keys in each tile.
  static constexpr int FEWEST_KEYS = 32;
  static constexpr int CHUNK = CHUNK_BYTES / sizeof(T);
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

  // In fetching, a thread owns one chunk of every PASS-th row.
  static constexpr int PASS = FLASH_THREADS / CHUNKS;

  // The thread's chunk in the first row of one of the head's matrices.
  struct Source {
    const T *start;
    int width;
  };

  __device__ Source source_in(const view_t &view) const {
    const int column = threadIdx.x % CHUNKS * CHUNK;
    const int width = max(min(view.shape.dims[3] - column, CHUNK), 0);
    return {static_cast<const T *>(view.data) +
                (item * view.strides[0] + head * view.strides[1] + (width ? column : 0)),
            width};
  }

  // Where one of the lane's two queries has its biases. Places past the last query repeat that one.
  __device__ int bias_offset(int row) const {
    const view_t &bias = a.bias;
    const int query = min(first_query + own_row + lane / 4 + row * 8, bias.shape.dims[2] - 1);
    return item * bias.strides[0] + head * bias.strides[1] + query * bias.strides[2];
  }

  const Source from_keys = source_in(a.keys), from_values = source_in(a.values);
  const int bias_offsets[2] = {bias_offset(0), bias_offset(1)};

  template <int ROWS>
  __device__ void fetch(T *tile, const view_t &view, Source source, int first_row,
                        bool shuffles) const {
    constexpr int PASSES = (ROWS + PASS - 1) / PASS;
    const int row = threadIdx.x / CHUNKS;
    if (ROWS < PASS && row >= ROWS) return;
    tile += Products::place(row, threadIdx.x % CHUNKS);
    first_row += shuffles ? channel_of_tile_row(row) : row;
    const auto row_of = [&](int pass) {
      return first_row + (shuffles ? channel_of_tile_row(pass * PASS) : pass * PASS);
    };
    const int rows = source.width ? view.shape.dims[2] : 0;
    if (a.in_whole_chunks) {
      EACH_OF(PASSES) {
        fetch_whole_chunk(tile + i * PASS * ROW, source.start + row_of(i) * view.strides[2],
                          row_of(i) < rows);
      }
      return;
    }
#pragma unroll 1
    for (int pass = 0; pass < PASSES; pass++) {
      alignas(uint4) T chunk[CHUNK];
      const T *from = source.start + row_of(pass) * view.strides[2];
      const int width = row_of(pass) < rows ? source.width : 0;
      EACH_OF(CHUNK) chunk[i] = i < width ? from[i] : T{};
      *reinterpret_cast<uint4 *>(tile + pass * PASS * ROW) = *reinterpret_cast<uint4 *>(chunk);
    }
  }

  __device__ const T *bias_line(int row) const {
    return static_cast<const T *>(a.bias.data) + bias_offsets[row];
  }

  // For each 32 shuffled keys, a vector for each of the lane's queries.
  using Biases = uint4[OWN_KEYS / 16];

  __device__ void load_biases(Biases &biases, int first_key) const {
    const int last_group = (a.bias.shape.dims[3] - 1) / CHANNEL_GROUP * CHANNEL_GROUP;
    EACH_OF(OWN_KEYS / 16) {
      const int key = min(first_key + i / 2 * 32 + lane % 4 * CHANNEL_GROUP, last_group);
      biases[i] = *reinterpret_cast<const uint4 *>(bias_line(i % 2) + key);
    }
  }

  // From here on, scores come in BLOCKS of eight keys.
  template <int BLOCKS>
  __device__ void add_biases(float (&scores)[BLOCKS][4], const Biases &biases) const {
#pragma unroll
    for (int k = 0; k < BLOCKS / 2; k++) {
      const Group terms = group_in<half>({biases[k]});
      EACH_OF(CHANNEL_GROUP) {
        float &score = scores[k / 2 * 4 + i / 2][k % 2 * 2 + i % 2];
        score = fmaf(score, a.scale, terms.at[i]);
      }
    }
  }

  // For a bias of any strides, or none. Places past the last key repeat that one.
  template <int BLOCKS>
  __device__ void add_bias(float (&scores)[BLOCKS][4], int first_key) const {
    const view_t &bias = a.bias;
    EACH_OF(BLOCKS * 4) scores[i / 4][i % 4] *= a.scale * LOG2_E;
    if (!bias.data) return;
#pragma unroll
    for (int row = 0; row < 2; row++) {
      const T *line = bias_line(row);
      EACH_OF(BLOCKS * 2) {
        const int key = min(first_key + i / 2 * 8 + lane % 4 * 2 + i % 2, bias.shape.dims[3] - 1);
        const float term = line[key * bias.strides[3]];
        scores[i / 2][row * 2 + i % 2] +=
            (sizeof(T) == sizeof(half) ? term : usable_bias(term)) * LOG2_E;
      }
    }
  }

  template <int BLOCKS>
  __device__ void hide_keys_from(float (&scores)[BLOCKS][4], int count) const {
    const int left = count - lane % 4 * (shuffled ? CHANNEL_GROUP : 2);
    for (int i = 0; i < BLOCKS * 4; i++) {
      const int row = i / 4 * 8 + i % 2;
      if ((shuffled ? channel_of_tile_row(row) : row) >= left) scores[i / 4][i % 4] = -INFINITY;
    }
  }

  // Turns scores into weights, and fades what was summed under a lower peak. The positive `factor`
  // makes a score a power of two.
  template <int BLOCKS>
  __device__ void weigh(float (&scores)[BLOCKS][4], float factor) {
#pragma unroll
    for (int row = 0; row < 2; row++) {
      float peak = -INFINITY;
      for (auto &block : scores) peak = fmaxf(peak, fmaxf(block[row * 2], block[row * 2 + 1]));
      peak = fmaxf(peaks[row], quad_reduce(REDUCTION_MAX, peak) * factor);
      const float fade = fast_exp2(peaks[row] - peak);
      peaks[row] = peak;
      totals[row] *= fade;
      for (int i = row * 2; i < row * 2 + 2; i++) {
        for (auto &block : sums) block[i] *= fade;
        for (auto &block : scores) {
          totals[row] += block[i] = fast_exp2(fmaf(block[i], factor, -peak));
        }
      }
    }
  }

  // Goes by way of `tile`, of which the warp uses its own rows, so that whole chunks leave
  // together.
  __device__ void store(T *tile) const {
    const view_t &out = a.out;
    __syncwarp();
#pragma unroll
    for (int row = 0; row < 2; row++) {
      const float scale = inverse_of_total(a, quad_reduce(REDUCTION_SUM, totals[row]));
      EACH_OF(WIDTH / 8) {
        const int column = i * 8 + lane % 4 * 2;
        T *to =
            tile + Products::place(own_row + row * 8 + lane / 4, column / CHUNK) + column % CHUNK;
        *reinterpret_cast<Pair *>(to) = {sums[i][row * 2] * scale, sums[i][row * 2 + 1] * scale};
      }
    }
    __syncwarp();
    const int width = out.shape.dims[3] - lane % CHUNKS * CHUNK;
    const int rows = min(own_row + 16, out.shape.dims[2] - first_query);
    T *start = static_cast<T *>(out.data) + (item * out.strides[0] + head * out.strides[1] +
                                             first_query * out.strides[2] + lane % CHUNKS * CHUNK);
    const int first_row = own_row + lane / CHUNKS;
    if (a.in_whole_chunks) {
      EACH_OF(16 * CHUNKS / WARP) {
        const int row = first_row + i * WARP / CHUNKS;
        store_if(width > 0 && row < rows, start + row * out.strides[2],
                 *reinterpret_cast<const uint4 *>(tile + Products::place(row, lane % CHUNKS)));
      }
      return;
    }
#pragma unroll 1
    for (int row = first_row; row < rows; row += WARP / CHUNKS) {
      const T *from = tile + Products::place(row, lane % CHUNKS);
      EACH_OF(CHUNK) {
        if (i < width) start[row * out.strides[2] + i] = from[i];
      }
    }
  }

  __device__ T *keys_for(int first) const {
    return tiles + first / TILE % 2 * 2 * TILE * ROW;
  }

  __device__ void fetch_keys_and_values(int first) const {
    fetch<TILE>(keys_for(first), a.keys, from_keys, first, shuffled);
    fetch<TILE>(keys_for(first) + TILE * ROW, a.values, from_values, first, shuffled);
    commit_fetches();
  }

  __device__ void await_tiles() const {
    await_fetches<0>();
    Products::publish();
    __syncthreads();
  }

  __device__ bool has_queries() const {
    return first_query + own_row < a.out.shape.dims[2];
  }

  // Takes in KEYS of the warp's keys in a tile, from key `first` on, of which `count` are left in
  // all.
  template <int KEYS>
  __device__ void attend_to(int first, int count, const Biases &biases) {
    const T *keys = keys_for(first) + first % TILE * ROW;
    float scores[KEYS / 8][4] = {};
    Products::score(scores, queries, keys);
    if (!Products::BY_BLOCK || has_queries()) {
      float factor = 1;
      if (shuffled) {
        add_biases(scores, biases);
        factor = LOG2_E;
      } else if (sizeof(T) == sizeof(half) && !a.bias.data && a.scale > 0) {
        factor = a.scale * LOG2_E;
      } else {
        add_bias(scores, first);
      }
      if (count < KEYS) hide_keys_from(scores, count);
      weigh(scores, factor);
    }
    Products::add_values(sums, scores, keys + TILE * ROW);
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
    const Source from_queries = source_in(a.queries);
    await_earlier_kernels();
    fetch<QUERIES>(keys_for(TILE), a.queries, from_queries, first_query, false);
    fetch_keys_and_values(0);
    Biases biases = {};
    if (shuffled) load_biases(biases, own_key);
    await_tiles();
    EACH_OF(CHUNKS / 2) {
      load_rounded_fragments(
          queries[i], keys_for(TILE) + Products::place(own_row + lane % 16, 2 * i + lane / 16));
    }
    int first = 0;
    for (int count; (count = a.keys.shape.dims[2] - first) > 0; first += TILE) {
      if (shuffled && first) load_biases(biases, first + own_key);
      await_tiles();
      if (count > TILE) fetch_keys_and_values(first + TILE);
      if (!Products::BY_BLOCK && (!has_queries() || own_key >= count)) continue;
      if (OWN_KEYS > FEWEST_KEYS && count <= FEWEST_KEYS) {
        attend_to<FEWEST_KEYS>(first, count, biases);
      } else {
        attend_to<OWN_KEYS>(first + own_key, count - own_key, biases);
      }
    }
    if (SPREAD) merge_warps();
    if (!SPREAD || threadIdx.x < WARP) store(keys_for(first));
  }
};

template <typename Products, bool SPREAD = false>
SHARED_INLINE void attend(const attention_arguments_t &a, uint32_t block) {
  using Own = Attention<Products, SPREAD>;
  const int first_query = split_off(block, a.blocks_per_head) * Own::QUERIES;
  const int head = split_off(block, a.heads);
  Own{a, Products::memory(), static_cast<int>(block), head, first_query}.run();
}

// The weights of 16 keys, as the left side of an fp16 product.
SHARED_INLINE void pack_weights(uint32_t (&to)[4], const float (*weights)[4]) {
  EACH_OF(4) to[i] = packed_halves(weights[i / 2][i % 2 * 2], weights[i / 2][i % 2 * 2 + 1]);
}

#endif
