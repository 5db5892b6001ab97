/* Sampling an image into a tensor. Cropping, warping, resizing, padding and normalising are one
 * pass, so no image is stored in between. Coordinates are continuous: pixel (0, 0) covers 0..1. */
#ifndef TARN_KERNELS_SHARED_SAMPLE_H
#define TARN_KERNELS_SHARED_SAMPLE_H

#include "kernels/shared/bicubic.h"
#include "kernels/shared/byte_resizing.h"
#include "kernels/shared/classes.h"
#include "kernels/shared/window.h"

/* A detector's box can move by pixels when its input moves by half a level, so only OpenCV's or
 * Pillow's own rounding repeats what a model's own code finds. */
typedef enum sampler {
  SAMPLER_BILINEAR,
  SAMPLER_BICUBIC,
  SAMPLER_OPENCV_LINEAR,
  SAMPLER_PILLOW_BILINEAR,
  SAMPLER_COUNT
} sampler_t;

/* One image of a batch. */
typedef struct sample_job {
  pixels_t pixels;
  float to_pixels[9];     /* A row-major homography from the tensor's coordinates. */
  int32_t content_width;  /* What lies outside the content is padding. */
  uint8_t taps[2];        /* What SAMPLER_BILINEAR averages: {down, across}. */
  bool black_border;      /* Otherwise the pixels' border is repeated. */
  int32_t content_height; /* 0 stands for all rows. */
  int32_t content_left;
  int32_t content_top;
  /* If `test.scores` is set and the test fails, `otherwise` takes the place of `to_pixels`. */
  class_test_t test;
  float otherwise[9]; /* The homography for when `test` fails. */
} sample_job_t;

/* A byte becomes byte * scale + shift. */
typedef struct normalization {
  float scale[SAMPLE_CHANNELS];
  float shift[SAMPLE_CHANNELS];
  float padding[SAMPLE_CHANNELS];
} normalization_t;

/* The share of a bilinear sample's weight that falls on the pixels. NaN has none. */
SHARED_INLINE float share_inside(float position, int32_t extent) {
  const float share = position < 0 ? position + 1 : (float)extent - position;
  return share > 0 ? (share < 1 ? share : 1) : 0;
}

SHARED_INLINE bool sample_takes_otherwise(const sample_job_t *job) {
  return job->test.scores && !class_test_holds(&job->test);
}

SHARED_INLINE void add_bilinear_sample(const sample_job_t *job, const float *m, bool as_opencv,
                                       float x, float y, float *sums) {
  const pixels_t *pixels = &job->pixels;
  float depth = 1 / (m[6] * x + m[7] * y + m[8]);
  const float across = (m[0] * x + m[1] * y + m[2]) * depth - 0.5f;
  const float down = (m[3] * x + m[4] * y + m[5]) * depth - 0.5f;
  const float weight =
      job->black_border ? share_inside(across, pixels->width) * share_inside(down, pixels->height)
                        : 1;
  blend_t column = blend_at(across, pixels->width);
  blend_t row = blend_at(down, pixels->height);
  const uint8_t *upper = pixels->data + (size_t)row.low * pixels->row_bytes;
  const uint8_t *lower = pixels->data + (size_t)row.high * pixels->row_bytes;
  for (int c = 0; c < SAMPLE_CHANNELS; c++) {
    int32_t left = column.low * pixels->pixel_bytes + pixels->channel_offsets[c];
    int32_t right = column.high * pixels->pixel_bytes + pixels->channel_offsets[c];
    if (as_opencv) {
      sums[c] += weight * opencv_mix(upper[left], upper[right], lower[left], lower[right],
                                     column.high_weight, row.high_weight);
      continue;
    }
    float top = (float)upper[left] + (float)(upper[right] - upper[left]) * column.high_weight;
    float bottom = (float)lower[left] + (float)(lower[right] - lower[left]) * column.high_weight;
    sums[c] += (top + (bottom - top) * row.high_weight) * weight;
  }
}

/* Adds the job's taps to `sums`, and returns the factor that makes those their means. */
SHARED_INLINE float add_bilinear_taps(const sample_job_t *job, const float *m, int32_t x, int32_t y,
                                      float *sums) {
  const float step_y = 1.0f / (float)job->taps[0];
  const float step_x = 1.0f / (float)job->taps[1];
  for (int row = 0; row < job->taps[0]; row++) {
    for (int column = 0; column < job->taps[1]; column++) {
      add_bilinear_sample(job, m, false, (float)x + ((float)column + 0.5f) * step_x,
                          (float)y + ((float)row + 0.5f) * step_y, sums);
    }
  }
  return step_x * step_y;
}

