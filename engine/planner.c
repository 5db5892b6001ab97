/* Largest block first, each at the lowest offset that is free for its whole life. */
#include "engine/planner.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

static int by_falling_size(const void *left, const void *right) {
  const block_t *a = *(block_t *const *)left;
  const block_t *b = *(block_t *const *)right;
  if (a->bytes != b->bytes) return a->bytes < b->bytes ? 1 : -1;
  return (a > b) - (a < b);
}

static size_t end_of(const block_t *block) {
  return block->offset + round_up(block->bytes, BLOCK_ALIGNMENT);
}

/* `placed` is in order of offset, and stays so. Its entry `count` is the block to add. */
static void place(block_t **placed, size_t count) {
  block_t *block = placed[count];
  for (size_t i = 0; i < count && placed[i]->offset < end_of(block); i++) {
    bool concurrent = placed[i]->first <= block->last && block->first <= placed[i]->last;
    if (concurrent) block->offset = max_int(block->offset, end_of(placed[i]));
  }
  size_t slot = count;
  for (; slot && placed[slot - 1]->offset > block->offset; slot--) placed[slot] = placed[slot - 1];
  placed[slot] = block;
}

pipeline_status_t plan_blocks(block_t *blocks, size_t count, size_t *total_bytes,
                              pipeline_error_t *error) {
  block_t **order = memory_zeroed(count, sizeof(block_t *));
  if (!order) return error_no_memory(error);
  size_t used = 0;
  for (size_t i = 0; i < count; i++) {
    blocks[i].offset = 0;
    if (blocks[i].first <= blocks[i].last) order[used++] = &blocks[i];
  }
  qsort(order, used, sizeof(block_t *), by_falling_size);
  *total_bytes = 0;
  for (size_t i = 0; i < used; i++) {
    const block_t *block = order[i];
    place(order, i);
    *total_bytes = max_int(*total_bytes, end_of(block));
  }
  memory_free(order);
  return PIPELINE_OK;
}
