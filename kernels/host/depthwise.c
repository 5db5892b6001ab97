/* Depthwise convolution on the host. A task is one output row, computed in patches of a few pixels
 * by a few channel groups. A patch has eight sums where it can, which is enough to keep the
 * multipliers busy. Away from the left and right edges, its pixels share each weight. */
#include "kernels/host/host_kernels.h"

enum { PATCH_SUMS = 8, WIDE_RUN = 4 };

typedef struct output_row {
  const kernel_t *kernel;
  const float *image;
  int32_t top;
  int64_t pitch; /* The channels, rounded up to whole groups. */
  float *out;
} output_row_t;

/* `run` and `groups` are constants where it is inlined. With `run` above 1, no tap may fall beside
 * the image. */
SHARED_INLINE void convolve_patch(const output_row_t *row, int32_t x, int64_t channel, int run,
                                  int groups) {
  const kernel_t *kernel = row->kernel;
  const view_t *in = &kernel->in[0];
  const window_t *window = &kernel->conv.window;
  const int64_t step = (int64_t)window->stride[1] * in->strides[2];
  const int32_t left = x * window->stride[1] - window->pad_before[1];
  const floats8_t *bias = (floats8_t *)((float *)kernel->in[2].data + channel);
  floats8_t sums[PATCH_SUMS];
  UNROLLED(i, run * groups) sums[i] = bias[i % groups];
  for (int32_t down = 0; down < window->size[0]; down++) {
    int64_t y = row->top + down * window->dilation[0];
    if (y < 0 || y >= in->shape.dims[1]) continue;
    const float *line = row->image + y * in->strides[1] + channel;
    const float *weights = (float *)kernel->in[1].data + down * row->pitch * window->size[1];
    for (int32_t across = 0; across < window->size[1]; across++) {
      int64_t column = left + across * window->dilation[1];
      if (run == 1 && (column < 0 || column >= in->shape.dims[2])) continue;
      const floats8_t *factors = (const floats8_t *)(weights + across * row->pitch + channel);
      const float *source = line + column * in->strides[2];
      UNROLLED(i, run * groups) {
        sums[i] +=
            ((const floats8_t *)(source + i / groups * step))[i % groups] * factors[i % groups];
      }
    }
  }
  const int64_t out_step = kernel->out.strides[2];
  float *out = row->out + x * out_step + channel;
  UNROLLED(i, run * groups)((floats8_t *)(out + i / groups * out_step))[i % groups] = sums[i];
}

/* All the channels of `run` pixels. */
SHARED_INLINE void convolve_run(const output_row_t *row, int32_t x, int run) {
  const int groups = PATCH_SUMS / run;
  const int64_t width = (int64_t)groups * CHANNEL_GROUP;
  int64_t channel = 0;
  for (; channel + width <= row->pitch; channel += width) {
    convolve_patch(row, x, channel, run, groups);
  }
  for (; channel < row->pitch; channel += CHANNEL_GROUP) convolve_patch(row, x, channel, run, 1);
}

SHARED_INLINE void finish_pixel(const output_row_t *row, int64_t line, int64_t x) {
  const kernel_t *kernel = row->kernel;
  const view_t *residual = &kernel->in[3];
  float *out = row->out + x * kernel->out.strides[2];
  if (residual->data) {
    const float *add =
        (float *)residual->data + line * residual->strides[1] + x * residual->strides[2];
    for (int64_t c = 0; c < row->pitch; c++) out[c] += add[c];
  }
  epilogue_apply(&kernel->epilogue, out, (int)row->pitch);
}

SHARED_INLINE void depthwise_row(const kernel_t *kernel, int64_t line) {
  const window_t *window = &kernel->conv.window;
  const int32_t *dims = kernel->out.shape.dims;
  const output_row_t row = {
      .kernel = kernel,
      .image = (const float *)kernel->in[0].data + line / dims[1] * kernel->in[0].strides[0],
      .top = (int32_t)(line % dims[1]) * window->stride[0] - window->pad_before[0],
      .pitch = round_up(dims[3], CHANNEL_GROUP),
      .out = (float *)kernel->out.data + line * kernel->out.strides[1],
  };
  const int64_t reach = (int64_t)(WIDE_RUN - 1) * window->stride[1] +
                        (int64_t)(window->size[1] - 1) * window->dilation[1];
  for (int32_t x = 0; x < dims[2];) {
    int64_t left = (int64_t)x * window->stride[1] - window->pad_before[1];
    bool wide = left >= 0 && left + reach < kernel->in[0].shape.dims[2] && x + WIDE_RUN <= dims[2];
    if (wide) {
      convolve_run(&row, x, WIDE_RUN);
    } else {
      convolve_run(&row, x, 1);
    }
    for (int32_t end = x + (wide ? WIDE_RUN : 1); x < end; x++) finish_pixel(&row, line, x);
  }
}

VECTORISED_TASK(depthwise_task, depthwise_row)

void host_depthwise(workers_t *workers, const kernel_t *kernel) {
  workers_run_flushing(workers, depthwise_task, kernel, shape_span(&kernel->out.shape, 0, 2));
}
