/* Shapes and strided views, the operands of every kernel. With strides, a transpose, a slice or a
 * broadcast needs no copy. The headers in this folder compile as C and as CUDA, so that both
 * devices share one definition of each formula. */
#ifndef TARN_KERNELS_SHARED_VIEW_H
#define TARN_KERNELS_SHARED_VIEW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define SHARED_INLINE static __device__ __forceinline__
#else
#define SHARED_INLINE static inline __attribute__((always_inline))
#endif

enum {
  MAX_RANK = 8,
  /* The most parts of a ragged batch in one launch. More would lengthen every such launch's
   * arguments, and so the host's time. */
  RAGGED_PARTS = 14,
  /* A pixel's or a row's channels start at a multiple of this many elements, so that kernels move
   * them as whole vectors. What lies between the last channel and the next pixel is undefined:
   * kernels may read it and overwrite it, but no result depends on it. */
  CHANNEL_GROUP = 8,
};

/* In the order of pipeline_dtype_t. */
typedef enum dtype {
  DTYPE_F32,
  DTYPE_F16,
  DTYPE_I64,
  DTYPE_I32,
  DTYPE_U8,
  DTYPE_BOOL,
  DTYPE_I8,
  DTYPE_I16,
  DTYPE_F64, /* It is only read and written. Arithmetic on it is in fp32. */
  DTYPE_U16,
} dtype_t;

/* A tensor spans at most INT32_MAX elements, so that kernels can index in 32 bits. */
typedef struct shape {
  int32_t rank;
  int32_t dims[MAX_RANK];
} shape_t;

typedef struct view {
  void *data;
  dtype_t dtype;
  shape_t shape;
  int32_t strides[MAX_RANK]; /* In elements; 0 repeats and negative reverses. */
} view_t;

SHARED_INLINE bool dtype_is_float(dtype_t dtype) {
  return dtype == DTYPE_F32 || dtype == DTYPE_F16 || dtype == DTYPE_F64;
}

/* Whether it is one of the two types in which models store floats. */
SHARED_INLINE bool dtype_is_narrow_float(dtype_t dtype) {
  return dtype == DTYPE_F32 || dtype == DTYPE_F16;
}

/* The range of an integer type. */
SHARED_INLINE int64_t dtype_highest(dtype_t dtype) {
  if (dtype == DTYPE_I64) return INT64_MAX;
  if (dtype == DTYPE_I32) return INT32_MAX;
  if (dtype == DTYPE_I16) return INT16_MAX;
  if (dtype == DTYPE_U16) return UINT16_MAX;
  return dtype == DTYPE_I8 ? INT8_MAX : UINT8_MAX;
}

SHARED_INLINE int64_t dtype_lowest(dtype_t dtype) {
  const bool is_unsigned = dtype == DTYPE_U8 || dtype == DTYPE_U16 || dtype == DTYPE_BOOL;
  return is_unsigned ? 0 : -1 - dtype_highest(dtype);
}

/* The element offset of position `index`, counted row-major over axes `first` to `end` - 1. */
SHARED_INLINE int32_t view_offset(const view_t *view, int first, int end, int32_t index) {
  int32_t offset = 0;
  for (int axis = end - 1; axis > first; axis--) {
    offset += index % view->shape.dims[axis] * view->strides[axis];
    index /= view->shape.dims[axis];
  }
  return first < end ? offset + index * view->strides[first] : 0;
}

#endif
