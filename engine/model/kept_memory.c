#include "engine/model/kept_memory.h"

bool kept_memory_claim(kept_memory_t *kept, const plan_t *plan, pool_account_t *account,
                       plan_memory_t *memory) {
  if (!kept->region || !pool_has_spare(kept->region, plan->kept_bytes, 0) ||
      pool_claim(kept->region, account, POOL_SCRATCH, plan->kept_bytes, NULL) != PIPELINE_OK) {
    return false;
  }
  memory->kept = pool_region_address(kept->region);
  memory->is_filled = kept->is_filled && pool_intact_bytes(kept->region) >= plan->kept_bytes;
  if (!memory->is_filled) pool_note_filled(kept->region);
  return true;
}

void kept_memory_park(kept_memory_t *kept, device_stream_t *stream, bool has_run) {
  kept->is_filled = has_run;
  pool_park(kept->region, stream);
}
