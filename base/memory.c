#include "base/memory.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_long successes_left = -1;
static _Thread_local size_t failures;

static bool must_fail(void) {
  return atomic_load_explicit(&successes_left, memory_order_relaxed) >= 0 &&
         atomic_fetch_sub(&successes_left, 1) == 0;
}

long memory_fail_after(long successes) {
  return atomic_exchange(&successes_left, successes);
}

static void *noted(void *memory) {
  failures += !memory;
  return memory;
}

size_t memory_failures(void) {
  return failures;
}

void *memory_zeroed(size_t count, size_t size) {
  return noted(must_fail() ? NULL : calloc(count ? count : 1, size ? size : 1));
}

void *memory_take(size_t bytes) {
  return memory_resize(NULL, bytes);
}

void *memory_resize(void *memory, size_t bytes) {
  return noted(must_fail() ? NULL : realloc(memory, bytes ? bytes : 1));
}

void memory_free(void *memory) {
  free(memory);
}

void memory_shed(void *memory) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t lead = -(uintptr_t)memory % page;
  const size_t bytes = malloc_usable_size(memory);
  if (bytes >= lead + page) {
    madvise((char *)memory + lead, (bytes - lead) / page * page, MADV_DONTNEED);
  }
  free(memory);
}

void memory_trim(void) {
  malloc_trim(0);
}

void *memory_take_pages(size_t bytes) {
  if (must_fail()) return noted(NULL);
  void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return noted(NULL);
  madvise(pages, bytes, MADV_HUGEPAGE);
  madvise(pages, bytes, MADV_DONTFORK);
  return pages;
}

void memory_touch_pages(void *pages, size_t bytes) {
  enum { SMALLEST_PAGE = 4096 };
  for (size_t i = 0; i < bytes; i += SMALLEST_PAGE) ((volatile char *)pages)[i] = 0;
}

void memory_free_pages(void *pages, size_t bytes) {
  if (pages) munmap(pages, bytes);
}

bool memory_reserve(void *items_address, size_t *capacity, size_t count, size_t item_size) {
  if (count <= *capacity) return true;
  size_t grown = count + *capacity + 8;
  void *items = NULL;
  memcpy(&items, items_address, sizeof items);
  items = noted(must_fail() ? NULL : reallocarray(items, grown, item_size));
  if (!items) return false;
  memcpy(items_address, &items, sizeof items);
  *capacity = grown;
  return true;
}
