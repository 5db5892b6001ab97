// fp32 attention for narrow heads, with a running softmax so that the scores are
// never stored. A block owns ATTENTION_QUERIES queries of one head, and passes the keys and values
// through shared memory. ATTENTION_SPLITS neighbouring threads share a query, and take keys in
// turn.
#include "kernels/cuda/attention/softmax.cuh"

namespace {

constexpr int THREADS = ATTENTION_QUERIES * ATTENTION_SPLITS;
constexpr int KEY_TILE = 64;

// Zero outside the matrix.
SHARED_INLINE float element_of(const view_t &view, int head_offset, int row, int column) {
  if (row >= view.shape.dims[2] || column >= view.shape.dims[3]) return 0;
  return static_cast<const float *>(view.data)[head_offset + row * view.strides[2] + column];
}

template <int WIDTH>
struct RunningSoftmax {
  float peak = FIRST_PEAK;
  float total = 0;
  float sums[WIDTH] = {};

  __device__ void add(float score, const float *value) {
    const float new_peak = fmaxf(peak, score);
    const float fade = float_exp(peak - new_peak);
    const float weight = float_exp(score - new_peak);
    peak = new_peak;
    total = total * fade + weight;
    for (int i = 0; i < WIDTH; i++) sums[i] = sums[i] * fade + weight * value[i];
  }

  __device__ void merge_with_lane(int distance) {
    const float new_peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, distance));
    const float fade = float_exp(peak - new_peak);
    peak = new_peak;
    total *= fade;
    total += __shfl_xor_sync(WHOLE_WARP, total, distance);
    for (float &sum : sums) {
      sum *= fade;
      sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
    }
  }
};

template <int WIDTH>
SHARED_INLINE void attend(const attention_arguments_t &a) {
  constexpr int ROW = WIDTH + 4;  // Puts the rows that a warp reads at once in different banks.
  __shared__ __align__(16) float keys[KEY_TILE][ROW];
  __shared__ __align__(16) float values[KEY_TILE][ROW];
  const int query_count = a.queries.shape.dims[2];
  const int key_count = a.keys.shape.dims[2];
  const int blocks_per_head = (query_count + ATTENTION_QUERIES - 1) / ATTENTION_QUERIES;
  const int head = blockIdx.x / blocks_per_head;
  const int row = blockIdx.x % blocks_per_head * ATTENTION_QUERIES + threadIdx.x / ATTENTION_SPLITS;
  const int split = threadIdx.x % ATTENTION_SPLITS;
  const int query_head = view_offset(&a.queries, 0, 2, head);
  const int key_head = view_offset(&a.keys, 0, 2, head);
  const int value_head = view_offset(&a.values, 0, 2, head);
  const float *biases = static_cast<const float *>(a.bias.data);
  if (biases) {
    biases += view_offset(&a.bias, 0, 2, head) + min(row, query_count - 1) * a.bias.strides[2];
  }

  float query[WIDTH];
  for (int i = 0; i < WIDTH; i++) query[i] = element_of(a.queries, query_head, row, i);
  RunningSoftmax<WIDTH> softmax;
  for (int first = 0; first < key_count; first += KEY_TILE) {
    __syncthreads();
#pragma unroll
    for (int pass = 0; pass < KEY_TILE * WIDTH; pass += THREADS) {
      const int key = (pass + threadIdx.x) / WIDTH;
      const int column = threadIdx.x % WIDTH;
      keys[key][column] = element_of(a.keys, key_head, first + key, column);
      values[key][column] = element_of(a.values, value_head, first + key, column);
    }
    __syncthreads();
#pragma unroll 2
    for (int key = split; key < min(KEY_TILE, key_count - first); key += ATTENTION_SPLITS) {
      float score = 0;
      for (int i = 0; i < WIDTH; i++) score += query[i] * keys[key][i];
      score *= a.scale;
      if (biases) score += usable_bias(biases[(first + key) * a.bias.strides[3]]);
      softmax.add(score, values[key]);
    }
  }
  for (int distance = 1; distance < ATTENTION_SPLITS; distance *= 2) {
    softmax.merge_with_lane(distance);
  }
  if (row >= query_count) return;
  float *out =
      static_cast<float *>(a.out.data) + view_offset(&a.out, 0, 2, head) + row * a.out.strides[2];
  const float scale = inverse_of_total(a, softmax.total);
#pragma unroll
  for (int i = 0; i < WIDTH; i++) {
    if (i % ATTENTION_SPLITS == split && i < a.out.shape.dims[3]) out[i] = softmax.sums[i] * scale;
  }
}

}  // namespace

KERNEL(attention_16, THREADS, attention_arguments_t) {
  attend<16>(a);
}

KERNEL(attention_32, THREADS, attention_arguments_t) {
  attend<32>(a);
}
