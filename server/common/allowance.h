/* The memory of requests and replies. All calls together may hold only so much, and each call has
 * an allowance_t that says what it holds of that. One thread uses an allowance at a time. */
#ifndef TARN_SERVER_COMMON_ALLOWANCE_H
#define TARN_SERVER_COMMON_ALLOWANCE_H

#include <string.h>

#include "server/common/failure.h"

typedef struct allowance {
  failure_t *failure; /* Where a shortage is noted. The rest starts at zero. */
  size_t used;
  size_t charged; /* At least `used`: the shared total changes in large steps. */
  struct block *blocks;
} allowance_t;

/* Sets the limit for all allowances together. Call it before any is used. */
void allowances_limit(size_t bytes);
size_t allowances_charged(void);

/* Counts memory that is held elsewhere, until the allowance is cleared. */
bool allowance_charge(allowance_t *allowance, size_t bytes);
/* These give memory that lasts until the allowance is cleared, or NULL. */
void *allowance_take(allowance_t *allowance, size_t bytes);
void *allowance_zeroed(allowance_t *allowance, size_t count, size_t size);
/* Copies `length` bytes, and ends them with a NUL. */
char *allowance_text(allowance_t *allowance, const char *text, size_t length);
void allowance_clear(allowance_t *allowance);

/* Bytes that grow, and are charged as they do. Once the allowance has a failure nothing more is
 * added, so a writer need only look at that when it is done. */
typedef struct buffer {
  allowance_t *allowance; /* It frees the bytes. The rest starts at zero. */
  char *data;
  size_t bytes;
  size_t capacity;
} buffer_t;

/* Makes room for what is announced, as far as that is cheap. It is charged only as it arrives. */
void buffer_expect(buffer_t *buffer, size_t bytes);
/* Adds `bytes` that the caller must fill, and gives their address or NULL. */
void *buffer_extend(buffer_t *buffer, size_t bytes);
/* Replaces gzip or zlib data with what it holds, which may be at most `limit` bytes. */
bool buffer_inflate(buffer_t *buffer, size_t limit);

/* A reply in JSON is thousands of tiny pieces, so one that fits costs no call. */
static inline bool buffer_add(buffer_t *buffer, const void *data, size_t bytes) {
  allowance_t *allowance = buffer->allowance;
  char *end;
  if (bytes < buffer->capacity - buffer->bytes && bytes <= allowance->charged - allowance->used &&
      !allowance->failure->outcome) {
    end = buffer->data + buffer->bytes;
    buffer->bytes += bytes;
    allowance->used += bytes;
  } else {
    end = buffer_extend(buffer, bytes);
  }
  if (end && bytes) memcpy(end, data, bytes);
  return end != NULL;
}

static inline bool buffer_add_text(buffer_t *buffer, const char *text) {
  return buffer_add(buffer, text, strlen(text));
}

#endif
