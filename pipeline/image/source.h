/* The bytes of an image file, which are either in memory or read from the file as they are needed.
 * Threads may read one source at once. */
#ifndef TARN_PIPELINE_IMAGE_SOURCE_H
#define TARN_PIPELINE_IMAGE_SOURCE_H

#include "base/error.h"

typedef struct byte_source {
  const uint8_t *data; /* The bytes, if they are in memory. They are borrowed. */
  int descriptor;      /* Negative if the bytes are in `data`. */
  size_t bytes;
} byte_source_t;

byte_source_t source_of_bytes(const void *data, size_t bytes);
pipeline_status_t source_open(const char *path, byte_source_t *out, pipeline_error_t *error);
void source_close(byte_source_t *source);

/* Copies `bytes` from `offset` into `to`. Fails unless the source has all of that range. */
pipeline_status_t source_read(const byte_source_t *source, uint64_t offset, size_t bytes, void *to,
                              pipeline_error_t *error);

/* Points `*data` at all the bytes. If they had to be read, they lie in `*copy`, which the caller
 * frees with memory_free, even on failure. */
pipeline_status_t source_read_all(const byte_source_t *source, const uint8_t **data, void **copy,
                                  pipeline_error_t *error);

/* An integer of up to eight bytes, as a file holds it. */
static inline uint64_t read_unsigned(const uint8_t *field, size_t bytes, bool big_endian) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes; i++) value = value << 8 | field[big_endian ? i : bytes - 1 - i];
  return value;
}

#endif
