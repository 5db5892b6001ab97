/* Products of two computed operands go to OpenBLAS. It is opened at first use, because loading it
 * starts a thread for each core, which a process that uses only the GPU has no need of.
 *
 * Those threads are given no work. Their number is a setting of the whole process, which may use
 * OpenBLAS itself, so Tarn leaves it alone. Its own workers share out each product instead, in
 * pieces so small that OpenBLAS computes them on the calling thread. */
#include <cblas.h>

#include "base/shared_library.h"
#include "kernels/host/host_kernels.h"

/* A piece has at most TILE rows and columns, and PIECE_PRODUCTS multiplications. That is the most
 * that OpenBLAS keeps on one thread: 65536 times its GEMM_MULTITHREAD_THRESHOLD, which is 4. */
enum { TILE = 64, PIECE_PRODUCTS = 65536 * 4 };

static struct { SYMBOL_POINTER(cblas_sgemm) } blas;

pipeline_status_t host_blas_open(pipeline_error_t *error) {
  static const char *const names[] = {SYMBOL_NAME(cblas_sgemm) NULL};
  static shared_library_t library = {"libopenblas.so.0", names, &blas, NULL};
  pipeline_status_t status = shared_library_open(&library, error);
  return status == PIPELINE_OK ? status : error_prefix(error, status, "the CPU needs OpenBLAS");
}

view_t matrix_at(const view_t *view, int32_t index) {
  int rows = view->shape.rank - 2;
  return (view_t){
      .data = (float *)view->data + view_offset(view, 0, rows, index),
      .shape = {2, {view->shape.dims[rows], view->shape.dims[rows + 1]}},
      .strides = {view->strides[rows], view->strides[rows + 1]},
  };
}

static int64_t tile_count(int32_t rows, int32_t columns) {
  return divide_up(rows, TILE) * divide_up(columns, TILE);
}

static float *element_at(const view_t *matrix, int64_t row, int64_t column) {
  return (float *)matrix->data + row * matrix->strides[0] + column * matrix->strides[1];
}

/* One row times some columns of a matrix, whose rows or whose columns are packed. */
typedef struct row_product {
  const float *row;
  view_t matrix;
  float scale;
  float *out;
} row_product_t;

/* For packed columns: four at a time, of which the last may repeat. */
SHARED_INLINE void dot_columns(const row_product_t *product, int64_t columns, float *sums) {
  const int64_t depth = product->matrix.shape.dims[0];
  for (int64_t first = 0; first < columns; first += 4) {
    const float *lines[4];
    UNROLLED(c, 4) lines[c] = element_at(&product->matrix, 0, min_int(first + c, columns - 1));
    dot_with_four(&product->row, 1, lines, depth, (floats4_t *)(sums + first));
  }
}

/* For packed rows. */
SHARED_INLINE void add_rows(const row_product_t *product, int64_t columns, float *sums) {
  for (int64_t k = 0; k < product->matrix.shape.dims[0]; k++) {
    const float *line = element_at(&product->matrix, k, 0);
    const float factor = product->row[k];
#pragma omp simd
    for (int64_t c = 0; c < columns; c++) sums[c] += factor * line[c];
  }
}

/* OpenBLAS would first copy the matrix, which takes longer than to read it once. */
SHARED_INLINE void multiply_row(const row_product_t *product, int64_t columns) {
  float sums[TILE] = {0};
  if (product->matrix.strides[0] == 1) {
    dot_columns(product, columns, sums);
  } else {
    add_rows(product, columns, sums);
  }
  for (int64_t c = 0; c < columns; c++) product->out[c] = sums[c] * product->scale;
}

VECTORISED_TASK(row_task, multiply_row)

/* Computes one tile of `out`, counted by rows. */
static void multiply_tile(const view_t *a, const view_t *b, float scale, const view_t *out,
                          int64_t tile) {
  bool flip_a;
  bool flip_b;
  bool flip_out;
  const int32_t lead_a = matrix_leading_dimension(a, &flip_a);
  const int32_t lead_b = matrix_leading_dimension(b, &flip_b);
  const int32_t lead_out = matrix_leading_dimension(out, &flip_out);
  const int64_t across = divide_up(out->shape.dims[1], TILE);
  const int64_t top = tile / across * TILE;
  const int64_t left = tile % across * TILE;
  const int32_t rows = (int32_t)min_int(TILE, out->shape.dims[0] - top);
  const int32_t columns = (int32_t)min_int(TILE, out->shape.dims[1] - left);
  const int32_t depth = a->shape.dims[1];
  if (out->shape.dims[0] == 1 && a->strides[1] == 1 && out->strides[1] == 1 &&
      (b->strides[0] == 1 || b->strides[1] == 1)) {
    row_product_t product = {a->data, *b, scale, element_at(out, 0, left)};
    product.matrix.data = element_at(b, 0, left);
    row_task(&product, columns);
    return;
  }
  const int32_t step = PIECE_PRODUCTS / (rows * columns);
  /* With no depth at all, the one call fills the tile with zeros. */
  for (int64_t done = 0; !done || done < depth; done += step) {
    blas.cblas_sgemm(
        CblasRowMajor, flip_a ? CblasTrans : CblasNoTrans, flip_b ? CblasTrans : CblasNoTrans, rows,
        columns, (int32_t)min_int(step, depth - done), scale, element_at(a, top, done), lead_a,
        element_at(b, done, left), lead_b, done ? 1 : 0, element_at(out, top, left), lead_out);
  }
}

void host_multiply(const view_t *a, const view_t *b, float scale, const view_t *out) {
  const int64_t tiles = tile_count(out->shape.dims[0], out->shape.dims[1]);
  for (int64_t tile = 0; tile < tiles; tile++) multiply_tile(a, b, scale, out, tile);
}

static int64_t tiles_in_product(const kernel_t *kernel) {
  const shape_t *shape = &kernel->out.shape;
  return tile_count(shape->dims[shape->rank - 2], shape->dims[shape->rank - 1]);
}

static void matmul_task(const void *context, int64_t index) {
  const kernel_t *kernel = context;
  const int64_t tiles = tiles_in_product(kernel);
  const int32_t product = (int32_t)(index / tiles);
  const view_t a = matrix_at(&kernel->in[0], product);
  const view_t b = matrix_at(&kernel->in[1], product);
  const view_t out = matrix_at(&kernel->out, product);
  multiply_tile(&a, &b, 1, &out, index % tiles);
}

void host_matmul(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, matmul_task, kernel, kernel->out.shape.dims[0] * tiles_in_product(kernel));
}
