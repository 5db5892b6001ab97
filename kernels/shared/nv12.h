/* Converts NV12 video frames to RGB. It is a formula, so that a frame that is already on the device
 * is converted there. The frames have limited range: luma runs from 16 to 235. */
#ifndef TARN_KERNELS_SHARED_NV12_H
#define TARN_KERNELS_SHARED_NV12_H

#include "kernels/shared/element.h"
#include "kernels/shared/epilogue.h"

/* The shares of red and of blue in luma. */
typedef struct luma_weights {
  float red;
  float blue;
} luma_weights_t;

/* Packed bytes out [H, W, 3], from the luma plane `in`, after whose H rows come the chroma's. Each
 * pair of chroma bytes serves 2 x 2 pixels. */
SHARED_INLINE void nv12_element(const luma_weights_t *weights, const view_t *out, const view_t *in,
                                int32_t element) {
  const int32_t channel = element % 3;
  const int32_t x = element / 3 % out->shape.dims[1];
  const int32_t y = element / 3 / out->shape.dims[1];
  const uint8_t *plane = (const uint8_t *)in->data;
  const uint8_t *chroma = plane + (size_t)(out->shape.dims[0] + y / 2) * in->strides[0] + (x & ~1);
  const float luma = (float)(plane[(size_t)y * in->strides[0] + x] - 16) * (255.0f / 219);
  const float blue = (float)(chroma[0] - 128) * (255.0f / 112) * (1 - weights->blue);
  const float red = (float)(chroma[1] - 128) * (255.0f / 112) * (1 - weights->red);
  const float green =
      -(weights->red * red + weights->blue * blue) / (1 - weights->red - weights->blue);
  const float value = luma + (channel == 0 ? red : channel == 1 ? green : blue);
  ((uint8_t *)out->data)[element] = (uint8_t)(clip_float(value, 0, 255) + 0.5f);
}

#endif
