/* Convolution as a matrix product that reads its input in place. A tile of TILE_PIXELS x
 * HOST_PANEL sums fills twelve vector registers; a task is a block of tiles whose input stays in
 * the cache while the panels of weights pass over it. */
#include "kernels/host/host_kernels.h"

enum { TILE_PIXELS = 6, BLOCK_TILES = 8, BLOCK_PANELS = 16, ZERO_RUN = 2048 };

/* What a tap reads where it falls on padding. */
static const float zeros[ZERO_RUN];

typedef struct conv_job {
  const kernel_t *kernel;
  int32_t inputs;  /* In each group. */
  int32_t outputs; /* Likewise. */
  int64_t pixels;
  int64_t panels; /* In each group. */
  int64_t panel_blocks;
} conv_job_t;

/* Where an output pixel's window starts. */
typedef struct origin {
  const float *image;
  int32_t row;
  int32_t column;
} origin_t;

typedef floats8_t tile_t[TILE_PIXELS][2];

SHARED_INLINE origin_t origin_of(const kernel_t *kernel, int32_t pixel) {
  const window_t *window = &kernel->conv.window;
  const int32_t *dims = kernel->out.shape.dims;
  int32_t line = pixel / dims[2];
  return (origin_t){
      (const float *)kernel->in[0].data + (int64_t)(line / dims[1]) * kernel->in[0].strides[0],
      line % dims[1] * window->stride[0] - window->pad_before[0],
      pixel % dims[2] * window->stride[1] - window->pad_before[1],
  };
}

SHARED_INLINE const float *tap_source(const view_t *in, const origin_t *origin, int32_t down,
                                      int32_t across, int32_t channel) {
  int32_t row = origin->row + down;
  int32_t column = origin->column + across;
  if (row < 0 || row >= in->shape.dims[1] || column < 0 || column >= in->shape.dims[2])
    return zeros;
  return origin->image + (int64_t)row * in->strides[1] + (int64_t)column * in->strides[2] + channel;
}

SHARED_INLINE void accumulate(tile_t sums, const float *const *sources, const floats8_t *weights,
                              int64_t count) {
  for (int64_t k = 0; k < count; k++) {
    floats8_t low = weights[2 * k];
    floats8_t high = weights[2 * k + 1];
#pragma GCC unroll 6
    for (int p = 0; p < TILE_PIXELS; p++) {
      sums[p][0] += sources[p][k] * low;
      sums[p][1] += sources[p][k] * high;
    }
  }
}

SHARED_INLINE void multiply_tile(const conv_job_t *job, const origin_t *origins, int32_t group,
                                 const floats8_t *weights, const floats8_t *bias, tile_t out) {
  const window_t *window = &job->kernel->conv.window;
  tile_t sums;
  for (int p = 0; p < TILE_PIXELS; p++) {
    sums[p][0] = bias[0];
    sums[p][1] = bias[1];
  }
  for (int32_t row = 0; row < window->size[0]; row++) {
    for (int32_t column = 0; column < window->size[1]; column++) {
      for (int32_t first = 0; first < job->inputs; first += ZERO_RUN) {
        const float *sources[TILE_PIXELS];
        for (int p = 0; p < TILE_PIXELS; p++) {
          sources[p] = tap_source(&job->kernel->in[0], &origins[p], row * window->dilation[0],
                                  column * window->dilation[1], group * job->inputs + first);
        }
        int64_t count = min_int(ZERO_RUN, job->inputs - first);
        accumulate(sums, sources, weights, count);
        weights += 2 * count;
      }
    }
  }
  for (int p = 0; p < TILE_PIXELS; p++) {
    out[p][0] = sums[p][0];
    out[p][1] = sums[p][1];
  }
}

SHARED_INLINE void store_tile(const kernel_t *kernel, tile_t tile, int64_t pixel, int pixels,
                              int32_t channel, int channels) {
  const view_t *residual = &kernel->in[3];
  float *results = (float *)tile;
  for (int p = 0; residual->data && p < pixels; p++) {
    const float *add = (const float *)residual->data + (pixel + p) * residual->strides[2] + channel;
    for (int c = 0; c < channels; c++) results[p * HOST_PANEL + c] += add[c];
  }
  epilogue_apply(&kernel->epilogue, results, TILE_PIXELS * HOST_PANEL);
  for (int p = 0; p < pixels; p++) {
    float *to = (float *)kernel->out.data + (pixel + p) * kernel->out.strides[2] + channel;
    if (channels == HOST_PANEL) {
      ((floats8_t *)to)[0] = tile[p][0];
      ((floats8_t *)to)[1] = tile[p][1];
    } else if (channels == CHANNEL_GROUP) {
      ((floats8_t *)to)[0] = tile[p][0];
    } else {
      memcpy(to, tile[p], channels * sizeof(float));
    }
  }
}

SHARED_INLINE void conv_block(const conv_job_t *job, int64_t task) {
  enum { BLOCK_PIXELS = TILE_PIXELS * BLOCK_TILES };
  const kernel_t *kernel = job->kernel;
  const window_t *window = &kernel->conv.window;
  int64_t first_pixel = task / job->panel_blocks * BLOCK_PIXELS;
  int64_t pixels = min_int(BLOCK_PIXELS, job->pixels - first_pixel);
  origin_t origins[BLOCK_PIXELS];
  for (int p = 0; p < BLOCK_PIXELS; p++) {
    origins[p] = origin_of(kernel, (int32_t)(first_pixel + min_int(p, pixels - 1)));
  }
  int64_t panel_vectors = (int64_t)2 * window->size[0] * window->size[1] * job->inputs;
  int64_t first_panel = task % job->panel_blocks * BLOCK_PANELS;
  int64_t end_panel = min_int(first_panel + BLOCK_PANELS, job->panels * kernel->conv.groups);
  for (int64_t panel = first_panel; panel < end_panel; panel++) {
    int32_t group = (int32_t)(panel / job->panels);
    int32_t in_group = (int32_t)(panel % job->panels) * HOST_PANEL;
    int32_t channel = group * job->outputs + in_group;
    const floats8_t *weights = (const floats8_t *)kernel->in[1].data + panel * panel_vectors;
    const floats8_t *bias = (const floats8_t *)((const float *)kernel->in[2].data + channel);
    for (int p = 0; p < pixels; p += TILE_PIXELS) {
      tile_t tile;
      multiply_tile(job, &origins[p], group, weights, bias, tile);
      store_tile(kernel, tile, first_pixel + p, (int)min_int(TILE_PIXELS, pixels - p), channel,
                 (int)min_int(HOST_PANEL, job->outputs - in_group));
    }
  }
}

VECTORISED_TASK(conv_task, conv_block)

void host_conv(workers_t *workers, const kernel_t *kernel) {
  conv_job_t job = {
      .kernel = kernel,
      .inputs = kernel->in[0].shape.dims[3] / kernel->conv.groups,
      .outputs = kernel->out.shape.dims[3] / kernel->conv.groups,
      .pixels = shape_span(&kernel->out.shape, 0, 3),
  };
  job.panels = divide_up(job.outputs, HOST_PANEL);
  job.panel_blocks = divide_up(job.panels * kernel->conv.groups, BLOCK_PANELS);
  int64_t pixel_blocks = divide_up(job.pixels, (int64_t)TILE_PIXELS * BLOCK_TILES);
  workers_run_flushing(workers, conv_task, &job, pixel_blocks * job.panel_blocks);
}
