/* The arithmetic of KERNEL_MAP, whose inputs are called a, b and c here. The operation is a
 * parameter, so that one kernel serves every elementwise operator. For floats the switch stands
 * outside the loops, so that each loop vectorises. */
#ifndef TARN_KERNELS_SHARED_MAP_H
#define TARN_KERNELS_SHARED_MAP_H

#include "kernels/shared/epilogue.h"

enum { MAP_INPUTS = 3 };

/* The operations are grouped by their number of inputs, and each group starts with those that
 * map_common implements; map_input_count and map_is_common rely on that order. Integers have only
 * those that map_integers lists. A comparison gives 1 or 0. */
typedef enum map_op {
  MAP_COPY,
  MAP_ABS,
  MAP_EXP,
  MAP_NEGATE,
  MAP_SQRT,
  MAP_TANH,
  MAP_CEIL,
  MAP_COS,
  MAP_ERF,
  MAP_FLOOR,
  MAP_IS_NAN,
  MAP_IS_ZERO,
  MAP_LOG,
  MAP_RECIPROCAL,
  MAP_ROUND,
  MAP_SIGN,
  MAP_SIN,
  MAP_SOFTPLUS,
  MAP_ACOS,
  MAP_ACOSH,
  MAP_ASIN,
  MAP_ASINH,
  MAP_ATAN,
  MAP_ATANH,
  MAP_COSH,
  MAP_EXPM1,
  MAP_SINH,
  MAP_TAN,

  MAP_ADD,
  MAP_SUBTRACT,
  MAP_MULTIPLY,
  MAP_DIVIDE,
  MAP_MAXIMUM,
  MAP_MINIMUM,
  MAP_PRELU,
  MAP_POWER,
  MAP_ELU,       /* b is the scale of the negative side. */
  MAP_MODULO,    /* With the sign of b. */
  MAP_REMAINDER, /* With the sign of a. */
  MAP_EQUAL,
  MAP_UNEQUAL,
  MAP_GREATER,
  MAP_GREATER_OR_EQUAL,
  MAP_LESS,
  MAP_LESS_OR_EQUAL,
  MAP_BIT_AND,
  MAP_BIT_OR,
  MAP_BIT_XOR,
  MAP_SHIFT_LEFT,
  MAP_SHIFT_RIGHT,

  MAP_ADD_THREE,
  MAP_MULTIPLY_ADD,
  MAP_SELECT,     /* c ? a : b */
  MAP_DEQUANTIZE, /* (a - c) * b */
  MAP_QUANTIZE,   /* round(a / b) + c */
  MAP_REQUANTIZE, /* round(a * b) + c */
} map_op_t;

typedef struct map_params {
  map_op_t op;
  float immediate[MAP_INPUTS]; /* Stands for a float input whose `data` is NULL. */
} map_params_t;

SHARED_INLINE int map_input_count(map_op_t op) {
  return 1 + (op >= MAP_ADD) + (op >= MAP_ADD_THREE);
}

/* Whether map_common implements `op`. The other operations stay out of the GPU's vector kernel,
 * which would pay for them in registers. */
SHARED_INLINE bool map_is_common(map_op_t op) {
  return op <= MAP_TANH || (op >= MAP_ADD && op <= MAP_PRELU) ||
         (op >= MAP_ADD_THREE && op <= MAP_SELECT);
}

#define MAP_CASE(op, formula)                           \
  case op:                                              \
    for (int i = 0; i < count; i++) out[i] = (formula); \
    break

