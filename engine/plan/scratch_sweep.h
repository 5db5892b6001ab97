/* Lays out scratch in one pass through time, as a heap would: a block takes a free hole when it is
 * first used, and gives it back after its last use. That packs less tightly than placing the
 * largest first, but its cost does not grow with the number of blocks that are in use at once. */
#ifndef TARN_ENGINE_PLAN_SCRATCH_SWEEP_H
#define TARN_ENGINE_PLAN_SCRATCH_SWEEP_H

#include "engine/plan/scratch_layout.h"

/* Sets the offsets of `count` blocks of the array `blocks`, which are listed both by their first
 * use and by their last. False when out of memory. */
bool sweep_scratch(const block_t *blocks, block_t *const *by_first, block_t *const *by_last,
                   size_t count);

#endif
