/* Lays out blocks of scratch so that those in use at the same time never overlap. */
#ifndef TARN_ENGINE_PLAN_SCRATCH_LAYOUT_H
#define TARN_ENGINE_PLAN_SCRATCH_LAYOUT_H

#include "base/error.h"

enum { BLOCK_ALIGNMENT = 256 };

/* The least gap after each block, which scratch_guard.h poisons. */
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_GAP = 64 };
#else
enum { BLOCK_GAP = 0 };
#endif

typedef struct block {
  size_t bytes;
  int64_t first; /* The launches that use it, both ends included. None if `last` < `first`. */
  int64_t last;
  size_t offset; /* The planner's answer. */
} block_t;

pipeline_status_t lay_out_scratch(block_t *blocks, size_t count, size_t *total_bytes,
                                  pipeline_error_t *error);

#endif
