/* The kernels on the host. Each splits its work into tasks for `workers`, or with NULL runs on the
 * calling thread, and returns when it is done. The host does not compute in fp16, so float operands
 * are fp32, except in the kernels that take any type. */
#ifndef TARN_KERNELS_HOST_HOST_KERNELS_H
#define TARN_KERNELS_HOST_HOST_KERNELS_H

#include "base/numbers.h"
#include "base/workers.h"
#include "kernels/backend.h"

/* A vector of one channel group, which needs only a float's alignment. */
typedef float floats8_t __attribute__((vector_size(32), aligned(4), may_alias));
typedef float floats16_t __attribute__((vector_size(64), aligned(4), may_alias));
typedef float floats4_t __attribute__((vector_size(16), aligned(4), may_alias));

/* The sum of the elements of each of four vectors. */
SHARED_INLINE floats4_t totals_of_four(const floats8_t *vectors) {
  floats4_t halves[4];
  for (int i = 0; i < 4; i++) {
    const floats8_t v = vectors[i];
    halves[i] = (floats4_t){v[0], v[1], v[2], v[3]} + (floats4_t){v[4], v[5], v[6], v[7]};
  }
  const floats4_t a = halves[0];
  const floats4_t b = halves[1];
  const floats4_t c = halves[2];
  const floats4_t d = halves[3];
  const floats4_t ab = (floats4_t){a[0], b[0], a[1], b[1]} + (floats4_t){a[2], b[2], a[3], b[3]};
  const floats4_t cd = (floats4_t){c[0], d[0], c[1], d[1]} + (floats4_t){c[2], d[2], c[3], d[3]};
  return (floats4_t){ab[0], ab[1], cd[0], cd[1]} + (floats4_t){ab[2], ab[3], cd[2], cd[3]};
}

/* A loop of at most eight turns, known when compiling, over values that should stay in registers.
 */
#define UNROLLED(index, count) \
  _Pragma("GCC unroll 8") for (int64_t index = 0; (index) < (count); (index)++)

enum { MOST_DOT_ROWS = 3 }; /* With four columns, their sums fill the registers. */

/* The dot products of `count` rows, which must be a constant, with four columns. */
SHARED_INLINE void dot_with_four(const float *const *rows, int count, const float *const columns[4],
                                 int64_t depth, floats4_t *totals) {
  floats8_t sums[MOST_DOT_ROWS][4];
  UNROLLED(r, count) UNROLLED(c, 4) sums[r][c] = (floats8_t){0};
  int64_t whole = 0;
  for (; whole + CHANNEL_GROUP <= depth; whole += CHANNEL_GROUP) {
    UNROLLED(c, 4) UNROLLED(r, count) {
      sums[r][c] +=
          *(const floats8_t *)(columns[c] + whole) * *(const floats8_t *)(rows[r] + whole);
    }
  }
  UNROLLED(r, count) {
    totals[r] = totals_of_four(sums[r]);
    for (int64_t k = whole; k < depth; k++) {
      totals[r] +=
          rows[r][k] * (floats4_t){columns[0][k], columns[1][k], columns[2][k], columns[3][k]};
    }
  }
}

/* The output channels that KERNEL_CONV computes together: one panel of its packed weights. */
enum { HOST_PANEL = 16 };

pipeline_status_t host_backend_open(backend_t **out, pipeline_error_t *error);
void host_run(workers_t *workers, const kernel_t *kernel);

/* Opens OpenBLAS. It must succeed before host_matmul or host_attention is called. */
pipeline_status_t host_blas_open(pipeline_error_t *error);
/* The bytes of `workspace` that host_attention needs for this kernel. */
size_t host_attention_workspace(const kernel_t *kernel);
/* The bytes of `workspace` with which host_conv takes Winograd's way on so many threads, or 0 if
 * that would not be quicker. Whether it is does not depend on the size of the batch. */
size_t host_winograd_workspace(const kernel_t *kernel, int threads);
/* For host_conv. `wide` needs AVX-512. */
void host_winograd(workers_t *workers, const kernel_t *kernel, bool wide);
/* out = scale * a x b, of matrices that matrix_leading_dimension allows, on the calling thread. */
void host_multiply(const view_t *a, const view_t *b, float scale, const view_t *out);
/* The last two axes of `view`, at position `index` of the others. */
view_t matrix_at(const view_t *view, int32_t index);

typedef void host_kernel_t(workers_t *workers, const kernel_t *kernel);
host_kernel_t host_attention, host_argmax, host_channel_sums, host_conv, host_depthwise,
    host_formula, host_gate, host_layer_norm, host_map, host_matmul, host_pool, host_recurrence,
    host_reduce, host_resize, host_sample, host_softmax, host_suppression, host_top;
/* The version of host_conv for a processor without AVX-512. It is declared so that tests can run it
 * on any processor. */
host_kernel_t host_conv_narrow;

#endif
