/* Pooling, resizing and sampling. A task is one output row. */
#include "kernels/host/host_kernels.h"
#include "kernels/shared/element.h"

SHARED_INLINE float *pixel_at(const view_t *image, int64_t n, int64_t y, int64_t x) {
  return (float *)image->data + n * image->strides[0] + y * image->strides[1] +
         x * image->strides[2];
}

SHARED_INLINE void pool_pixel(const kernel_t *kernel, int32_t n, int32_t y, int32_t x) {
  const window_t *window = &kernel->pool.window;
  const int32_t *extent = kernel->in[0].shape.dims;
  const reduction_t reduction = kernel->pool.pooling == POOLING_MAX ? REDUCTION_MAX : REDUCTION_SUM;
  float *out = pixel_at(&kernel->out, n, y, x);
  for (int32_t c = 0; c < extent[3]; c++) out[c] = reduction_start(reduction);
  for (int32_t down = 0; down < window->size[0]; down++) {
    int32_t row = y * window->stride[0] - window->pad_before[0] + down * window->dilation[0];
    for (int32_t across = 0; row >= 0 && row < extent[1] && across < window->size[1]; across++) {
      int32_t column = x * window->stride[1] - window->pad_before[1] + across * window->dilation[1];
      if (column < 0 || column >= extent[2]) continue;
      const float *in = pixel_at(&kernel->in[0], n, row, column);
      for (int32_t c = 0; c < extent[3]; c++) out[c] = reduction_combine(reduction, out[c], in[c]);
    }
  }
  if (reduction == REDUCTION_MAX) return;
  float divisor = (float)pool_divisor(&kernel->pool, 0, y, extent[1]) *
                  (float)pool_divisor(&kernel->pool, 1, x, extent[2]);
  for (int32_t c = 0; c < extent[3]; c++) out[c] /= divisor;
}

SHARED_INLINE void pool_row(const kernel_t *kernel, int64_t line) {
  const int32_t *dims = kernel->out.shape.dims;
  for (int32_t x = 0; x < dims[2]; x++) {
    pool_pixel(kernel, (int32_t)(line / dims[1]), (int32_t)(line % dims[1]), x);
  }
}

/* Those of one image for an input of a resize, or NULL if it has none. */
SHARED_INLINE const float *factors_of(const kernel_t *kernel, int input, int64_t image) {
  const view_t *factors = &kernel->in[RESIZE_FACTORS + input];
  return factors->data ? pixel_at(factors, image, 0, 0) : NULL;
}

SHARED_INLINE void resize_row(const kernel_t *kernel, int64_t line) {
  const view_t *in = &kernel->in[0];
  const int32_t *dims = kernel->out.shape.dims;
  const int64_t n = line / dims[1];
  const int32_t y = (int32_t)(line % dims[1]);
  const blend_t row = resize_source(&kernel->resize, 0, y, in->shape.dims[1]);
  const float *factors = factors_of(kernel, 0, n), *residual_factors = factors_of(kernel, 1, n);
  for (int32_t x = 0; x < dims[2]; x++) {
    const blend_t column = resize_source(&kernel->resize, 1, x, in->shape.dims[2]);
    const float *corners[] = {
        pixel_at(in, n, row.low, column.low), pixel_at(in, n, row.low, column.high),
        pixel_at(in, n, row.high, column.low), pixel_at(in, n, row.high, column.high)};
    float *out = pixel_at(&kernel->out, n, y, x);
    for (int32_t c = 0; c < dims[3]; c++) {
      out[c] = mix(mix(corners[0][c], corners[1][c], column.high_weight),
                   mix(corners[2][c], corners[3][c], column.high_weight), row.high_weight);
    }
    for (int32_t c = 0; factors && c < dims[3]; c++) out[c] *= factors[c];
    if (!kernel->in[1].data) continue;
    const float *residual = pixel_at(&kernel->in[1], n, y, x);
    for (int32_t c = 0; c < dims[3]; c++) {
      out[c] += residual[c] * (residual_factors ? residual_factors[c] : 1);
    }
  }
}

SHARED_INLINE void sample_row(const kernel_t *kernel, int64_t line, sampler_t sampler) {
  const view_t *out = &kernel->out;
  const int32_t n = (int32_t)(line / out->shape.dims[2]);
  const int32_t y = (int32_t)(line % out->shape.dims[2]);
  const sample_job_t job = kernel->sample.jobs[n];
  const bool otherwise = sample_takes_otherwise(&job);
  const bool gray = out->shape.dims[1] == 1;
  for (int32_t x = 0; x < out->shape.dims[3]; x++) {
    float values[SAMPLE_CHANNELS];
    sample_pixel(&job, otherwise, sampler, gray, &kernel->sample.normalization, x, y, values);
    int32_t offset = n * out->strides[0] + y * out->strides[2] + x * out->strides[3];
    for (int c = 0; c < (gray ? 1 : SAMPLE_CHANNELS); c++) {
      store_float(out->data, out->dtype, offset + c * out->strides[1], values[c]);
    }
  }
}

SHARED_INLINE void bilinear_row(const kernel_t *kernel, int64_t line) {
  sample_row(kernel, line, SAMPLER_BILINEAR);
}

SHARED_INLINE void bicubic_row(const kernel_t *kernel, int64_t line) {
  sample_row(kernel, line, SAMPLER_BICUBIC);
}

SHARED_INLINE void opencv_row(const kernel_t *kernel, int64_t line) {
  sample_row(kernel, line, SAMPLER_OPENCV_LINEAR);
}

SHARED_INLINE void pillow_row(const kernel_t *kernel, int64_t line) {
  sample_row(kernel, line, SAMPLER_PILLOW_BILINEAR);
}

VECTORISED_TASK(pool_task, pool_row)
VECTORISED_TASK(resize_task, resize_row)
VECTORISED_TASK(bilinear_task, bilinear_row)
VECTORISED_TASK(bicubic_task, bicubic_row)
VECTORISED_TASK(opencv_task, opencv_row)
VECTORISED_TASK(pillow_task, pillow_row)

void host_pool(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, pool_task, kernel, shape_span(&kernel->out.shape, 0, 2));
}

void host_resize(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, resize_task, kernel, shape_span(&kernel->out.shape, 0, 2));
}

void host_sample(workers_t *workers, const kernel_t *kernel) {
  static task_t *const tasks[SAMPLER_COUNT] = {[SAMPLER_BILINEAR] = bilinear_task,
                                               [SAMPLER_BICUBIC] = bicubic_task,
                                               [SAMPLER_OPENCV_LINEAR] = opencv_task,
                                               [SAMPLER_PILLOW_BILINEAR] = pillow_task};
  const int32_t *dims = kernel->out.shape.dims;
  workers_run(workers, tasks[kernel->sample.sampler], kernel, (int64_t)dims[0] * dims[2]);
}
