/* Bicubic sampling of bytes. It follows Pillow, so that a model trained on Pillow's resizing gets
 * the input that it expects: Keys' kernel with a = -0.5, widened by the factor of shrinking, over
 * the pixels that exist, and clamped to a byte's range across and then down. */
#ifndef TARN_KERNELS_SHARED_BICUBIC_H
#define TARN_KERNELS_SHARED_BICUBIC_H

#include "kernels/shared/epilogue.h"
#include "kernels/shared/pixels.h"

enum {
  /* The rows that are summed side by side, so that they share each column's weight. */
  CUBIC_ROWS = 4,
  CUBIC_DENSE_SHRINK = 32, /* Past this factor pixels are skipped, which bounds a sample's cost. */
};

/* The pixels along one axis that a sample covers. */
typedef struct cubic_axis {
  int32_t first;
  int32_t last;
  int32_t step;
  float centre;        /* The sample's distance from the middle of pixel `first`. */
  float inverse_width; /* 1 over the factor by which the kernel is widened. */
} cubic_axis_t;

/* `shrink` is the pixels from one sample to the next. A position outside the image, or NaN, moves
 * to its edge, so the weights always have a positive sum. */
SHARED_INLINE cubic_axis_t cubic_axis_at(float position, float shrink, int32_t extent) {
  const float centre = fminf(fmaxf(position, 0), (float)extent) - 0.5f;
  const float width = fminf(fmaxf(shrink, 1), (float)extent);
  cubic_axis_t axis;
  axis.first = (int32_t)fmaxf(floorf(centre - 2 * width) + 1, 0);
  axis.last = (int32_t)fminf(floorf(centre + 2 * width), (float)(extent - 1));
  axis.step = (int32_t)ceilf(width / CUBIC_DENSE_SHRINK);
  axis.centre = centre - (float)axis.first;
  axis.inverse_width = 1 / width;
  return axis;
}

SHARED_INLINE float cubic_weight(const cubic_axis_t *axis, int32_t pixel) {
  const float x = fabsf((float)(pixel - axis->first) - axis->centre) * axis->inverse_width;
  return x < 1 ? (1.5f * x - 2.5f) * x * x + 1 : ((-0.5f * x + 2.5f) * x - 4) * x + 2;
}

/* Filters CUBIC_ROWS rows from `first_row` on, across. Rows past the last repeat it. */
SHARED_INLINE void cubic_rows(const pixels_t *pixels, bool gray, const cubic_axis_t *across,
                              const cubic_axis_t *down, int32_t first_row,
                              float out[CUBIC_ROWS][SAMPLE_CHANNELS]) {
  const uint8_t *rows[CUBIC_ROWS];
  for (int r = 0; r < CUBIC_ROWS; r++) {
    const int32_t row = first_row + r * down->step;
    rows[r] = pixels->data + (size_t)(row < down->last ? row : down->last) * pixels->row_bytes;
    for (int c = 0; c < SAMPLE_CHANNELS; c++) out[r][c] = 0;
  }
  float total = 0;
  for (int32_t column = across->first; column <= across->last; column += across->step) {
    const float weight = cubic_weight(across, column);
    total += weight;
    for (int r = 0; r < CUBIC_ROWS; r++) {
      for (int c = 0; c < SAMPLE_CHANNELS; c++) {
        out[r][c] +=
            weight * (float)rows[r][column * pixels->pixel_bytes + pixels->channel_offsets[c]];
      }
    }
  }
  const float scale = 1 / total;
  for (int r = 0; r < CUBIC_ROWS; r++) {
    if (gray) out[r][0] = luma_of(out[r]);
    for (int c = 0; c < SAMPLE_CHANNELS; c++) out[r][c] = clip_float(out[r][c] * scale, 0, 255);
  }
}

/* Writes one sample's SAMPLE_CHANNELS values. With `gray`, only out[0] counts, and it is the
 * luma. */
SHARED_INLINE void cubic_sample(const pixels_t *pixels, bool gray, const cubic_axis_t *across,
                                const cubic_axis_t *down, float *out) {
  float total = 0;
  for (int c = 0; c < SAMPLE_CHANNELS; c++) out[c] = 0;
  for (int32_t first = down->first; first <= down->last; first += CUBIC_ROWS * down->step) {
    float rows[CUBIC_ROWS][SAMPLE_CHANNELS];
    cubic_rows(pixels, gray, across, down, first, rows);
    for (int r = 0; r < CUBIC_ROWS; r++) {
      const int32_t row = first + r * down->step;
      const float weight = row <= down->last ? cubic_weight(down, row) : 0;
      total += weight;
      for (int c = 0; c < SAMPLE_CHANNELS; c++) out[c] += weight * rows[r][c];
    }
  }
  for (int c = 0; c < SAMPLE_CHANNELS; c++) out[c] = clip_float(out[c] / total, 0, 255);
}

#endif
