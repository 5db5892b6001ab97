/* Bilinear resizing in the integer arithmetic of OpenCV and of Pillow, which gives their bytes. */
#ifndef TARN_KERNELS_SHARED_BYTE_RESIZING_H
#define TARN_KERNELS_SHARED_BYTE_RESIZING_H

#include "kernels/shared/pixels.h"

/* OpenCV's weights have 11 bits, and it drops the low bits of each product. */
SHARED_INLINE float opencv_mix(int32_t upper_left, int32_t upper_right, int32_t lower_left,
                               int32_t lower_right, float right_weight, float lower_weight) {
  enum { WHOLE = 1 << 11 };
  const int32_t right = (int32_t)rintf(right_weight * WHOLE);
  const int32_t lower = (int32_t)rintf(lower_weight * WHOLE);
  const int32_t top = (upper_left * (WHOLE - right) + upper_right * right) >> 4;
  const int32_t bottom = (lower_left * (WHOLE - right) + lower_right * right) >> 4;
  return (float)(((top * (WHOLE - lower) >> 16) + (bottom * lower >> 16) + 2) >> 2);
}

enum {
  PILLOW_BITS = 22,
  PILLOW_HALF = 1 << (PILLOW_BITS - 1),
  PILLOW_DENSE_SHRINK = 32, /* Past this factor pixels are skipped, which bounds a sample's cost. */
};

/* A triangle over the pixels along one axis. Ties are common, and the last bit of a weight decides
 * them, so weights are found in doubles. */
typedef struct pillow_axis {
  int32_t first;
  int32_t last;
  int32_t step;
  double centre;        /* The middle of pixel 0 is at 0. */
  double inverse_width; /* 1 over the factor by which the triangle is widened. */
  double to_weight;     /* Makes the heights add up to 1 << PILLOW_BITS. */
} pillow_axis_t;

SHARED_INLINE double pillow_height(const pillow_axis_t *axis, int32_t pixel) {
  return 1 - fabs(pixel - axis->centre) * axis->inverse_width;
}

SHARED_INLINE int32_t pillow_weight(const pillow_axis_t *axis, int32_t pixel) {
  return (int32_t)rint(pillow_height(axis, pixel) * axis->to_weight);
}

/* The arguments are those of cubic_axis_at. */
SHARED_INLINE pillow_axis_t pillow_axis_at(double position, double shrink, int32_t extent) {
  const double width = fmin(fmax(shrink, 1.0), (double)extent);
  pillow_axis_t axis;
  axis.centre = fmin(fmax(position, 0.0), (double)extent) - 0.5;
  axis.first = (int32_t)fmax(floor(axis.centre - width) + 1, 0.0);
  axis.last = (int32_t)fmin(floor(axis.centre + width), extent - 1.0);
  axis.step = (int32_t)ceil(width / PILLOW_DENSE_SHRINK);
  axis.inverse_width = 1 / width;
  double total = 0;
  for (int32_t i = axis.first; i <= axis.last; i += axis.step) total += pillow_height(&axis, i);
  axis.to_weight = (1 << PILLOW_BITS) / total;
  return axis;
}

/* For an axis on which `count` samples, from `start` on, map to `origin + step * sample`. Those two
 * floats are too coarse, but where the samples span whole pixels the exact mapping is plain. */
SHARED_INLINE pillow_axis_t pillow_upright_axis(float origin, float step, int32_t start,
                                                int32_t count, int32_t sample, int32_t extent) {
  double edges[2];
  for (int i = 0; i < 2; i++) {
    const double edge = origin + (double)step * (start + i * count);
    edges[i] = fabs(edge - rint(edge)) < 0.01 ? rint(edge) : edge;
  }
  const double shrink = (edges[1] - edges[0]) / count;
  return pillow_axis_at(edges[0] + (sample - start + 0.5) * shrink, fabs(shrink), extent);
}

/* Writes one sample's SAMPLE_CHANNELS values. It rounds to bytes across, and again down. */
SHARED_INLINE void pillow_sample(const pixels_t *pixels, const pillow_axis_t *across,
                                 const pillow_axis_t *down, float *out) {
  int32_t sums[SAMPLE_CHANNELS] = {PILLOW_HALF, PILLOW_HALF, PILLOW_HALF};
  for (int32_t y = down->first; y <= down->last; y += down->step) {
    const uint8_t *row = pixels->data + (size_t)y * pixels->row_bytes;
    int32_t row_sums[SAMPLE_CHANNELS] = {PILLOW_HALF, PILLOW_HALF, PILLOW_HALF};
    for (int32_t x = across->first; x <= across->last; x += across->step) {
      const int32_t weight = pillow_weight(across, x);
      for (int c = 0; c < SAMPLE_CHANNELS; c++) {
        row_sums[c] += weight * row[x * pixels->pixel_bytes + pixels->channel_offsets[c]];
      }
    }
    const int32_t weight = pillow_weight(down, y);
    for (int c = 0; c < SAMPLE_CHANNELS; c++) sums[c] += weight * (row_sums[c] >> PILLOW_BITS);
  }
  for (int c = 0; c < SAMPLE_CHANNELS; c++) out[c] = (float)(sums[c] >> PILLOW_BITS);
}

#endif
