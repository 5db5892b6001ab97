/* Lays out the blocks of a plan's scratch so that those in use at the same time never overlap, and
 * the others share memory. It sees only sizes and lifetimes, so it serves ragged batches too. */
#ifndef TARN_ENGINE_PLAN_SCRATCH_LAYOUT_H
#define TARN_ENGINE_PLAN_SCRATCH_LAYOUT_H

#include "base/error.h"
#include "base/numbers.h"

enum { BLOCK_ALIGNMENT = 256 };

/* The least gap after each block, which scratch_guard.h poisons. */
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_GAP = 64 };
#else
enum { BLOCK_GAP = 0 };
#endif

typedef struct block {
  size_t bytes;
  /* The first and last launch that use the block, inclusive. It is unused if `last` < `first`. */
  int64_t first;
  int64_t last;
  size_t offset; /* The block's offset in scratch, in bytes, which lay_out_scratch sets. */
} block_t;

/* The bytes of scratch that a block takes, with its gap and padding. */
static inline size_t block_room(const block_t *block) {
  return round_up(block->bytes + BLOCK_GAP, BLOCK_ALIGNMENT);
}

/* Sets each block's `offset` to a multiple of BLOCK_ALIGNMENT, and `*total_bytes` to the size of
 * the scratch. Fails only when the host is out of memory. */
pipeline_status_t lay_out_scratch(block_t *blocks, size_t count, size_t *total_bytes,
                                  pipeline_error_t *error);

#endif
