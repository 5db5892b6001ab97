/* The pool's bytes, as counters for the profiler and the timeline. */
#include <string.h>

#include "base/trace.h"
#include "pool/internal.h"

/* Accounts of one label, such as those of a model's old and new versions, share a counter. */
static size_t charged_to_label(const pool_t *pool, const char *label) {
  size_t bytes = 0;
  const pool_account_t *account;
  TAILQ_FOREACH(account, &pool->accounts, link) {
    if (strcmp(account->label, label) == 0) bytes += sum_of_uses(account->balance.bytes);
  }
  return bytes;
}

static bool update(size_t *traced, size_t bytes) {
  const bool changed = *traced != bytes;
  *traced = bytes;
  return changed;
}

void trace_pool(pool_t *pool) {
  static const char *const use_names[] = {"pool weights", "pool scratch", "pool edges"};
  if (!trace_is_on()) return;
  const char *device = pool->device->name;
  const uint64_t era = trace_era();
  const bool all = pool->traced.era != era;
  pool->traced.era = era;
  if (update(&pool->traced.held_bytes, pool->held_bytes) || all) {
    trace_bytes(device, "pool held", pool->held_bytes);
  }
  for (int use = 0; use < POOL_USE_COUNT; use++) {
    if (update(&pool->traced.bytes[use], pool->bytes[use]) || all) {
      trace_bytes(device, use_names[use], pool->bytes[use]);
    }
  }
  pool_account_t *account;
  TAILQ_FOREACH(account, &pool->accounts, link) {
    const size_t bytes = sum_of_uses(account->balance.bytes);
    if (update(&account->traced_bytes, bytes) || (all && bytes)) {
      trace_bytes(device, account->label, charged_to_label(pool, account->label));
    }
  }
}
