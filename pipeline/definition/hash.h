/* FNV-1a, for telling names and settings apart. It is quick, and no defence against an attacker. */
#ifndef TARN_PIPELINE_DEFINITION_HASH_H
#define TARN_PIPELINE_DEFINITION_HASH_H

#include <stdint.h>
#include <string.h>

#define HASH_START UINT64_C(14695981039346656037)

/* Adds bytes to a hash that began as HASH_START. */
static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes) {
  const unsigned char *at = data;
  for (size_t i = 0; i < bytes; i++) hash = (hash ^ at[i]) * UINT64_C(1099511628211);
  return hash;
}

static inline uint64_t hash_text(const char *text) {
  return hash_bytes(HASH_START, text, strlen(text));
}

#endif
