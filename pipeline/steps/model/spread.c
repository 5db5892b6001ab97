#include "pipeline/steps/model/spread.h"

/* A run costs as much as a quarter of a full batch besides its elements, for its chain of
 * launches. */
enum { RUNS_IN_BATCH = 4 };

spread_t spread_begin(const lane_t *own, bool uses_own, int lanes, lane_set_t busy) {
  return (spread_t){own, busy, (lane_set_t)uses_own << own->index, lanes - uses_own};
}

lane_set_t spread_avoided(const spread_t *spread) {
  int least = -1;
  for (int i = 0; i < LANE_COUNT; i++) {
    if (spread->chosen >> i & 1 && (least < 0 || spread->work[i] < spread->work[least])) least = i;
  }
  if (spread->to_add && (least < 0 || spread->work[least])) return spread->busy | spread->chosen;
  return least < 0 || least == spread->own->index ? ALL_LANES : ALL_LANES & ~(1U << least);
}

void spread_note(spread_t *spread, lane_set_t avoided, lane_set_t borrowed, int64_t elements) {
  const int lane = borrowed ? __builtin_ctz(borrowed) : spread->own->index;
  spread->work[lane] += elements + spread->own->launcher.backend->batch_elements / RUNS_IN_BATCH;
  if (borrowed & ~spread->chosen) spread->to_add--;
  if (!borrowed && avoided != ALL_LANES) spread->to_add = 0;
  spread->chosen |= borrowed;
}
