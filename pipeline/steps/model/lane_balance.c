#include "pipeline/steps/model/lane_balance.h"

/* A run costs as much as a quarter of a full batch besides its elements, for its chain of
 * launches. */
enum { RUNS_IN_BATCH = 4 };

lane_balance_t lane_balance_begin(const lane_t *own, bool uses_own, int lanes, lane_set_t busy) {
  return (lane_balance_t){own, busy, (lane_set_t)uses_own << own->index, lanes - uses_own};
}

lane_set_t lane_balance_avoided(const lane_balance_t *balance) {
  int least = -1;
  for (int i = 0; i < LANE_COUNT; i++) {
    if (balance->chosen >> i & 1 && (least < 0 || balance->work[i] < balance->work[least])) {
      least = i;
    }
  }
  if (balance->to_add && (least < 0 || balance->work[least])) {
    return balance->busy | balance->chosen;
  }
  return least < 0 || least == balance->own->index ? ALL_LANES : ALL_LANES & ~(1U << least);
}

void lane_balance_note(lane_balance_t *balance, lane_set_t avoided, lane_set_t borrowed,
                       int64_t elements) {
  const int lane = borrowed ? __builtin_ctz(borrowed) : balance->own->index;
  balance->work[lane] += elements + balance->own->launcher.backend->batch_elements / RUNS_IN_BATCH;
  if (borrowed & ~balance->chosen) balance->to_add--;
  if (!borrowed && avoided != ALL_LANES) balance->to_add = 0;
  balance->chosen |= borrowed;
}
