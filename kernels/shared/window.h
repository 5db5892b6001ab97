/* The geometry of sliding windows and of resizing, over images in N, H, W, C order. Both devices
 * use it, so that they agree on padding and rounding. Pairs are {rows, columns}. */
#ifndef TARN_KERNELS_SHARED_WINDOW_H
#define TARN_KERNELS_SHARED_WINDOW_H

#include "kernels/shared/epilogue.h"

typedef struct window {
  int32_t size[2];
  int32_t stride[2];
  int32_t dilation[2];
  int32_t pad_before[2];
  int32_t pad_after[2];
} window_t;

SHARED_INLINE bool window_is_pointwise(const window_t *window) {
  for (int axis = 0; axis < 2; axis++) {
    if (window->size[axis] * window->stride[axis] != 1) return false;
    if (window->pad_before[axis] || window->pad_after[axis]) return false;
  }
  return true;
}

typedef enum pooling { POOLING_MAX, POOLING_AVERAGE, POOLING_AVERAGE_WITH_PADDING } pooling_t;

typedef struct pool_params {
  window_t window;
  pooling_t pooling;
} pool_params_t;

/* How many of a window's positions along `axis` an average divides by. */
SHARED_INLINE int pool_divisor(const pool_params_t *pool, int axis, int output, int extent) {
  const window_t *window = &pool->window;
  const bool padded = pool->pooling == POOLING_AVERAGE_WITH_PADDING;
  int count = 0;
  for (int k = 0; k < window->size[axis]; k++) {
    int at = output * window->stride[axis] - window->pad_before[axis] + k * window->dilation[axis];
    count += padded ? at < extent + window->pad_after[axis] : at >= 0 && at < extent;
  }
  return count;
}

typedef enum resize_mode {
  RESIZE_LINEAR,
  RESIZE_CUBIC,
  RESIZE_FLOOR,
  RESIZE_CEIL,
  RESIZE_ROUND_DOWN, /* Nearest; ties go down. */
  RESIZE_ROUND_UP,
} resize_mode_t;

/* Output position x reads the input at (x + before) * numerator / denominator + after. */
typedef struct resize_axis {
  resize_mode_t mode;
  float before;
  float numerator;
  float denominator;
  float after;
} resize_axis_t;

/* The parameters of KERNEL_RESIZE. Neither axis may have the mode RESIZE_CUBIC. */
typedef struct resize_params {
  resize_axis_t axes[2];
} resize_params_t;

typedef struct blend {
  int32_t low;
  int32_t high;
  float high_weight;
} blend_t;

/* The two samples around `position`, with the border repeated. NaN reads the first. */
SHARED_INLINE blend_t blend_at(float position, int32_t extent) {
  position = position > 0 ? position : 0;
  position = position < (float)(extent - 1) ? position : (float)(extent - 1);
  blend_t blend;
  blend.low = (int32_t)position < extent ? (int32_t)position : extent - 1;
  blend.high = blend.low + 1 < extent ? blend.low + 1 : blend.low;
  blend.high_weight = position - (float)blend.low;
  return blend;
}

SHARED_INLINE float mix(float low, float high, float high_weight) {
  return high_weight == 0 ? low : low + (high - low) * high_weight;
}

SHARED_INLINE bool resize_is_nearest(resize_mode_t mode) {
  return mode > RESIZE_CUBIC;
}

SHARED_INLINE float resize_position(const resize_axis_t *axis, int32_t output) {
  return ((float)output + axis->before) * axis->numerator / axis->denominator + axis->after;
}

SHARED_INLINE float resize_round(resize_mode_t mode, float at) {
  if (mode == RESIZE_FLOOR) return floorf(at);
  if (mode == RESIZE_CEIL) return ceilf(at);
  if (mode == RESIZE_ROUND_DOWN) return ceilf(at - 0.5f);
  return mode == RESIZE_ROUND_UP ? floorf(at + 0.5f) : at;
}

SHARED_INLINE blend_t resize_source(const resize_params_t *resize, int axis, int32_t output,
                                    int32_t extent) {
  const resize_axis_t *mapping = &resize->axes[axis];
  return blend_at(resize_round(mapping->mode, resize_position(mapping, output)), extent);
}

#endif
