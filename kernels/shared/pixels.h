/* An image's bytes, as the sampling kernels read them. Strides and channel offsets describe RGB,
 * BGR, padded and grey pixels alike, so that none needs converting first. */
#ifndef TARN_KERNELS_SHARED_PIXELS_H
#define TARN_KERNELS_SHARED_PIXELS_H

#include "kernels/shared/view.h"

enum { SAMPLE_CHANNELS = 3 };

typedef struct pixels {
  const uint8_t *data;
  int32_t width;
  int32_t height;
  int32_t row_bytes;
  uint8_t pixel_bytes;
  /* For each channel that is sampled, the offset of its byte within a pixel. */
  uint8_t channel_offsets[SAMPLE_CHANNELS];
} pixels_t;

/* The luma of a colour, by ITU-R BT.601's weights, as in OpenCV and Pillow. A grey comes back
 * exactly. */
SHARED_INLINE float luma_of(const float *rgb) {
  return rgb[1] + 0.299f * (rgb[0] - rgb[1]) + 0.114f * (rgb[2] - rgb[1]);
}

#endif
