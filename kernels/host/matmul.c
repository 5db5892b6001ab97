/* Products of two computed operands go to OpenBLAS. It is opened at first use, because loading it
 * starts a thread for each core, which a process that uses only the GPU has no need of. */
#include <cblas.h>

#include "base/shared_library.h"
#include "kernels/host/host_kernels.h"

/* Attention scores this many queries at a time, in one of this many workspaces. */
enum { QUERY_BLOCK = 64, ATTENTION_TASKS = 16 };

static struct { SYMBOL_POINTER(cblas_sgemm) } blas;

pipeline_status_t host_blas_open(pipeline_error_t *error) {
  static const char *const names[] = {SYMBOL_NAME(cblas_sgemm) NULL};
  static shared_library_t library = {"libopenblas.so.0", names, &blas, NULL};
  pipeline_status_t status = shared_library_open(&library, error);
  return status == PIPELINE_OK ? status : error_prefix(error, status, "the CPU needs OpenBLAS");
}

/* The last two axes of `view`, at position `index` of the others. */
static view_t matrix_at(const view_t *view, int32_t index) {
  int rows = view->shape.rank - 2;
  return (view_t){
      .data = (float *)view->data + view_offset(view, 0, rows, index),
      .shape = {2, {view->shape.dims[rows], view->shape.dims[rows + 1]}},
      .strides = {view->strides[rows], view->strides[rows + 1]},
  };
}

static view_t transposed(const view_t *matrix) {
  return (view_t){
      .data = matrix->data,
      .shape = {2, {matrix->shape.dims[1], matrix->shape.dims[0]}},
      .strides = {matrix->strides[1], matrix->strides[0]},
  };
}

static void multiply(const view_t *a, const view_t *b, float scale, const view_t *out) {
  bool flip_a;
  bool flip_b;
  bool flip_out;
  int32_t lead_a = matrix_leading_dimension(a, &flip_a);
  int32_t lead_b = matrix_leading_dimension(b, &flip_b);
  int32_t lead_out = matrix_leading_dimension(out, &flip_out);
  blas.cblas_sgemm(CblasRowMajor, flip_a ? CblasTrans : CblasNoTrans,
                   flip_b ? CblasTrans : CblasNoTrans, out->shape.dims[0], out->shape.dims[1],
                   a->shape.dims[1], scale, a->data, lead_a, b->data, lead_b, 0, out->data,
                   lead_out);
}

static void matmul_task(const void *context, int64_t index) {
  const kernel_t *kernel = context;
  view_t a = matrix_at(&kernel->in[0], (int32_t)index);
  view_t b = matrix_at(&kernel->in[1], (int32_t)index);
  view_t out = matrix_at(&kernel->out, (int32_t)index);
  multiply(&a, &b, 1, &out);
}

void host_matmul(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, matmul_task, kernel, kernel->out.shape.dims[0]);
}

size_t host_attention_workspace(const kernel_t *kernel) {
  return sizeof(float) * ATTENTION_TASKS * QUERY_BLOCK * kernel->in[1].shape.dims[2];
}

static void attend(const kernel_t *kernel, int32_t head, float *workspace) {
  const view_t queries = matrix_at(&kernel->in[0], head);
  const view_t keys = matrix_at(&kernel->in[1], head);
  const view_t values = matrix_at(&kernel->in[2], head);
  const view_t out = matrix_at(&kernel->out, head);
  const view_t keys_across = transposed(&keys);
  const int32_t key_count = keys.shape.dims[0];
  for (int32_t first = 0; first < queries.shape.dims[0]; first += QUERY_BLOCK) {
    int32_t count = (int32_t)min_int(QUERY_BLOCK, queries.shape.dims[0] - first);
    view_t some_queries = view_rows(&queries, first, count);
    view_t some_out = view_rows(&out, first, count);
    view_t scores = view_dense(workspace, DTYPE_F32, &(shape_t){2, {count, key_count}});
    multiply(&some_queries, &keys_across, kernel->attention_scale, &scores);
    for (int64_t row = 0; row < count; row++) {
      host_softmax_row(workspace + row * key_count, workspace + row * key_count, key_count);
    }
    multiply(&scores, &values, 1, &some_out);
  }
}

static void attention_task(const void *context, int64_t task) {
  const kernel_t *kernel = context;
  float *workspace = (float *)kernel->workspace + task * QUERY_BLOCK * kernel->in[1].shape.dims[2];
  int64_t heads = shape_span(&kernel->out.shape, 0, 2);
  for (int64_t head = task; head < heads; head += ATTENTION_TASKS) {
    attend(kernel, (int32_t)head, workspace);
  }
}

void host_attention(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, attention_task, kernel, ATTENTION_TASKS);
}
