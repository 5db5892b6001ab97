#include "engine/plan/scratch_sweep.h"

#include <sys/queue.h>

#include "base/memory.h"

/* Holes are listed by the highest bit of their size. A search tries only a few of each list. */
enum { SIZE_CLASSES = 64, TRIES = 8 };

/* A stretch of scratch, which is one block's or is a hole. No two holes are neighbours. */
typedef struct span {
  TAILQ_ENTRY(span) neighbours;
  LIST_ENTRY(span) peers; /* For a hole, the others of its class. */
  size_t offset;
  size_t bytes;
  bool is_hole;
} span_t;

typedef struct heap {
  TAILQ_HEAD(span_list, span) spans; /* By offset. The last is never a hole. */
  LIST_HEAD(, span) holes[SIZE_CLASSES];
} heap_t;

static int class_of(size_t bytes) {
  return SIZE_CLASSES - 1 - __builtin_clzll(bytes);
}

static void list_hole(heap_t *heap, span_t *hole) {
  hole->is_hole = true;
  LIST_INSERT_HEAD(&heap->holes[class_of(hole->bytes)], hole, peers);
}

static span_t *find_hole(const heap_t *heap, size_t bytes) {
  for (int size_class = class_of(bytes); size_class < SIZE_CLASSES; size_class++) {
    span_t *best = NULL;
    span_t *hole = LIST_FIRST(&heap->holes[size_class]);
    for (int tried = 0; hole && tried < TRIES; tried++, hole = LIST_NEXT(hole, peers)) {
      if (hole->bytes >= bytes && (!best || hole->bytes < best->bytes)) best = hole;
    }
    if (best) return best;
  }
  return NULL;
}

/* Puts a span at the start of a hole that is large enough, or else after all the others. */
static void take(heap_t *heap, span_t *span) {
  span_t *hole = find_hole(heap, span->bytes);
  if (!hole) {
    const span_t *top = TAILQ_LAST(&heap->spans, span_list);
    span->offset = top ? top->offset + top->bytes : 0;
    TAILQ_INSERT_TAIL(&heap->spans, span, neighbours);
    return;
  }
  span->offset = hole->offset;
  TAILQ_INSERT_BEFORE(hole, span, neighbours);
  LIST_REMOVE(hole, peers);
  hole->offset += span->bytes;
  hole->bytes -= span->bytes;
  if (hole->bytes) {
    list_hole(heap, hole);
  } else {
    TAILQ_REMOVE(&heap->spans, hole, neighbours);
  }
}

static void absorb_if_hole(heap_t *heap, span_t *span, span_t *neighbour) {
  if (!neighbour || !neighbour->is_hole) return;
  if (neighbour->offset < span->offset) span->offset = neighbour->offset;
  span->bytes += neighbour->bytes;
  LIST_REMOVE(neighbour, peers);
  TAILQ_REMOVE(&heap->spans, neighbour, neighbours);
}

static void give_back(heap_t *heap, span_t *span) {
  absorb_if_hole(heap, span, TAILQ_PREV(span, span_list, neighbours));
  absorb_if_hole(heap, span, TAILQ_NEXT(span, neighbours));
  if (TAILQ_NEXT(span, neighbours)) {
    list_hole(heap, span);
  } else {
    TAILQ_REMOVE(&heap->spans, span, neighbours);
  }
}

bool sweep_scratch(const block_t *blocks, block_t *const *by_first, block_t *const *by_last,
                   size_t count) {
  size_t span_count = 0;
  for (size_t i = 0; i < count; i++) span_count = max_int(span_count, by_first[i] - blocks + 1);
  span_t *spans = memory_zeroed(span_count, sizeof *spans); /* One for each block. */
  if (!spans) return false;
  heap_t heap = {0};
  TAILQ_INIT(&heap.spans);
  for (size_t i = 0, ended = 0; i < count; i++) {
    block_t *block = by_first[i];
    for (; by_last[ended]->last < block->first; ended++) {
      span_t *over = &spans[by_last[ended] - blocks];
      if (over->bytes) give_back(&heap, over);
    }
    span_t *span = &spans[block - blocks];
    span->bytes = block_room(block);
    if (span->bytes) take(&heap, span);
    block->offset = span->offset;
  }
  memory_free(spans);
  return true;
}
