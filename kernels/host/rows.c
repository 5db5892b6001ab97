/* Kernels that take one row at a time. */
#include "kernels/host/host_kernels.h"

SHARED_INLINE float *row_at(const view_t *rows, int64_t row) {
  return (float *)rows->data + row * rows->strides[0];
}

SHARED_INLINE float largest(const float *values, int32_t count) {
  float peak = -INFINITY;
#pragma omp simd reduction(max : peak)
  for (int32_t i = 0; i < count; i++) peak = values[i] > peak ? values[i] : peak;
  return peak;
}

SHARED_INLINE float total(const float *values, int32_t count) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int32_t i = 0; i < count; i++) sum += values[i];
  return sum;
}

SHARED_INLINE float sum_of_exponentials(const float *values, int32_t count, float peak) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int32_t i = 0; i < count; i++) sum += fast_exp(values[i] - peak);
  return sum;
}

/* The log of the sum of exp(value - peak). A largest value's term is 1, which would swamp the
 * others, so those terms are counted apart. */
SHARED_INLINE float log_of_sum(const float *values, int32_t count, float peak) {
  float rest = 0;
  float peaks = 0;
#pragma omp simd reduction(+ : rest, peaks)
  for (int32_t i = 0; i < count; i++) {
    rest += values[i] == peak ? 0 : fast_exp(values[i] - peak);
    peaks += values[i] == peak ? 1 : 0;
  }
  return log1pf(rest + (peaks - 1));
}

SHARED_INLINE void softmax_row(const kernel_t *kernel, int64_t row) {
  const float *in = row_at(&kernel->in[0], row);
  float *out = row_at(&kernel->out, row);
  int32_t count = kernel->out.shape.dims[1];
  float peak = largest(in, count);
  if (kernel->logarithm) {
    const float shift = log_of_sum(in, count, peak);
    for (int32_t i = 0; i < count; i++) out[i] = in[i] - peak - shift;
    return;
  }
  for (int32_t i = 0; i < count; i++) out[i] = fast_exp(in[i] - peak);
  float scale = 1 / total(out, count);
  for (int32_t i = 0; i < count; i++) out[i] *= scale;
}

SHARED_INLINE void layer_norm_row(const kernel_t *kernel, int64_t row) {
  const float *in = row_at(&kernel->in[0], row);
  const float *gain = kernel->in[1].data;
  const float *offset = kernel->in[2].data;
  float *out = row_at(&kernel->out, row);
  int32_t count = kernel->out.shape.dims[1];
  float mean = total(in, count) / (float)count;
  float squares = 0;
#pragma omp simd reduction(+ : squares)
  for (int32_t i = 0; i < count; i++) squares += (in[i] - mean) * (in[i] - mean);
  /* A product with the reciprocal would round twice, and so tip more ties in a quantised model. */
  const float deviation = sqrtf(squares / (float)count + kernel->epsilon);
  for (int32_t i = 0; i < count; i++) out[i] = (in[i] - mean) / deviation;
  for (int32_t i = 0; gain && i < count; i++) out[i] *= gain[i];
  for (int32_t i = 0; offset && i < count; i++) out[i] += offset[i];
}

SHARED_INLINE void argmax_of_row(const kernel_t *kernel, int64_t row) {
  const float *in = row_at(&kernel->in[0], row);
  int32_t count = kernel->in[0].shape.dims[1];
  float peak = largest(in, count);
  int32_t position = count;
#pragma omp simd reduction(min : position)
  for (int32_t i = 0; i < count; i++) {
    int32_t candidate = in[i] == peak ? i : count;
    position = candidate < position ? candidate : position;
  }
  float *out = row_at(&kernel->out, row);
  const bool gives_both = kernel->out.shape.dims[1] == ARGMAX_FIELDS;
  const float probability =
      kernel->softmax_first || gives_both ? 1 / sum_of_exponentials(in, count, peak) : 0;
  out[ARGMAX_POSITION] = position < count ? (float)position : 0;
  out[ARGMAX_VALUE] = kernel->softmax_first ? probability : peak;
  if (gives_both) out[ARGMAX_PROBABILITY] = probability;
}

VECTORISED_TASK(softmax_task, softmax_row)
VECTORISED_TASK(layer_norm_task, layer_norm_row)
VECTORISED_TASK(argmax_task, argmax_of_row)

void host_softmax(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, softmax_task, kernel, kernel->out.shape.dims[0]);
}

void host_layer_norm(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, layer_norm_task, kernel, kernel->out.shape.dims[0]);
}

void host_argmax(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, argmax_task, kernel, kernel->out.shape.dims[0]);
}
