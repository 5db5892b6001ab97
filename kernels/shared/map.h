/* Elementwise formulas. */
#ifndef TARN_KERNELS_SHARED_MAP_H
#define TARN_KERNELS_SHARED_MAP_H

#include "kernels/shared/epilogue.h"

enum { MAP_INPUTS = 3 };

/* Grouped by their number of inputs. Integers have those that map_integers lists. */
typedef enum map_op {
  MAP_COPY,
  MAP_ABS,
  MAP_ERF,
  MAP_EXP,
  MAP_FLOOR,
  MAP_NEGATE,
  MAP_SQRT,
  MAP_TANH,

  MAP_ADD,
  MAP_SUBTRACT,
  MAP_MULTIPLY,
  MAP_DIVIDE,
  MAP_POWER,
  MAP_MAXIMUM,
  MAP_MINIMUM,
  MAP_PRELU,

  MAP_ADD_THREE,
  MAP_MULTIPLY_ADD,
} map_op_t;

typedef struct map_params {
  map_op_t op;
  float immediate[MAP_INPUTS]; /* Stands for a float input whose `data` is NULL. */
} map_params_t;

SHARED_INLINE int map_input_count(map_op_t op) {
  return 1 + (op >= MAP_ADD) + (op >= MAP_ADD_THREE);
}

#define MAP_CASE(op, formula)                           \
  case op:                                              \
    for (int i = 0; i < count; i++) out[i] = (formula); \
    break

/* `out` may be `a`. */
SHARED_INLINE void map_floats(map_op_t op, const float *a, const float *b, const float *c,
                              float *out, int count) {
  switch (op) {
    MAP_CASE(MAP_COPY, a[i]);
    MAP_CASE(MAP_ABS, fabsf(a[i]));
    MAP_CASE(MAP_ERF, erff(a[i]));
    MAP_CASE(MAP_EXP, expf(a[i]));
    MAP_CASE(MAP_FLOOR, floorf(a[i]));
    MAP_CASE(MAP_NEGATE, -a[i]);
    MAP_CASE(MAP_SQRT, sqrtf(a[i]));
    MAP_CASE(MAP_TANH, tanhf(a[i]));
    MAP_CASE(MAP_ADD, a[i] + b[i]);
    MAP_CASE(MAP_SUBTRACT, a[i] - b[i]);
    MAP_CASE(MAP_MULTIPLY, a[i] * b[i]);
    MAP_CASE(MAP_DIVIDE, a[i] / b[i]);
    MAP_CASE(MAP_POWER, b[i] == 2 ? a[i] * a[i] : powf(a[i], b[i]));
    MAP_CASE(MAP_MAXIMUM, a[i] > b[i] || a[i] != a[i] ? a[i] : b[i]);
    MAP_CASE(MAP_MINIMUM, a[i] < b[i] || a[i] != a[i] ? a[i] : b[i]);
    MAP_CASE(MAP_PRELU, a[i] < 0 ? a[i] * b[i] : a[i]);
    MAP_CASE(MAP_ADD_THREE, a[i] + b[i] + c[i]);
    MAP_CASE(MAP_MULTIPLY_ADD, a[i] * b[i] + c[i]);
  }
}

/* Overflow wraps, and division by zero gives zero. */
SHARED_INLINE int64_t map_integers(map_op_t op, int64_t a, int64_t b) {
  const int64_t negated = (int64_t)(0 - (uint64_t)a);
  switch (op) {
    case MAP_ABS:
      return a < 0 ? negated : a;
    case MAP_NEGATE:
      return negated;
    case MAP_ADD:
      return (int64_t)((uint64_t)a + (uint64_t)b);
    case MAP_SUBTRACT:
      return (int64_t)((uint64_t)a - (uint64_t)b);
    case MAP_MULTIPLY:
      return (int64_t)((uint64_t)a * (uint64_t)b);
    case MAP_DIVIDE:
      if (b == -1) return negated;
      return b ? a / b : 0;
    case MAP_MAXIMUM:
      return a > b ? a : b;
    case MAP_MINIMUM:
      return a < b ? a : b;
    default:
      return a;
  }
}

#endif
