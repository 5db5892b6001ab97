/* KERNEL_ATTENTION on the host: two products, and between them the softmax of a block of queries'
 * scores. Those are padded to whole vectors, so that short rows have no slow ends. */
#include "kernels/host/host_kernels.h"

/* It scores this many queries at a time, in one of this many workspaces. */
enum { QUERY_BLOCK = 64, ATTENTION_TASKS = 16, LANES = 16 };

typedef struct scores {
  view_t matrix;
  view_t bias; /* For the same queries. It may be omitted. */
  bool zeroes_blind_queries;
} scores_t;

static int32_t score_pitch(const kernel_t *kernel) {
  return (int32_t)round_up(kernel->in[1].shape.dims[2], LANES);
}

size_t host_attention_workspace(const kernel_t *kernel) {
  return sizeof(float) * ATTENTION_TASKS * QUERY_BLOCK * score_pitch(kernel);
}

SHARED_INLINE void add_bias(const view_t *bias, int64_t query, float *restrict line) {
  const float *terms = (const float *)bias->data + query * bias->strides[0];
  const int32_t keys = bias->shape.dims[1], stride = bias->strides[1];
  if (stride == 1) {
    EACH_OF(keys) line[i] += terms[i];
  } else {
    EACH_OF(keys) line[i] += terms[i * stride];
  }
}

SHARED_INLINE bool is_blind(const float *line, int32_t keys) {
  int32_t hidden = 0;
  while (hidden < keys && line[hidden] == -INFINITY) hidden++;
  return hidden == keys;
}

/* Halves the lanes until one is left. */
#define FOLD(lanes, combine)                               \
  UNROLLED(step, 4) {                                      \
    const int left = LANES / 2 >> step;                    \
    UNROLLED(i, left) {                                    \
      (lanes)[i] = combine((lanes)[i], (lanes)[i + left]); \
    }                                                      \
  }

SHARED_INLINE float larger(float a, float b) {
  return b > a ? b : a;
}

SHARED_INLINE float sum(float a, float b) {
  return a + b;
}

SHARED_INLINE void softmax(float *line, int32_t pitch) {
  float peaks[LANES], totals[LANES] = {0};
  EACH_OF(LANES) peaks[i] = -INFINITY;
  for (const float *next = line; next < line + pitch; next += LANES) {
#pragma omp simd
    EACH_OF(LANES) peaks[i] = larger(peaks[i], next[i]);
  }
  FOLD(peaks, larger)
  const float peak = peaks[0];
  for (float *next = line; next < line + pitch; next += LANES) {
#pragma omp simd
    EACH_OF(LANES) totals[i] += next[i] = fast_exp(next[i] - peak);
  }
  FOLD(totals, sum)
  const float scale = 1 / totals[0];
  EACH_OF(pitch) line[i] *= scale;
}

SHARED_INLINE void weigh_keys(const scores_t *scores, int64_t queries) {
  const int32_t keys = scores->matrix.shape.dims[1], pitch = scores->matrix.strides[0];
  for (int64_t query = 0; query < queries; query++) {
    float *line = (float *)scores->matrix.data + query * pitch;
    for (int32_t key = keys; key < pitch; key++) line[key] = -INFINITY;
    if (scores->bias.data) add_bias(&scores->bias, query, line);
  }
  for (int64_t query = 0; query < queries; query++) {
    float *line = (float *)scores->matrix.data + query * pitch;
    if (scores->bias.data && scores->zeroes_blind_queries && is_blind(line, keys)) {
      memset(line, 0, keys * sizeof *line);
    } else {
      softmax(line, pitch);
    }
  }
}

WIDELY_VECTORISED_TASK(weighing_task, weigh_keys)

static view_t some_queries(const view_t *operand, int32_t head, int32_t first) {
  if (!operand->data) return *operand;
  const view_t all = matrix_at(operand, head);
  return view_rows(&all, first, (int32_t)min_int(QUERY_BLOCK, all.shape.dims[0] - first));
}

/* Attends from a block of one head's queries, which starts at `first`. */
static void attend(const kernel_t *kernel, int32_t head, int32_t first, void *workspace) {
  const view_t queries = some_queries(&kernel->in[0], head, first);
  const view_t keys = matrix_at(&kernel->in[1], head);
  const view_t values = matrix_at(&kernel->in[2], head);
  const view_t out = some_queries(&kernel->out, head, first);
  const int32_t count = queries.shape.dims[0], key_count = keys.shape.dims[0];
  const view_t keys_across = {keys.data,
                              DTYPE_F32,
                              {2, {keys.shape.dims[1], key_count}},
                              {keys.strides[1], keys.strides[0]}};
  const scores_t scores = {
      {workspace, DTYPE_F32, {2, {count, key_count}}, {score_pitch(kernel), 1}},
      some_queries(&kernel->in[3], head, first),
      kernel->attention.zeroes_blind_queries};
  host_multiply(&queries, &keys_across, kernel->attention.scale, &scores.matrix);
  weighing_task(&scores, count);
  host_multiply(&scores.matrix, &values, 1, &out);
}

static void attention_task(const void *context, int64_t task) {
  const kernel_t *kernel = context;
  float *workspace = (float *)kernel->workspace + task * QUERY_BLOCK * score_pitch(kernel);
  const int64_t heads = shape_span(&kernel->out.shape, 0, 2);
  const int64_t blocks = divide_up(kernel->out.shape.dims[2], QUERY_BLOCK);
  for (int64_t block = task; block < heads * blocks; block += ATTENTION_TASKS) {
    attend(kernel, (int32_t)(block / blocks), (int32_t)(block % blocks * QUERY_BLOCK), workspace);
  }
}

void host_attention(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, attention_task, kernel, ATTENTION_TASKS);
}