/* Applies an operation for which map_is_common holds to `count` elements. `out` may be an input. */
SHARED_INLINE void map_common(map_op_t op, const float *a, const float *b, const float *c,
                              float *out, int count) {
  switch (op) {
    MAP_CASE(MAP_COPY, a[i]);
    MAP_CASE(MAP_ABS, fabsf(a[i]));
    MAP_CASE(MAP_EXP, float_exp(a[i]));
    MAP_CASE(MAP_NEGATE, -a[i]);
    MAP_CASE(MAP_SQRT, sqrtf(a[i]));
    MAP_CASE(MAP_TANH, float_tanh(a[i]));
    MAP_CASE(MAP_ADD, a[i] + b[i]);
    MAP_CASE(MAP_SUBTRACT, a[i] - b[i]);
    MAP_CASE(MAP_MULTIPLY, a[i] * b[i]);
    MAP_CASE(MAP_DIVIDE, a[i] / b[i]);
    MAP_CASE(MAP_MAXIMUM, a[i] > b[i] || a[i] != a[i] ? a[i] : b[i]);
    MAP_CASE(MAP_MINIMUM, a[i] < b[i] || a[i] != a[i] ? a[i] : b[i]);
    MAP_CASE(MAP_PRELU, a[i] < 0 ? a[i] * b[i] : a[i]);
    MAP_CASE(MAP_ADD_THREE, a[i] + b[i] + c[i]);
    MAP_CASE(MAP_MULTIPLY_ADD, a[i] * b[i] + c[i]);
    MAP_CASE(MAP_SELECT, c[i] != 0 ? a[i] : b[i]);
    default:
      break;
  }
}

SHARED_INLINE float float_modulo(float a, float b) {
  const float remainder = fmodf(a, b);
  if (remainder == 0) return copysignf(0, b);
  return (remainder < 0) == (b < 0) ? remainder : remainder + b;
}

/* In double precision, so that a whole result is exact and survives truncation. */
SHARED_INLINE float float_power(float a, float b) {
  return b == 3 ? a * a * a : (float)pow((double)a, (double)b);
}

/* Applies any operation to `count` floats. `out` may be an input. */
SHARED_INLINE void map_floats(map_op_t op, const float *a, const float *b, const float *c,
                              float *out, int count) {
  switch (op) {
    MAP_CASE(MAP_CEIL, ceilf(a[i]));
    MAP_CASE(MAP_COS, cosf(a[i]));
    MAP_CASE(MAP_ERF, float_erf(a[i]));
    MAP_CASE(MAP_FLOOR, floorf(a[i]));
    MAP_CASE(MAP_IS_NAN, a[i] != a[i]);
    MAP_CASE(MAP_IS_ZERO, a[i] == 0);
    MAP_CASE(MAP_LOG, float_log(a[i]));
    MAP_CASE(MAP_RECIPROCAL, 1 / a[i]);
    MAP_CASE(MAP_ROUND, rintf(a[i]));
    MAP_CASE(MAP_SIGN, a[i] != a[i] ? a[i] : (a[i] > 0) - (a[i] < 0));
    MAP_CASE(MAP_SIN, sinf(a[i]));
    MAP_CASE(MAP_SOFTPLUS, (a[i] > 0 ? a[i] : 0) + float_log1p(float_exp(-fabsf(a[i]))));
    MAP_CASE(MAP_ACOS, acosf(a[i]));
    MAP_CASE(MAP_ACOSH, acoshf(a[i]));
    MAP_CASE(MAP_ASIN, asinf(a[i]));
    MAP_CASE(MAP_ASINH, asinhf(a[i]));
    MAP_CASE(MAP_ATAN, atanf(a[i]));
    MAP_CASE(MAP_ATANH, atanhf(a[i]));
    MAP_CASE(MAP_COSH, coshf(a[i]));
    MAP_CASE(MAP_EXPM1, float_expm1(a[i]));
    MAP_CASE(MAP_SINH, sinhf(a[i]));
    MAP_CASE(MAP_TAN, tanf(a[i]));
    MAP_CASE(MAP_POWER, float_power(a[i], b[i]));
    MAP_CASE(MAP_ELU, a[i] < 0 ? b[i] * float_expm1(a[i]) : a[i]);
    MAP_CASE(MAP_MODULO, float_modulo(a[i], b[i]));
    MAP_CASE(MAP_REMAINDER, fmodf(a[i], b[i]));
    MAP_CASE(MAP_EQUAL, a[i] == b[i]);
    MAP_CASE(MAP_UNEQUAL, a[i] != b[i]);
    MAP_CASE(MAP_GREATER, a[i] > b[i]);
    MAP_CASE(MAP_GREATER_OR_EQUAL, a[i] >= b[i]);
    MAP_CASE(MAP_LESS, a[i] < b[i]);
    MAP_CASE(MAP_LESS_OR_EQUAL, a[i] <= b[i]);
    MAP_CASE(MAP_DEQUANTIZE, (a[i] - c[i]) * b[i]);
    MAP_CASE(MAP_QUANTIZE, rintf(a[i] / b[i]) + c[i]);
    MAP_CASE(MAP_REQUANTIZE, rintf(a[i] * b[i]) + c[i]);
    default:
      map_common(op, a, b, c, out, count);
  }
}

