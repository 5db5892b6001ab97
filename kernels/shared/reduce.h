/* Combining many values into one, and putting them in order. The rules for NaN, overflow and ties
 * are written once here, so that both devices follow the same ones. */
#ifndef TARN_KERNELS_SHARED_REDUCE_H
#define TARN_KERNELS_SHARED_REDUCE_H

#include "kernels/shared/element.h"
#include "kernels/shared/map.h"

/* A partial argmax summarises PARTIAL_ARGMAX_RUN adjacent values of a row in four floats: the
 * largest value, its first position in the whole row, the sum of exp(value - largest), and padding.
 * A row's argmax and its probability can be found from these alone. */
enum { PARTIAL_ARGMAX_RUN = 128, PARTIAL_ARGMAX_FIELDS = 4 };

typedef enum reduction {
  REDUCTION_SUM,
  REDUCTION_MAX,
  REDUCTION_MIN,
  REDUCTION_PRODUCT,
} reduction_t;

SHARED_INLINE float reduction_start(reduction_t reduction) {
  if (reduction == REDUCTION_SUM) return 0;
  if (reduction == REDUCTION_PRODUCT) return 1;
  return reduction == REDUCTION_MAX ? -INFINITY : INFINITY;
}

/* Combines two values. If either is NaN, so is the result. */
SHARED_INLINE float reduction_combine(reduction_t reduction, float a, float b) {
  if (reduction == REDUCTION_SUM) return a + b;
  if (reduction == REDUCTION_PRODUCT) return a * b;
  return (reduction == REDUCTION_MAX ? a > b : a < b) || a != a ? a : b;
}

SHARED_INLINE int64_t reduction_start_integers(reduction_t reduction, dtype_t dtype) {
  if (reduction == REDUCTION_SUM) return 0;
  if (reduction == REDUCTION_PRODUCT) return 1;
  return reduction == REDUCTION_MAX ? dtype_lowest(dtype) : dtype_highest(dtype);
}

SHARED_INLINE int64_t reduction_combine_integers(reduction_t reduction, int64_t a, int64_t b) {
  if (reduction == REDUCTION_SUM) return wrapping_add(a, b);
  if (reduction == REDUCTION_PRODUCT) return wrapping_multiply(a, b);
  return (a > b) == (reduction == REDUCTION_MAX) ? a : b;
}

/* A standing is an element's sort key for KERNEL_TOP: its value in 64 bits, then its position in
 * 32. No two in a line are equal, and the lowest is the one to pick first. */
typedef unsigned __int128 standing_t;
enum { STANDING_BITS = 96 };

/* One line along the last axis of a view. */
typedef struct line {
  const view_t *view;
  int32_t start;
  bool largest_first;
} line_t;

SHARED_INLINE line_t line_at(const view_t *view, int32_t number, bool largest_first) {
  const line_t line = {view, view_offset(view, 0, view->shape.rank - 1, number), largest_first};
  return line;
}

/* Maps a float to an integer that sorts the same way. NaN counts as the largest, and -0 as 0. */
SHARED_INLINE uint64_t order_of_float(float value) {
  uint32_t bits = 0;
  if (value != 0) memcpy(&bits, &value, sizeof bits);
  if (value != value) bits = INT32_MAX;
  return (uint64_t)(bits >> 31 ? ~bits : bits | 1U << 31) << 32;
}

SHARED_INLINE standing_t standing_of(const line_t *line, int64_t position) {
  const view_t *view = line->view;
  const int32_t offset = line->start + (int32_t)position * view->strides[view->shape.rank - 1];
  const uint64_t order = dtype_is_float(view->dtype)
                             ? order_of_float(load_float(view->data, view->dtype, offset))
                             : (uint64_t)load_integer(view->data, view->dtype, offset) ^ 1ULL << 63;
  return (standing_t)(line->largest_first ? ~order : order) << 32 | (uint32_t)position;
}

#endif
