/* Largest block first, each at the lowest offset that is free for its whole life. */
#include "engine/plan/scratch_layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

/* Most blocks live for fewer launches than this, so their neighbours in time are few. */
enum { BRIEF_LIFE = 32 };

#define UNPLACED SIZE_MAX

typedef struct layout {
  block_t **by_start; /* The long-lived blocks and then the brief ones, each sorted by first use. */
  size_t lasting;
  size_t count;
  block_t **rivals;
} layout_t;

static bool is_brief(const block_t *block) {
  return block->last - block->first < BRIEF_LIFE;
}

static int by_falling_size(const void *left, const void *right) {
  const block_t *a = *(block_t *const *)left;
  const block_t *b = *(block_t *const *)right;
  if (a->bytes != b->bytes) return a->bytes < b->bytes ? 1 : -1;
  return (a > b) - (a < b);
}

static int by_start(const void *left, const void *right) {
  const block_t *a = *(block_t *const *)left;
  const block_t *b = *(block_t *const *)right;
  if (is_brief(a) != is_brief(b)) return is_brief(a) ? 1 : -1;
  return (a->first > b->first) - (a->first < b->first);
}

static int by_offset(const void *left, const void *right) {
  const block_t *a = *(block_t *const *)left;
  const block_t *b = *(block_t *const *)right;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

static size_t end_of(const block_t *block) {
  return block->offset + round_up(block->bytes + BLOCK_GAP, BLOCK_ALIGNMENT);
}

static size_t first_brief_from(const layout_t *layout, int64_t time) {
  size_t low = layout->lasting;
  for (size_t high = layout->count; low < high;) {
    const size_t middle = (low + high) / 2;
    if (layout->by_start[middle]->first < time) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/* Appends to the `count` rivals each placed block in by_start[first, end) that is in use while
 * `block` is. Returns the new count. */
static size_t add_rivals(const layout_t *layout, const block_t *block, size_t first, size_t end,
                         size_t count) {
  for (size_t i = first; i < end && layout->by_start[i]->first <= block->last; i++) {
    block_t *other = layout->by_start[i];
    if (other->offset != UNPLACED && other->last >= block->first) layout->rivals[count++] = other;
  }
  return count;
}

static void place(const layout_t *layout, block_t *block) {
  size_t count = add_rivals(layout, block, 0, layout->lasting, 0);
  count = add_rivals(layout, block, first_brief_from(layout, block->first - BRIEF_LIFE),
                     layout->count, count);
  qsort(layout->rivals, count, sizeof(block_t *), by_offset);
  block->offset = 0;
  for (size_t i = 0; i < count && layout->rivals[i]->offset < end_of(block); i++) {
    block->offset = max_int(block->offset, end_of(layout->rivals[i]));
  }
}

pipeline_status_t lay_out_scratch(block_t *blocks, size_t count, size_t *total_bytes,
                                  pipeline_error_t *error) {
  block_t **order = memory_zeroed(3 * count, sizeof(block_t *));
  if (!order) return error_no_memory(error);
  layout_t layout = {.by_start = order + count, .rivals = order + 2 * count};
  for (size_t i = 0; i < count; i++) {
    block_t *block = &blocks[i];
    const bool used = block->first <= block->last;
    block->offset = used ? UNPLACED : 0;
    if (!used) continue;
    layout.lasting += !is_brief(block);
    layout.by_start[layout.count] = order[layout.count] = block;
    layout.count++;
  }
  qsort(order, layout.count, sizeof(block_t *), by_falling_size);
  qsort(layout.by_start, layout.count, sizeof(block_t *), by_start);
  *total_bytes = 0;
  for (size_t i = 0; i < layout.count; i++) {
    place(&layout, order[i]);
    *total_bytes = max_int(*total_bytes, end_of(order[i]));
  }
  memory_free(order);
  return PIPELINE_OK;
}