SHARED_INLINE int64_t wrapping_add(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a + (uint64_t)b);
}

SHARED_INLINE int64_t wrapping_multiply(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a * (uint64_t)b);
}

/* A negative power truncates. */
SHARED_INLINE int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t result = 1;
  for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1) {
    if (bits & 1) result = wrapping_multiply(result, base);
    base = wrapping_multiply(base, base);
  }
  return result;
}

SHARED_INLINE int64_t integer_remainder(int64_t a, int64_t b, bool sign_of_b) {
  const int64_t remainder = b && b != -1 ? a % b : 0;
  return sign_of_b && remainder && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

#define INTEGER_CASE(op, formula) \
  case op:                        \
    return (formula)

/* Overflow wraps, and division by zero gives zero. */
SHARED_INLINE int64_t map_integers(map_op_t op, int64_t a, int64_t b, int64_t c) {
  const int64_t negated = wrapping_multiply(a, -1);
  switch (op) {
    INTEGER_CASE(MAP_ABS, a < 0 ? negated : a);
    INTEGER_CASE(MAP_NEGATE, negated);
    INTEGER_CASE(MAP_IS_ZERO, a == 0);
    INTEGER_CASE(MAP_SIGN, (a > 0) - (a < 0));
    INTEGER_CASE(MAP_ADD, wrapping_add(a, b));
    INTEGER_CASE(MAP_SUBTRACT, wrapping_add(a, wrapping_multiply(b, -1)));
    INTEGER_CASE(MAP_MULTIPLY, wrapping_multiply(a, b));
    INTEGER_CASE(MAP_DIVIDE, b == -1 ? negated : b ? a / b : 0);
    INTEGER_CASE(MAP_MAXIMUM, a > b ? a : b);
    INTEGER_CASE(MAP_MINIMUM, a < b ? a : b);
    INTEGER_CASE(MAP_PRELU, a < 0 ? wrapping_multiply(a, b) : a);
    INTEGER_CASE(MAP_POWER, integer_power(a, b));
    INTEGER_CASE(MAP_MODULO, integer_remainder(a, b, true));
    INTEGER_CASE(MAP_REMAINDER, integer_remainder(a, b, false));
    INTEGER_CASE(MAP_EQUAL, a == b);
    INTEGER_CASE(MAP_UNEQUAL, a != b);
    INTEGER_CASE(MAP_GREATER, a > b);
    INTEGER_CASE(MAP_GREATER_OR_EQUAL, a >= b);
    INTEGER_CASE(MAP_LESS, a < b);
    INTEGER_CASE(MAP_LESS_OR_EQUAL, a <= b);
    INTEGER_CASE(MAP_BIT_AND, a & b);
    INTEGER_CASE(MAP_BIT_OR, a | b);
    INTEGER_CASE(MAP_BIT_XOR, a ^ b);
    INTEGER_CASE(MAP_SHIFT_LEFT, (uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0);
    INTEGER_CASE(MAP_SHIFT_RIGHT, a >> ((uint64_t)b < 64 ? b : 63));
    INTEGER_CASE(MAP_MULTIPLY_ADD, wrapping_add(wrapping_multiply(a, b), c));
    INTEGER_CASE(MAP_SELECT, c ? a : b);
    default:
      return a;
  }
}

#endif
