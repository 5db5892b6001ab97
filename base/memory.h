/* The one seam through which the library takes host memory, so that tests can make it fail. */
#ifndef TARN_BASE_MEMORY_H
#define TARN_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Allocates `count` zeroed items. Returns NULL only on failure, even for a size of 0. */
void *memory_zeroed(size_t count, size_t size);
/* Allocates memory that is not initialised. Returns NULL only on failure. */
void *memory_take(size_t bytes);
/* As realloc, but a size of 0 frees nothing. */
void *memory_resize(void *memory, size_t bytes);
void memory_free(void *memory);
/* Frees a block and gives its pages back to the system. Use it for megabytes that are seldom
 * needed: malloc would keep them at the top of each thread's arena, where no trim reaches. */
void memory_shed(void *memory);
/* Has the allocator give freed memory back to the system. */
void memory_trim(void);

/* Takes zeroed pages straight from the system, or returns NULL. A forked child does not inherit
 * them, so they are safe to page-lock. Free them with memory_free_pages and the same `bytes`. */
void *memory_take_pages(size_t bytes);
void memory_free_pages(void *pages, size_t bytes);
/* Has the system back fresh pages now. Otherwise it does so at their first use, and if that is by
 * the GPU's driver, other threads' calls of the driver wait meanwhile. */
void memory_touch_pages(void *pages, size_t bytes);

/* Grows an array to hold at least `count` items. `items_address` is the address of the pointer to
 * the array; that pointer and `*capacity` are updated. On failure it returns false, and the array
 * is as it was. */
bool memory_reserve(void *items_address, size_t *capacity, size_t count, size_t item_size);

/* How many of this thread's allocations have failed. Some libraries hide such a failure or blame
 * their input; give them these functions, and compare this before and after. */
size_t memory_failures(void);

/* For tests: after `successes` more allocations, one fails. Negative: none does. Returns what was
 * left of the last count, which is negative once its failure has happened. */
long memory_fail_after(long successes);

#endif
