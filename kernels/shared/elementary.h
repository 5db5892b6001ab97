/* The elementary functions as kernels compute them. On the host, a call into libm would keep a loop
 * from vectorising, so each is written here with no branches. The polynomials are minimax fits.
 *
 * A `float_` function takes any float, NaN and infinities too, and is within three units in the
 * last place. A `fast_` function trades some of that for speed, as its comment says. */
#ifndef TARN_KERNELS_SHARED_ELEMENTARY_H
#define TARN_KERNELS_SHARED_ELEMENTARY_H

#include <math.h>
#include <string.h>

#include "kernels/shared/view.h"

/* Clamps `x` to low..high. A NaN stays NaN. */
SHARED_INLINE float clip_float(float x, float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1; min.NaN.f32 %0, %0, %2;" : "+f"(x) : "f"(low), "f"(high));
  return x;
#else
  x = x < low ? low : x;
  return x > high ? high : x;
#endif
}

#ifdef __CUDACC__

#define float_exp expf
#define float_expm1 expm1f
#define float_log logf
#define float_log1p log1pf
#define float_tanh tanhf
#define float_erf erff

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

/* Formula 7.1.26 of Abramowitz and Stegun, whose absolute error is under 2e-7. */
SHARED_INLINE float fast_erf(float x) {
  float t = fast_divide(1.0f, 1 + 0.3275911f * fabsf(x));
  float series = 1.421413741f + t * (-1.453152027f + t * 1.061405429f);
  series = t * (0.254829592f + t * (-0.284496736f + t * series));
  return copysignf(1 - series * fast_exp(-x * x), x);
}

#else

#define fast_divide(a, b) ((a) / (b))
#define fast_erf float_erf

SHARED_INLINE uint32_t bits_of_float(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

SHARED_INLINE float float_of_bits(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

/* For a power from -126 to 127. */
SHARED_INLINE float two_to_the(int32_t power) {
  return float_of_bits(((uint32_t)power + 127) << 23);
}

/* ln 2 in two parts. The first is so short that its product with an exponent is exact. */
#define LN2_HIGH 0.693359375f
#define LN2_LOW (-2.12194440e-4f)

/* e to the `x` is (1 + the result) times 2 to the `*power`. */
SHARED_INLINE float split_exp(float x, int32_t *power) {
  const float rounder = 0x1.8p23f; /* Adding it leaves a small integer in the low mantissa bits. */
  const float shifted = x * 1.44269504f + rounder;
  const float whole = shifted - rounder;
  const float r = x - whole * LN2_HIGH - whole * LN2_LOW;
  const float tail = 0.0416663885f + r * (0.00836867932f + r * 0.00139418698f);
  *power = (int32_t)(bits_of_float(shifted) - bits_of_float(rounder));
  return r + r * r * (0.5f + r * (0.166665211f + r * tail));
}

/* The lesser of |x| and `limit`, which it also gives for NaN. After a comparison of floats, the
 * compiler would work out the limit's result apart, and choose again at each later step. */
SHARED_INLINE float size_up_to(float x, float limit) {
  const int32_t size = (int32_t)bits_of_float(fabsf(x)), most = (int32_t)bits_of_float(limit);
  return float_of_bits((uint32_t)(size < most ? size : most));
}

/* Gives 0 below -87, where a denormal result would be slow, and stops growing at 87. */
SHARED_INLINE float fast_exp(float x) {
  int32_t power;
  const float rest = split_exp(copysignf(size_up_to(x, 87), x), &power);
  const float otherwise = x < 0 ? 0 : x;
  return x >= -87.0f ? (1 + rest) * two_to_the(power) : otherwise;
}

/* Scaling in two steps lets the result overflow, or fade through the denormal numbers. */
SHARED_INLINE float float_exp(float x) {
  int32_t power;
  const float rest = split_exp(clip_float(x, -104.0f, 89.0f), &power);
  return (1 + rest) * two_to_the(power / 2) * two_to_the(power - power / 2);
}

SHARED_INLINE float float_expm1(float x) {
  int32_t power;
  const float rest = split_exp(clip_float(x, -20.0f, 89.0f), &power);
  const float half = two_to_the(power - 1);
  return power ? 2 * (rest * half + (half - 0.5f)) : copysignf(rest, x);
}

SHARED_INLINE float float_log(float x) {
  enum { ROOT_OF_HALF = 0x3f3504f3, MANTISSA = 0x7fffff };
  const bool denormal = x < 0x1p-126f;
  const uint32_t bits = bits_of_float(denormal ? x * 0x1p23f : x) - ROOT_OF_HALF;
  const float power = (float)((int32_t)bits >> 23) - (denormal ? 23.0f : 0.0f);
  const float m = float_of_bits((bits & MANTISSA) + ROOT_OF_HALF) - 1;
  float series = 0.141709656f + m * (-0.132160604f + m * (0.129701346f + m * -0.0777378678f));
  series = -0.250015467f + m * (0.200024605f + m * (-0.16610755f + m * series));
  series = m * m * (-0.499999881f + m * (0.333333224f + m * series));
  const float result = power * LN2_HIGH + (m + (series + power * LN2_LOW));
  const float special = x == 0 ? -INFINITY : x < 0 ? NAN : x;
  return x > 0 && x < INFINITY ? result : special;
}

/* The second term puts back what rounding the sum has lost. */
SHARED_INLINE float float_log1p(float x) {
  const float sum = 1 + x;
  return float_log(sum) + (sum > 0 && sum < INFINITY ? (x - (sum - 1)) / sum : 0);
}

SHARED_INLINE float float_tanh(float x) {
  const float size = fabsf(x);
  const float s = x * x;
  const float tail = -0.053742975f + s * (0.0206488986f + s * -0.00571515551f);
  const float near_zero = size + size * s * (-0.333332837f + s * (0.133314848f + s * tail));
  const float further = 1 - 2 / (fast_exp(2 * size) + 1);
  return copysignf(size < 0.624f ? near_zero : further, x);
}

/* Away from zero, the polynomial is the log of 1 - erf. */
SHARED_INLINE float float_erf(float x) {
  const float a = clip_float(fabsf(x), 0, 4);
  const float s = a * a;
  float odd = -0.0267696474f + s * (0.00499718264f + s * -0.000600934902f);
  odd = 0.128379151f + s * (-0.376125038f + s * (0.112819098f + s * odd));
  float fall = 0.024005264f + a * (-0.00376610551f + a * (0.000355530705f + a * -1.47521378e-5f));
  fall = -0.128682554f + a * (-0.63500315f + a * (-0.106499739f + a * fall));
  int32_t power;
  const float rest = split_exp(a * fall - a, &power);
  return copysignf(a < 0.92f ? a + a * odd : 1 - (1 + rest) * two_to_the(power), x);
}

#endif

#endif
