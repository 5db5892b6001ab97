/* Host memory that is freed all at once, so that the many small parts of one object need no owners
 * of their own and no unwinding on failure. A zeroed arena_t is an empty arena. An arena has no
 * lock: one thread uses it at a time. */
#ifndef TARN_BASE_ARENA_H
#define TARN_BASE_ARENA_H

#include <stddef.h>

#include "base/error.h"

typedef struct arena {
  struct arena_block *blocks;
  char *next;
  size_t left;
  size_t bytes; /* The size of all its blocks. */
} arena_t;

/* Every allocating function here returns memory aligned to 16 bytes, which lasts until the arena is
 * cleared, or NULL when the host is out of memory. */
void *arena_take(arena_t *arena, size_t bytes);
void *arena_zeroed(arena_t *arena, size_t count, size_t size);
void *arena_copy(arena_t *arena, const void *data, size_t bytes);
/* Copies `length` bytes of `text` and adds a terminating NUL. */
char *arena_text(arena_t *arena, const char *text, size_t length);
PRINTF_LIKE(2) char *arena_format(arena_t *arena, const char *format, ...);

/* Frees everything and leaves the arena empty. */
void arena_clear(arena_t *arena);
/* Clears the arena and also gives its pages back to the system, as memory_shed does. */
void arena_shed(arena_t *arena);

#endif