/* How far one of the image's coordinates moves, at most, for a step of 1 in the tensor. `row` is
 * that coordinate's row of the homography `m`. */
SHARED_INLINE float shrink_at(const float *m, const float *row, float position, float depth) {
  const float by_x = (row[0] - position * m[6]) * depth;
  const float by_y = (row[1] - position * m[7]) * depth;
  return sqrtf(by_x * by_x + by_y * by_y);
}

/* Where the tensor's pixel lies on the image, and how many of the image's pixels it stands for. */
typedef struct sample_place {
  float across;
  float down;
  float width;
  float height;
  float brightness; /* Under 1 towards a black border. */
} sample_place_t;

SHARED_INLINE sample_place_t sample_place_of(const sample_job_t *job, const float *m,
                                             int32_t column, int32_t row) {
  const float x = (float)column + 0.5f;
  const float y = (float)row + 0.5f;
  const float depth = 1 / (m[6] * x + m[7] * y + m[8]);
  sample_place_t at;
  at.across = (m[0] * x + m[1] * y + m[2]) * depth;
  at.down = (m[3] * x + m[4] * y + m[5]) * depth;
  at.width = shrink_at(m, m, at.across, depth);
  at.height = shrink_at(m, m + 3, at.down, depth);
  at.brightness = job->black_border ? share_inside(at.across - 0.5f, job->pixels.width) *
                                          share_inside(at.down - 0.5f, job->pixels.height)
                                    : 1;
  return at;
}

/* These two write `out`, and return the factor that darkens it towards a black border. */
SHARED_INLINE float bicubic_sample(const sample_job_t *job, const float *m, bool gray, int32_t x,
                                   int32_t y, float *out) {
  const sample_place_t at = sample_place_of(job, m, x, y);
  const cubic_axis_t columns = cubic_axis_at(at.across, at.width, job->pixels.width);
  const cubic_axis_t rows = cubic_axis_at(at.down, at.height, job->pixels.height);
  cubic_sample(&job->pixels, gray, &columns, &rows, out);
  return at.brightness;
}

SHARED_INLINE float pillow_bilinear_sample(const sample_job_t *job, const float *m, int32_t x,
                                           int32_t y, float *out) {
  const pixels_t *pixels = &job->pixels;
  const sample_place_t at = sample_place_of(job, m, x, y);
  const bool is_upright =
      m[1] == 0 && m[3] == 0 && m[6] == 0 && m[7] == 0 && m[8] == 1 && job->content_height;
  const pillow_axis_t columns =
      is_upright
          ? pillow_upright_axis(m[2], m[0], job->content_left, job->content_width, x, pixels->width)
          : pillow_axis_at(at.across, at.width, pixels->width);
  const pillow_axis_t rows = is_upright
                                 ? pillow_upright_axis(m[5], m[4], job->content_top,
                                                       job->content_height, y, pixels->height)
                                 : pillow_axis_at(at.down, at.height, pixels->height);
  pillow_sample(pixels, &columns, &rows, out);
  return at.brightness;
}

/* Computes the tensor's pixel (x, y). `otherwise` comes from sample_takes_otherwise. `out` has room
 * for SAMPLE_CHANNELS; with `gray` only the first counts, and it is the luma. */
SHARED_INLINE void sample_pixel(const sample_job_t *job, bool otherwise, sampler_t sampler,
                                bool gray, const normalization_t *normalization, int32_t x,
                                int32_t y, float *out) {
  const bool padding = x < job->content_left || x - job->content_left >= job->content_width ||
                       y < job->content_top ||
                       (job->content_height && y - job->content_top >= job->content_height);
  for (int c = 0; c < SAMPLE_CHANNELS; c++) out[c] = padding ? normalization->padding[c] : 0;
  if (padding) return;
  const float *m = otherwise ? job->otherwise : job->to_pixels;
  float factor = 1;
  if (sampler == SAMPLER_BILINEAR) {
    factor = add_bilinear_taps(job, m, x, y, out);
  } else if (sampler == SAMPLER_BICUBIC) {
    factor = bicubic_sample(job, m, gray, x, y, out);
  } else if (sampler == SAMPLER_OPENCV_LINEAR) {
    add_bilinear_sample(job, m, true, (float)x + 0.5f, (float)y + 0.5f, out);
  } else {
    factor = pillow_bilinear_sample(job, m, x, y, out);
  }
  if (gray && sampler != SAMPLER_BICUBIC) out[0] = luma_of(out);
  for (int c = 0; c < SAMPLE_CHANNELS; c++) {
    out[c] = out[c] * factor * normalization->scale[c] + normalization->shift[c];
  }
}

#endif
