#include "tests/heap/heap.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/memory.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

size_t __sanitizer_get_current_allocated_bytes(void);

long heap_fail_after(long successes) {
  return memory_fail_after(successes);
}

size_t heap_in_use(void) {
  return __sanitizer_get_current_allocated_bytes();
}

#else

void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t bytes);
void __libc_free(void *memory);

static atomic_long successes_left = -1;
static atomic_size_t blocks;

long heap_fail_after(long successes) {
  return atomic_exchange(&successes_left, successes);
}

size_t heap_in_use(void) {
  return blocks;
}

static bool must_fail(void) {
  if (successes_left < 0 || successes_left-- != 0) return false;
  errno = ENOMEM;
  return true;
}

static void *counted(void *memory) {
  blocks += memory != NULL;
  return memory;
}

void *malloc(size_t bytes) {
  return must_fail() ? NULL : counted(__libc_malloc(bytes));
}

void *calloc(size_t count, size_t size) {
  return must_fail() ? NULL : counted(__libc_calloc(count, size));
}

void *realloc(void *memory, size_t bytes) {
  if (!memory) return malloc(bytes);
  return must_fail() ? NULL : __libc_realloc(memory, bytes ? bytes : 1);
}

void free(void *memory) {
  blocks -= memory != NULL;
  __libc_free(memory);
}

#endif
