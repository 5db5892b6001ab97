#include "base/arena.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { ALIGNMENT = 16 };

/* Under AddressSanitizer each allocation is a block of its own, so that overruns show. */
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 32 * 1024 };
#endif

struct arena_block {
  struct arena_block *next;
  _Alignas(ALIGNMENT) char bytes[];
};

static char *add_block(arena_t *arena, size_t bytes) {
  struct arena_block *block = memory_take(sizeof *block + bytes);
  if (!block) return NULL;
  block->next = arena->blocks;
  arena->blocks = block;
  arena->bytes += sizeof *block + bytes;
  return block->bytes;
}

void *arena_take(arena_t *arena, size_t bytes) {
  if (bytes > INT64_MAX / 2) return NULL;
  if (bytes + 1 > BLOCK_BYTES / 4) return add_block(arena, bytes);
  bytes = round_up(max_int(bytes, 1), ALIGNMENT);
  if (bytes > arena->left) {
    char *block = add_block(arena, BLOCK_BYTES);
    if (!block) return NULL;
    arena->next = block;
    arena->left = BLOCK_BYTES;
  }
  char *memory = arena->next;
  arena->next += bytes;
  arena->left -= bytes;
  return memory;
}

void *arena_zeroed(arena_t *arena, size_t count, size_t size) {
  size_t bytes = 0;
  void *memory = __builtin_mul_overflow(count, size, &bytes) ? NULL : arena_take(arena, bytes);
  return memory ? memset(memory, 0, bytes) : NULL;
}

void *arena_copy(arena_t *arena, const void *data, size_t bytes) {
  void *memory = arena_take(arena, bytes);
  return memory && bytes ? memcpy(memory, data, bytes) : memory;
}

char *arena_text(arena_t *arena, const char *text, size_t length) {
  char *copy = arena_zeroed(arena, length + 1, 1);
  return copy && length ? memcpy(copy, text, length) : copy;
}

char *arena_format(arena_t *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  char *text = length < 0 ? NULL : arena_take(arena, (size_t)length + 1);
  if (!text) return NULL;
  va_start(arguments, format);
  vsnprintf(text, (size_t)length + 1, format, arguments);
  va_end(arguments);
  return text;
}

static void free_blocks(arena_t *arena, void (*free_block)(void *)) {
  while (arena->blocks) {
    struct arena_block *block = arena->blocks;
    arena->blocks = block->next;
    free_block(block);
  }
  *arena = (arena_t){0};
}

void arena_clear(arena_t *arena) {
  free_blocks(arena, memory_free);
}

void arena_shed(arena_t *arena) {
  free_blocks(arena, memory_shed);
}
