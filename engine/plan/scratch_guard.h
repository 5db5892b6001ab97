/* Scratch is one mapping, in which AddressSanitizer would see no overrun. In a build with it, all
 * of scratch is poisoned while a plan runs, except the blocks of the kernel that is running. In any
 * other build these functions do nothing. */
#ifndef TARN_ENGINE_PLAN_SCRATCH_GUARD_H
#define TARN_ENGINE_PLAN_SCRATCH_GUARD_H

#include "engine/plan/plan.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

static inline void scratch_guard(const char *start, size_t bytes, bool poisoned) {
#ifdef __SANITIZE_ADDRESS__
  (poisoned ? __asan_poison_memory_region : __asan_unpoison_memory_region)(start, bytes);
#else
  (void)start;
  (void)bytes;
  (void)poisoned;
#endif
}

/* Poisons or clears the blocks that one of the plan's launches uses. */
static inline void scratch_guard_launch(const plan_t *plan, size_t launch, const char *scratch,
                                        bool poisoned) {
  for (int k = 0; k < LAUNCH_OPERANDS; k++) {
    const int32_t block = plan->launches[launch].blocks[k];
    if (block >= 0) {
      scratch_guard(scratch + plan->blocks[block].offset, plan->blocks[block].bytes, poisoned);
    }
  }
}

#endif
