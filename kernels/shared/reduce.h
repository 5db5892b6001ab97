#ifndef TARN_KERNELS_SHARED_REDUCE_H
#define TARN_KERNELS_SHARED_REDUCE_H

#include "kernels/shared/epilogue.h"

typedef enum reduction { REDUCTION_SUM, REDUCTION_MAX, REDUCTION_MIN } reduction_t;

SHARED_INLINE float reduction_start(reduction_t reduction) {
  if (reduction == REDUCTION_SUM) return 0;
  return reduction == REDUCTION_MAX ? -INFINITY : INFINITY;
}

SHARED_INLINE float reduction_combine(reduction_t reduction, float a, float b) {
  if (reduction == REDUCTION_SUM) return a + b;
  return (a > b) == (reduction == REDUCTION_MAX) ? a : b;
}

#endif
