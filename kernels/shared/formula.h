/* Work in which each element of the output is found by itself. One definition serves both devices,
 * every type and any strides. All of a formula's views have the output's shape. */
#ifndef TARN_KERNELS_SHARED_FORMULA_H
#define TARN_KERNELS_SHARED_FORMULA_H

#include "kernels/shared/interpolate.h"
#include "kernels/shared/noise.h"
#include "kernels/shared/roi_align.h"
#include "kernels/shared/yuv.h"

enum { FORMULA_INPUTS = 4, MARK_BITS = 64 };

typedef enum formula_kind {
  FORMULA_RAMP, /* out[i] = start + i * step */
  /* A gather copies from the table in[0], and a scatter from in[0] to the table `out`, at the
   * indices in[1]. The optional in[2] is an int32 that gets `fault_code` if an index is out of
   * range. */
  FORMULA_GATHER,
  FORMULA_SCATTER,
  FORMULA_ACCUMULATE,  /* A scatter that combines; see accumulation_t. */
  FORMULA_RUNNING_SUM, /* A cumulative sum. Each element of the views stands for a whole line. */
  FORMULA_INTERPOLATE,
  FORMULA_SAMPLE_GRID,
  FORMULA_ROI_ALIGN,
  FORMULA_INTEGER_DOT, /* The sum of the products of a line of in[0] and one of in[1]. */
  FORMULA_NOISE,
  /* Packed int64 out [rows, words] has a bit for each number of the fp32 rows of in[0], lowest
   * first, which is set if that is above a level. Each element of in[0] stands for MARK_BITS
   * adjacent ones. */
  FORMULA_MARK,
  FORMULA_YUV, /* Each element of `out` stands for a patch of RGB pixels; see yuv_patch. */
} formula_kind_t;

/* The parameters of FORMULA_RAMP. An integer output uses `start` and `step`, and a float output
 * uses `real_start` and `real_step`. */
typedef struct ramp {
  int64_t start;
  int64_t step;
  float real_start;
  float real_step;
} ramp_t;

typedef struct marking {
  float level;
  int32_t width; /* The numbers in a row. The bits past them are clear. */
} marking_t;

typedef struct formula {
  formula_kind_t kind;
  lookup_t lookup;
  union {
    ramp_t ramp;
    int32_t fault_code;
    bool exclusive;
    interpolation_t interpolation;
    grid_sampling_t grid;
    accumulation_t accumulation;
    roi_pooling_t roi;
    noise_t noise;
    marking_t marking;
    yuv_matrix_t yuv;
  };
} formula_t;

SHARED_INLINE void ramp_element(const ramp_t *ramp, const view_t *out, int32_t element) {
  const int32_t to = element_offset(out, element);
  if (dtype_is_float(out->dtype)) {
    store_float(out->data, out->dtype, to, ramp->real_start + (float)element * ramp->real_step);
  } else {
    store_integer(out->data, out->dtype, to,
                  wrapping_add(ramp->start, wrapping_multiply(element, ramp->step)));
  }
}

SHARED_INLINE void mark_element(const marking_t *marking, const view_t *out, const view_t *in,
                                int32_t element) {
  const float *numbers = (const float *)in->data + element_offset(in, element);
  const int32_t left = marking->width - element % out->shape.dims[1] * MARK_BITS;
  const int32_t count = left < MARK_BITS ? left : MARK_BITS;
  uint64_t bits = 0;
  for (int32_t i = 0; i < count; i++) bits |= (uint64_t)(numbers[i] > marking->level) << i;
  ((uint64_t *)out->data)[element] = bits;
}

SHARED_INLINE void formula_element(const formula_t *formula, const view_t *out, const view_t *in,
                                   int32_t element) {
  const lookup_t *lookup = &formula->lookup;
  switch (formula->kind) {
    case FORMULA_RAMP:
      ramp_element(&formula->ramp, out, element);
      break;
    case FORMULA_GATHER:
      gather_element(lookup, formula->fault_code, out, in, element);
      break;
    case FORMULA_SCATTER:
      scatter_element(lookup, formula->fault_code, out, in, element);
      break;
    case FORMULA_RUNNING_SUM:
      sum_along_line(lookup, formula->exclusive, out, in, element);
      break;
    case FORMULA_INTERPOLATE:
      interpolate_element(&formula->interpolation, lookup, out, in, element);
      break;
    case FORMULA_SAMPLE_GRID:
      sample_grid_element(&formula->grid, lookup, out, in, element);
      break;
    case FORMULA_ACCUMULATE:
      accumulate_line(&formula->accumulation, lookup, out, in, element);
      break;
    case FORMULA_ROI_ALIGN:
      roi_align_bin(&formula->roi, lookup, out, in, element, 1);
      break;
    case FORMULA_INTEGER_DOT:
      integer_dot(lookup, out, in, element);
      break;
    case FORMULA_NOISE:
      noise_element(&formula->noise, out, in, element);
      break;
    case FORMULA_YUV:
      yuv_element(&formula->yuv, out, in, element);
      break;
    case FORMULA_MARK:
      mark_element(&formula->marking, out, in, element);
      break;
  }
}

#endif
