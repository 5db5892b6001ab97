#include "pipeline/steps/model/branch_balance.h"

/* A run costs as much as a quarter of a full batch besides its elements, for its chain of launches.
 */
enum { RUNS_IN_BATCH = 4, MAIN_STREAM = 1 };

branch_balance_t branch_balance_begin(const backend_t *backend, bool uses_main, int branches,
                                      branch_set_t busy) {
  return (branch_balance_t){backend->batch_elements / RUNS_IN_BATCH, busy,
                            uses_main ? MAIN_STREAM : 0, branches - uses_main};
}

branch_set_t branch_balance_allowed(const branch_balance_t *balance) {
  int least = -1;
  for (int i = 0; i < BRANCH_COUNT; i++) {
    if (balance->chosen >> i & 1 && (least < 0 || balance->work[i] < balance->work[least])) {
      least = i;
    }
  }
  if (balance->to_add && (least < 0 || balance->work[least])) {
    return ALL_BRANCHES & ~(MAIN_STREAM | balance->busy | balance->chosen);
  }
  return least > 0 ? 1U << least : 0;
}

void branch_balance_note(branch_balance_t *balance, branch_set_t allowed, int branch,
                         int64_t elements) {
  balance->work[branch] += elements + balance->run_cost;
  if (branch && !(balance->chosen >> branch & 1)) balance->to_add--;
  if (!branch && (allowed || !(balance->chosen & MAIN_STREAM) ||
                  balance->work[0] > elements + balance->run_cost)) {
    balance->to_add = 0;
  }
  balance->chosen |= branch ? 1U << branch : 0;
}
