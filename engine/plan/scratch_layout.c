/* Largest block first, each at the lowest offset that is free for its whole life. That looks at
 * every pair of blocks that are in use together, so a plan with too many pairs is swept instead. */
#include "engine/plan/scratch_layout.h"

#include <stdlib.h>

#include "base/memory.h"
#include "engine/plan/scratch_sweep.h"

/* The most pairs, for each block, that are looked at. It takes more than this many blocks in use at
 * once to pass it. */
enum { PAIRS_FOR_EACH_BLOCK = 512 };

#define UNPLACED SIZE_MAX

typedef struct layout {
  size_t count;
  /* It is also a search tree: the middle of a range is a node, and the two sides its children. */
  block_t **by_first;
  int64_t *latest; /* For each node, the last use of any block in its range. */
  block_t **rivals;
  size_t rival_count;
} layout_t;

static int by_falling_size(const void *left, const void *right) {
  const block_t *a = *(block_t *const *)left;
  const block_t *b = *(block_t *const *)right;
  if (a->bytes != b->bytes) return a->bytes < b->bytes ? 1 : -1;
  return (a > b) - (a < b);
}

static int by_first_use(const void *left, const void *right) {
  const block_t *a = *(block_t *const *)left;
  const block_t *b = *(block_t *const *)right;
  if (a->first != b->first) return a->first > b->first ? 1 : -1;
  return by_falling_size(left, right);
}

static int by_last_use(const void *left, const void *right) {
  const block_t *a = *(block_t *const *)left;
  const block_t *b = *(block_t *const *)right;
  if (a->last != b->last) return a->last > b->last ? 1 : -1;
  return by_falling_size(left, right);
}

static int by_offset(const void *left, const void *right) {
  const block_t *a = *(block_t *const *)left;
  const block_t *b = *(block_t *const *)right;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

static size_t end_of(const block_t *block) {
  return block->offset + block_room(block);
}

static size_t count_pairs(block_t *const *by_first, block_t *const *by_last, size_t count) {
  size_t pairs = 0;
  for (size_t i = 0, ended = 0; i < count; i++) {
    while (by_last[ended]->last < by_first[i]->first) ended++;
    pairs += i - ended;
  }
  return pairs;
}

/* Fills `latest` for by_first[first, end), and returns that of the whole range. */
static int64_t note_latest(const layout_t *layout, size_t first, size_t end) {
  if (first == end) return INT64_MIN;
  const size_t middle = (first + end) / 2;
  const int64_t sides =
      max_int(note_latest(layout, first, middle), note_latest(layout, middle + 1, end));
  return layout->latest[middle] = max_int(sides, layout->by_first[middle]->last);
}

/* Adds to the rivals each placed block in by_first[first, end) that is in use while `block` is. */
static void add_rivals(layout_t *layout, const block_t *block, size_t first, size_t end) {
  const size_t middle = (first + end) / 2;
  if (first == end || layout->latest[middle] < block->first) return;
  add_rivals(layout, block, first, middle);
  block_t *other = layout->by_first[middle];
  if (other->first > block->last) return;
  if (other->offset != UNPLACED && other->last >= block->first) {
    layout->rivals[layout->rival_count++] = other;
  }
  add_rivals(layout, block, middle + 1, end);
}

static void place(layout_t *layout, block_t *block) {
  layout->rival_count = 0;
  add_rivals(layout, block, 0, layout->count);
  qsort(layout->rivals, layout->rival_count, sizeof(block_t *), by_offset);
  block->offset = 0;
  for (size_t i = 0; i < layout->rival_count && layout->rivals[i]->offset < end_of(block); i++) {
    block->offset = max_int(block->offset, end_of(layout->rivals[i]));
  }
}

/* `order` lists the same blocks as `by_first`, and is sorted anew. False when out of memory. */
static bool place_largest_first(block_t **by_first, block_t **order, size_t count) {
  layout_t layout = {count, by_first, memory_zeroed(count, sizeof(int64_t)),
                     memory_zeroed(count, sizeof(block_t *))};
  const bool have_memory = layout.latest && layout.rivals;
  if (have_memory) {
    note_latest(&layout, 0, count);
    qsort(order, count, sizeof(block_t *), by_falling_size);
    for (size_t i = 0; i < count; i++) place(&layout, order[i]);
  }
  memory_free(layout.latest);
  memory_free(layout.rivals);
  return have_memory;
}

pipeline_status_t lay_out_scratch(block_t *blocks, size_t count, size_t *total_bytes,
                                  pipeline_error_t *error) {
  block_t **by_first = memory_zeroed(2 * count, sizeof(block_t *));
  if (!by_first) return error_no_memory(error);
  block_t **by_last = by_first + count;
  size_t used = 0;
  for (block_t *block = blocks; block < blocks + count; block++) {
    block->offset = block->first <= block->last ? UNPLACED : 0;
    if (block->offset != UNPLACED) continue;
    by_first[used] = by_last[used] = block;
    used++;
  }
  qsort(by_first, used, sizeof(block_t *), by_first_use);
  qsort(by_last, used, sizeof(block_t *), by_last_use);
  const bool crowded = count_pairs(by_first, by_last, used) > used * PAIRS_FOR_EACH_BLOCK;
  const bool placed = crowded ? sweep_scratch(blocks, by_first, by_last, used)
                              : place_largest_first(by_first, by_last, used);
  *total_bytes = 0;
  for (size_t i = 0; placed && i < used; i++) {
    *total_bytes = max_int(*total_bytes, end_of(by_first[i]));
  }
  memory_free(by_first);
  return placed ? PIPELINE_OK : error_no_memory(error);
}
