/* The one seam through which the library takes host memory, so that tests can make it fail. */
#ifndef TARN_BASE_MEMORY_H
#define TARN_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Zeroed. NULL only on failure, even for a size of 0. */
void *memory_zeroed(size_t count, size_t size);
/* Not initialised. */
void *memory_take(size_t bytes);
/* As realloc, but a size of 0 frees nothing. */
void *memory_resize(void *memory, size_t bytes);
void memory_free(void *memory);
/* Also gives the block's pages back to the system. It is for megabytes that are seldom needed:
 * malloc would keep them at the top of each thread's arena, where no trim reaches. */
void memory_shed(void *memory);
/* Has the allocator give freed memory back to the system. */
void memory_trim(void);

/* Zeroed pages straight from the system. A forked child does not share them, so they may be
 * pinned. */
void *memory_take_pages(size_t bytes);
void memory_free_pages(void *pages, size_t bytes);

/* Makes room for `count` items in the array that `items_address` points to. On failure the array
 * is as it was. */
bool memory_reserve(void *items_address, size_t *capacity, size_t count, size_t item_size);

/* How many of this thread's allocations have failed. Some libraries hide such a failure or blame
 * their input; give them these functions, and compare this before and after. */
size_t memory_failures(void);

/* For tests: after `successes` more allocations, one fails. Negative: none does. Returns what was
 * left of the last count, which is negative once its failure has happened. */
long memory_fail_after(long successes);

#endif
