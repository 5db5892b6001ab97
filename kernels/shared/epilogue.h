/* An epilogue is what a kernel does to its results before it stores them: an activation, then a
 * scale and a shift. Doing that while they are in registers saves a launch and a pass over
 * memory. */
#ifndef TARN_KERNELS_SHARED_EPILOGUE_H
#define TARN_KERNELS_SHARED_EPILOGUE_H

#include "kernels/shared/elementary.h"

typedef enum activation {
  ACTIVATION_NONE,
  ACTIVATION_CLIP,         /* To alpha..beta. ReLU is 0..infinity. */
  ACTIVATION_LEAKY_RELU,   /* Slope alpha. */
  ACTIVATION_HARD_SIGMOID, /* alpha * x + beta, clipped to 0..1 */
  ACTIVATION_HARD_SWISH,   /* x times ACTIVATION_HARD_SIGMOID of x */
  ACTIVATION_SIGMOID,
  ACTIVATION_SWISH, /* x times the sigmoid of alpha * x */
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

#ifdef __CUDACC__
#define EACH_OF(count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#else
#define EACH_OF(count) for (int i = 0; i < (count); i++)
#endif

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

/* The switch stands outside the loops so that each of them vectorises, or unrolls. */
SHARED_INLINE void epilogue_activate(const epilogue_t *epilogue, float *x, int count) {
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
      EACH_OF(count) x[i] = fast_divide(x[i], 1 + fast_exp(-alpha * x[i]));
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
}

SHARED_INLINE void epilogue_scale(const epilogue_t *epilogue, float *x, int count) {
  if (!epilogue->affine) return;
  const float scale = epilogue->scale;
  const float shift = epilogue->shift;
  EACH_OF(count) x[i] = x[i] * scale + shift;
}

/* Applies the epilogue to `count` values in place. */
SHARED_INLINE void epilogue_apply(const epilogue_t *epilogue, float *x, int count) {
  epilogue_activate(epilogue, x, count);
  epilogue_scale(epilogue, x, count);
}

#endif
