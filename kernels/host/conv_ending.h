/* What the host's dense convolutions do with their sums, which lie as [pixel][HOST_PANEL]. */
#ifndef TARN_KERNELS_HOST_CONV_ENDING_H
#define TARN_KERNELS_HOST_CONV_ENDING_H

#include "kernels/host/host_kernels.h"

SHARED_INLINE void add_residual(const view_t *residual, float *sums, int64_t pixel, int64_t pixels,
                                int32_t channel, int channels) {
  for (int64_t p = 0; residual->data && p < pixels; p++) {
    const float *add = (const float *)residual->data + (pixel + p) * residual->strides[2] + channel;
#pragma omp simd
    for (int c = 0; c < channels; c++) sums[p * HOST_PANEL + c] += add[c];
  }
}

SHARED_INLINE void apply_slopes(const float *slopes, float *sums, int64_t pixels, int channels) {
  for (float *row = sums; row < sums + pixels * HOST_PANEL; row += HOST_PANEL) {
#pragma omp simd
    for (int c = 0; c < channels; c++) row[c] *= row[c] < 0 ? slopes[c] : 1;
  }
}

SHARED_INLINE void store_channels(const kernel_t *kernel, float *sums, int tile_pixels,
                                  int64_t pixel, int64_t pixels, int32_t channel, int channels) {
  const float *slopes = kernel->conv.slopes;
  if (!kernel->conv.adds_last) add_residual(&kernel->in[3], sums, pixel, pixels, channel, channels);
  if (slopes) apply_slopes(slopes + channel, sums, pixels, channels);
  epilogue_apply(&kernel->epilogue, sums, tile_pixels * HOST_PANEL);
  if (kernel->conv.adds_last) add_residual(&kernel->in[3], sums, pixel, pixels, channel, channels);
  for (int64_t p = 0; p < pixels; p++) {
    float *to = (float *)kernel->out.data + (pixel + p) * kernel->out.strides[2] + channel;
    if (channels == CHANNEL_GROUP) {
      *(floats8_t *)to = *(floats8_t *)(sums + p * HOST_PANEL);
    } else {
#pragma omp simd
      for (int c = 0; c < channels; c++) to[c] = sums[p * HOST_PANEL + c];
    }
  }
}

/* Finishes the sums of a panel for `tile_pixels`, and stores the first `pixels` of those, from
 * output `pixel` on. The panel starts at `channel`, and its group has `channels_left` from there.
 */
SHARED_INLINE void store_panel(const kernel_t *kernel, float *sums, int tile_pixels, int64_t pixel,
                               int64_t pixels, int32_t channel, int channels_left) {
  /* With a constant count, the usual case has no loop over channels. */
  if (channels_left >= HOST_PANEL) {
    store_channels(kernel, sums, tile_pixels, pixel, pixels, channel, HOST_PANEL);
  } else {
    store_channels(kernel, sums, tile_pixels, pixel, pixels, channel, channels_left);
  }
}

#endif
