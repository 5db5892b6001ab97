/* An epilogue is what a kernel does to its results before it stores them: an activation, then a
 * scale and a shift. Doing that while they are in registers saves a launch and a pass over
 * memory. */
#ifndef TARN_KERNELS_SHARED_EPILOGUE_H
#define TARN_KERNELS_SHARED_EPILOGUE_H

#include <math.h>
#include <string.h>

#include "kernels/shared/view.h"

typedef enum activation {
  ACTIVATION_NONE,
  ACTIVATION_CLIP,         /* To alpha..beta. ReLU is 0..infinity. */
  ACTIVATION_LEAKY_RELU,   /* Slope alpha. */
  ACTIVATION_HARD_SIGMOID, /* alpha * x + beta, clipped to 0..1 */
  ACTIVATION_HARD_SWISH,   /* x times ACTIVATION_HARD_SIGMOID of x */
  ACTIVATION_SIGMOID,
  ACTIVATION_SWISH,
  ACTIVATION_GELU,
  ACTIVATION_GELU_TANH,
  ACTIVATION_MISH,
} activation_t;

/* The activation, then `* scale + shift` if `affine`. All zeros is the identity. */
typedef struct epilogue {
  activation_t activation;
  float alpha;
  float beta;
  bool affine;
  float scale;
  float shift;
} epilogue_t;

/* Clamps `x` to low..high. A NaN stays NaN. */
SHARED_INLINE float clip_float(float x, float low, float high) {
#ifdef __CUDACC__
  asm("max.NaN.f32 %0, %0, %1; min.NaN.f32 %0, %0, %2;" : "+f"(x) : "f"(low), "f"(high));
  return x;
#else
  x = x < low ? low : x;
  return x > high ? high : x;
#endif
}

#ifdef __CUDACC__
#define EACH_OF(count) _Pragma("unroll") for (int i = 0; i < (count); i++)

/* The GPU's approximate exp2 and reciprocal take one instruction each, since they treat denormal
 * numbers as zero. */
SHARED_INLINE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SHARED_INLINE float fast_divide(float a, float b) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
  return a * b;
}

SHARED_INLINE float fast_exp(float x) {
  return fast_exp2(x * 1.44269504f);
}
#else
#define EACH_OF(count) for (int i = 0; i < (count); i++)
#define fast_divide(a, b) ((a) / (b))

/* An exponential with no branches, so that loops over it vectorise. It is within 3e-7 of expf from
 * -87 to 88. */
SHARED_INLINE float fast_exp(float x) {
  const float rounder = 0x1.8p23f; /* Adding it leaves a small integer in the low mantissa bits. */
  float clipped = clip_float(x, -87.0f, 88.0f);
  float shifted = clipped * 1.44269504f + rounder;
  float power = shifted - rounder;
  float r = clipped - power * 0.693359375f + power * 2.12194440e-4f;
  float series = 1.0f / 120 + r * (1.0f / 720);
  series = 1 + r * (1 + r * (0.5f + r * (1.0f / 6 + r * (1.0f / 24 + r * series))));
  uint32_t bits;
  memcpy(&bits, &shifted, sizeof bits);
  bits = (bits + 127) << 23;
  float scale;
  memcpy(&scale, &bits, sizeof scale);
  return x < -87.0f ? 0 : series * scale;
}

#endif

/* Formula 7.1.26 of Abramowitz and Stegun, which is within 2e-7. */
SHARED_INLINE float fast_erf(float x) {
  float t = fast_divide(1.0f, 1 + 0.3275911f * fabsf(x));
  float series = 1.421413741f + t * (-1.453152027f + t * 1.061405429f);
  series = t * (0.254829592f + t * (-0.284496736f + t * series));
  return copysignf(1 - series * fast_exp(-x * x), x);
}

/* x * tanh(softplus(x)), from one exponential. Past 20 the second factor is 1. */
SHARED_INLINE float mish(float x) {
  const float power = fast_exp(x < 20 ? x : 20);
  const float square = power * (power + 2);
  return x * fast_divide(square, square + 2);
}

/* (1 + tanh(y)) / 2 is the sigmoid of 2y. */
SHARED_INLINE float gelu_tanh(float x) {
  return fast_divide(x, 1 + fast_exp(x * (-1.5957691f - 0.0713548163f * x * x)));
}

/* Applies the epilogue to `count` values in place. The switch stands outside the loops so that each
 * of them vectorises, or unrolls. */
SHARED_INLINE void epilogue_apply(const epilogue_t *epilogue, float *x, int count) {
  const float alpha = epilogue->alpha;
  const float beta = epilogue->beta;
  switch (epilogue->activation) {
    case ACTIVATION_NONE:
      break;
    case ACTIVATION_CLIP:
      EACH_OF(count) x[i] = clip_float(x[i], alpha, beta);
      break;
    case ACTIVATION_LEAKY_RELU:
      EACH_OF(count) x[i] = x[i] < 0 ? alpha * x[i] : x[i];
      break;
    case ACTIVATION_HARD_SIGMOID:
      EACH_OF(count) x[i] = clip_float(alpha * x[i] + beta, 0, 1);
      break;
    case ACTIVATION_HARD_SWISH:
#ifdef __CUDACC__
      /* Saturating is one instruction. It turns NaN into 0, but the product is still NaN. */
      EACH_OF(count) x[i] *= __saturatef(alpha * x[i] + beta);
#else
      EACH_OF(count) x[i] *= clip_float(alpha * x[i] + beta, 0, 1);
#endif
      break;
    case ACTIVATION_SIGMOID:
      EACH_OF(count) x[i] = fast_divide(1.0f, 1 + fast_exp(-x[i]));
      break;
    case ACTIVATION_SWISH:
      EACH_OF(count) x[i] = fast_divide(x[i], 1 + fast_exp(-x[i]));
      break;
    case ACTIVATION_GELU:
      EACH_OF(count) x[i] *= 0.5f + 0.5f * fast_erf(x[i] * 0.70710678f);
      break;
    case ACTIVATION_GELU_TANH:
      EACH_OF(count) x[i] = gelu_tanh(x[i]);
      break;
    case ACTIVATION_MISH:
      EACH_OF(count) x[i] = mish(x[i]);
      break;
  }
  if (!epilogue->affine) return;
  const float scale = epilogue->scale;
  const float shift = epilogue->shift;
  EACH_OF(count) x[i] = x[i] * scale + shift;
}

#endif
