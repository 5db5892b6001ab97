/* FORMULA_NOISE. Each random number is a hash of the seed and its position, so it needs no state,
 * and both devices draw the same. */
#ifndef TARN_KERNELS_SHARED_NOISE_H
#define TARN_KERNELS_SHARED_NOISE_H

#include "kernels/shared/lookup.h"

typedef struct noise {
  uint64_t seed;
  bool normal; /* A standard normal, or else uniform between 0 and 1. */
  float scale;
  float shift;
} noise_t;

/* The output function of Steele, Lea and Flood's SplitMix64. */
SHARED_INLINE uint64_t mixed_bits(uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/* Never 0 or 1. */
SHARED_INLINE float fraction_of(uint32_t bits) {
  return ((float)(bits >> 9) + 0.5f) * 0x1p-23f;
}

/* The optional in[0] is one integer, which changes the seed. */
SHARED_INLINE void noise_element(const noise_t *noise, const view_t *out, const view_t *in,
                                 int32_t element) {
  const uint64_t salt = in->data ? (uint64_t)load_integer(in->data, in->dtype, 0) : 0;
  const uint64_t bits = mixed_bits(mixed_bits(mixed_bits(noise->seed) + salt) + element);
  float value = fraction_of((uint32_t)(bits >> 32));
  if (noise->normal) {
    value = sqrtf(-2 * logf(value)) * cosf(6.2831853f * fraction_of((uint32_t)bits));
  }
  store_float(out->data, out->dtype, element_offset(out, element),
              value * noise->scale + noise->shift);
}

#endif
