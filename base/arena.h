/* Host memory that is freed all at once. A zeroed arena_t is an empty arena. */
#ifndef TARN_BASE_ARENA_H
#define TARN_BASE_ARENA_H

#include <stddef.h>

#include "base/error.h"

typedef struct arena {
  struct arena_block *blocks;
  char *next;
  size_t left;
} arena_t;

/* Each returns memory aligned to 16 bytes, or NULL when there is none. */
void *arena_take(arena_t *arena, size_t bytes);
void *arena_zeroed(arena_t *arena, size_t count, size_t size);
void *arena_copy(arena_t *arena, const void *data, size_t bytes);
/* Adds a terminator. */
char *arena_text(arena_t *arena, const char *text, size_t length);
PRINTF_LIKE(2) char *arena_format(arena_t *arena, const char *format, ...);

/* Frees everything and leaves the arena empty. */
void arena_clear(arena_t *arena);
/* The same, with memory_shed. */
void arena_shed(arena_t *arena);

#endif
