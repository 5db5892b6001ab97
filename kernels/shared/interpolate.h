/* Reading between a table's elements: resizing along one axis, and sampling on a grid. These are
 * formulas, so they take the modes, ranks and strides that KERNEL_RESIZE does not. A tap is one
 * element that a result reads. */
#ifndef TARN_KERNELS_SHARED_INTERPOLATE_H
#define TARN_KERNELS_SHARED_INTERPOLATE_H

#include "kernels/shared/lookup.h"
#include "kernels/shared/window.h"

typedef struct interpolation {
  resize_axis_t mapping;
  int32_t inner;      /* The output's elements for each position along the axis. */
  int32_t outputs;    /* The output's length along the axis. */
  float sharpness;    /* The coefficient a of Keys' cubic. */
  float squeeze;      /* A value under 1 widens the filter, so that shrinking does not alias. */
  bool drops_outside; /* Taps beyond the ends count for nothing, instead of repeating them. */
  bool fills_outside; /* A position beyond the ends gives `fill`. */
  float fill;
} interpolation_t;

/* The weight of a tap at this distance. The cubic is Keys's. */
SHARED_INLINE float tap_weight(resize_mode_t mode, float sharpness, float distance) {
  const float x = fabsf(distance);
  if (mode == RESIZE_LINEAR) return fmaxf(1 - x, 0);
  if (x <= 1) return ((sharpness + 2) * x - (sharpness + 3)) * x * x + 1;
  return x < 2 ? sharpness * (x - 1) * (x - 2) * (x - 2) : 0;
}

SHARED_INLINE int32_t clamp_tap(int32_t position, int32_t extent) {
  return position < 0 ? 0 : position < extent ? position : extent - 1;
}

SHARED_INLINE float filter_at(const interpolation_t *how, const lookup_t *lookup, const view_t *in,
                              int32_t start, float at) {
  const int32_t extent = lookup->extents[0];
  const float reach = (how->mapping.mode == RESIZE_CUBIC ? 2 : 1) / how->squeeze;
  float sum = 0;
  float total = 0;
  for (int32_t tap = (int32_t)ceilf(at - reach); tap <= (int32_t)floorf(at + reach); tap++) {
    const int32_t inside = clamp_tap(tap, extent);
    const float weight =
        tap_weight(how->mapping.mode, how->sharpness, ((float)tap - at) * how->squeeze);
    if (weight == 0 || (how->drops_outside && inside != tap)) continue;
    sum += weight * load_float(in->data, in->dtype, start + inside * lookup->strides[0]);
    total += weight;
  }
  return total == 0 ? 0 : sum / total;
}

SHARED_INLINE void interpolate_element(const interpolation_t *how, const lookup_t *lookup,
                                       const view_t *out, const view_t *in, int32_t element) {
  const int32_t extent = lookup->extents[0];
  const int32_t start = element_offset(in, element);
  const int32_t to = element_offset(out, element);
  const float at = resize_position(&how->mapping, element / how->inner % how->outputs);
  if (how->fills_outside && !(at >= 0 && at <= (float)(extent - 1))) {
    store_float(out->data, out->dtype, to, how->fill);
  } else if (resize_is_nearest(how->mapping.mode)) {
    const int32_t nearest = blend_at(resize_round(how->mapping.mode, at), extent).low;
    copy_element(out, to, in, start + nearest * lookup->strides[0]);
  } else {
    store_float(out->data, out->dtype, to, filter_at(how, lookup, in, start, at));
  }
}

enum { GRID_AXES = 3, GRID_TAPS = 4 };

typedef enum border { BORDER_ZEROS, BORDER_REPEAT, BORDER_REFLECT } border_t;

typedef struct grid_sampling {
  resize_mode_t mode; /* Any of the nearest modes rounds ties to even. */
  border_t border;
  bool align_corners;
  bool in_pixels; /* Coordinates are positions in the table, and do not run from -1 to 1. */
} grid_sampling_t;

/* Along one axis, the taps that have any weight. */
typedef struct grid_taps {
  int count;
  int32_t offsets[GRID_TAPS];
  float weights[GRID_TAPS];
} grid_taps_t;

/* Where a tap reads, or -1 for nowhere. */
SHARED_INLINE int32_t border_position(const grid_sampling_t *how, int32_t tap, int32_t extent) {
  if (tap >= 0 && tap < extent) return tap;
  if (how->border == BORDER_ZEROS) return -1;
  if (how->border == BORDER_REPEAT || extent == 1) return clamp_tap(tap, extent);
  const int64_t period = 2 * ((int64_t)extent - how->align_corners);
  const int64_t phase = integer_remainder(tap, period, true);
  return (int32_t)(phase < extent ? phase : period - phase - !how->align_corners);
}

SHARED_INLINE grid_taps_t taps_around(const grid_sampling_t *how, float coordinate, int32_t extent,
                                      int32_t stride) {
  const bool nearest = resize_is_nearest(how->mode);
  float at = how->align_corners ? (coordinate + 1) / 2 * (float)(extent - 1)
                                : ((coordinate + 1) * (float)extent - 1) / 2;
  if (how->in_pixels) at = coordinate;
  at = fminf(fmaxf(at, -0x1p30f), 0x1p30f); /* This makes NaN finite too. */
  const float base = nearest ? rintf(at) : floorf(at);
  const int reach = nearest ? 0 : how->mode == RESIZE_CUBIC ? 2 : 1;
  grid_taps_t taps = {0};
  for (int tap = nearest ? 0 : 1 - reach; tap <= reach; tap++) {
    const int32_t position = border_position(how, (int32_t)base + tap, extent);
    const float weight = nearest ? 1 : tap_weight(how->mode, -0.75f, at - base - (float)tap);
    if (position < 0 || weight == 0) continue;
    taps.offsets[taps.count] = position * stride;
    taps.weights[taps.count++] = weight;
  }
  return taps;
}

/* in[1] holds a coordinate for each of the lookup's axes. */
SHARED_INLINE void sample_grid_element(const grid_sampling_t *how, const lookup_t *lookup,
                                       const view_t *out, const view_t *in, int32_t element) {
  const int32_t start = element_offset(&in[0], element);
  const int32_t first = element_offset(&in[1], element);
  grid_taps_t taps[GRID_AXES] = {{1, {0}, {1}}, {1, {0}, {1}}, {1, {0}, {1}}};
  for (int k = 0; k < lookup->count; k++) {
    const float coordinate = load_float(in[1].data, in[1].dtype, first + k * lookup->step);
    taps[k] = taps_around(how, coordinate, lookup->extents[k], lookup->strides[k]);
  }
  float sum = 0;
  for (int z = 0; z < taps[2].count; z++) {
    for (int y = 0; y < taps[1].count; y++) {
      for (int x = 0; x < taps[0].count; x++) {
        const int32_t offset = start + taps[2].offsets[z] + taps[1].offsets[y] + taps[0].offsets[x];
        sum += taps[2].weights[z] * taps[1].weights[y] * taps[0].weights[x] *
               load_float(in[0].data, in[0].dtype, offset);
      }
    }
  }
  store_float(out->data, out->dtype, element_offset(out, element), sum);
}

#endif
