/* Reading and writing one element whose type is known only at run time, so that a general kernel
 * needs one version and not one for each type. Offsets count elements. */
#ifndef TARN_KERNELS_SHARED_ELEMENT_H
#define TARN_KERNELS_SHARED_ELEMENT_H

#include <math.h>
#include <string.h>

#include "kernels/shared/view.h"

#ifdef __CUDACC__

#include <cuda_fp16.h>

SHARED_INLINE float float_from_half(uint16_t bits) {
  return __half2float(__ushort_as_half(bits));
}

SHARED_INLINE uint16_t half_from_float(float value) {
  return __half_as_ushort(__float2half_rn(value));
}

#else

SHARED_INLINE float float_from_half(uint16_t bits) {
  int exponent = bits >> 10 & 31;
  int mantissa = bits & 1023;
  float magnitude =
      exponent ? ldexpf((float)(mantissa | 1024), exponent - 25) : mantissa * 0x1p-24f;
  if (exponent == 31) magnitude = mantissa ? NAN : INFINITY;
  return bits >> 15 ? -magnitude : magnitude;
}

/* Rounds to nearest, ties to even. */
SHARED_INLINE uint16_t half_from_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint16_t sign = bits >> 16 & 0x8000;
  float magnitude = fabsf(value);
  if (magnitude != magnitude) return sign | 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  if (magnitude < 0x1p-14f) return sign | (uint16_t)lrintf(magnitude * 0x1p24f);
  bits = (bits & 0x7fffffff) - ((127 - 15) << 23);
  return sign | (uint16_t)((bits + 0xfff + (bits >> 13 & 1)) >> 13);
}

#endif

/* Reads an element of an integer type or of bool; `dtype` must not be a float type. */
SHARED_INLINE int64_t load_integer(const void *data, dtype_t dtype, int32_t offset) {
  if (dtype == DTYPE_I64) return ((const int64_t *)data)[offset];
  if (dtype == DTYPE_I32) return ((const int32_t *)data)[offset];
  if (dtype == DTYPE_I8) return ((const int8_t *)data)[offset];
  if (dtype == DTYPE_I16) return ((const int16_t *)data)[offset];
  if (dtype == DTYPE_U16) return ((const uint16_t *)data)[offset];
  return ((const uint8_t *)data)[offset];
}

SHARED_INLINE void store_integer(void *data, dtype_t dtype, int32_t offset, int64_t value) {
  if (dtype == DTYPE_I64) {
    ((int64_t *)data)[offset] = value;
  } else if (dtype == DTYPE_I32) {
    ((int32_t *)data)[offset] = (int32_t)value;
  } else if (dtype == DTYPE_I16 || dtype == DTYPE_U16) {
    ((uint16_t *)data)[offset] = (uint16_t)value;
  } else {
    ((uint8_t *)data)[offset] = dtype == DTYPE_BOOL ? value != 0 : (uint8_t)value;
  }
}

SHARED_INLINE float load_float(const void *data, dtype_t dtype, int32_t offset) {
  if (dtype == DTYPE_F32) return ((const float *)data)[offset];
  if (dtype == DTYPE_F16) return float_from_half(((const uint16_t *)data)[offset]);
  if (dtype == DTYPE_F64) return (float)((const double *)data)[offset];
  return (float)load_integer(data, dtype, offset);
}

/* Stores `value` as any type. For an integer type it is truncated, and NaN or a value beyond
 * int64's range becomes 0. */
SHARED_INLINE void store_float(void *data, dtype_t dtype, int32_t offset, float value) {
  if (dtype == DTYPE_F32) {
    ((float *)data)[offset] = value;
  } else if (dtype == DTYPE_F16) {
    ((uint16_t *)data)[offset] = half_from_float(value);
  } else if (dtype == DTYPE_F64) {
    ((double *)data)[offset] = value;
  } else if (dtype == DTYPE_BOOL) {
    ((uint8_t *)data)[offset] = value != 0;
  } else {
    store_integer(data, dtype, offset, fabsf(value) < 0x1p63f ? (int64_t)value : 0);
  }
}

#endif
