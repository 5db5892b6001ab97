/* The memory in which one plan, on one lane, keeps its shape-only results between runs. It is
 * claimed only during a run, and only if the pool has it to spare. Otherwise it is idle, so whoever
 * needs it may take it, and the next run fills it again. */
#ifndef TARN_ENGINE_MODEL_KEPT_MEMORY_H
#define TARN_ENGINE_MODEL_KEPT_MEMORY_H

#include "engine/plan/plan.h"
#include "pool/pool.h"

typedef struct kept_memory {
  pool_region_t *region; /* NULL until its owner creates it, of the plan's `kept_bytes`. */
  bool is_filled;
} kept_memory_t;

/* Sets `kept` and `is_filled` in `*memory` if the region can be claimed, and returns whether it
 * could. The caller must then queue a run of the plan, and call kept_memory_park. */
bool kept_memory_claim(kept_memory_t *kept, const plan_t *plan, pool_account_t *account,
                       plan_memory_t *memory);
/* `has_run` says whether the whole run was queued on `stream`. */
void kept_memory_park(kept_memory_t *kept, device_stream_t *stream, bool has_run);

#endif
