#include "engine/plan/headroom.h"

#include "base/numbers.h"

/* The launches for which a block is live. */
typedef struct span {
  size_t first;
  size_t end; /* 0 for a block that is not used. */
} span_t;

static void find_spans(const plan_t *plan, span_t *spans) {
  for (size_t i = 0; i < plan->launch_count; i++) {
    for (int k = 0; k < LAUNCH_OPERANDS; k++) {
      const int32_t block = plan->launches[i].blocks[k];
      if (block < 0) continue;
      const bool is_made_here = !spans[block].end && (k == OUTPUT || k == WORKSPACE);
      spans[block] = (span_t){is_made_here ? i : spans[block].first, i + 1};
    }
  }
  for (size_t i = 0; i < plan->result_count; i++) {
    if (plan->results[i].block >= 0) spans[plan->results[i].block].end = plan->launch_count;
  }
}

int64_t *measure_headroom(builder_t *builder, const plan_t *plan) {
  span_t *spans = arena_zeroed(&builder->arena, plan->block_count, sizeof *spans);
  int64_t *bytes = arena_zeroed(&builder->arena, plan->launch_count + 1, sizeof *bytes);
  if (!builder_have_memory(builder, spans && bytes)) return NULL;
  find_spans(plan, spans);
  for (size_t i = 0; i < plan->block_count; i++) {
    bytes[spans[i].first] += (int64_t)plan->blocks[i].bytes;
    bytes[spans[i].end] -= (int64_t)plan->blocks[i].bytes;
  }
  int64_t most = 0;
  for (size_t i = 0; i < plan->launch_count; i++) {
    bytes[i + 1] += bytes[i];
    most = max_int(most, bytes[i]);
  }
  for (size_t i = 0; i < plan->launch_count; i++) bytes[i] = most - bytes[i];
  return bytes;
}

bool take_headroom(int64_t *headroom, size_t first, size_t end, int64_t bytes) {
  for (size_t i = first; i < end; i++) {
    if (headroom[i] < bytes) return false;
  }
  for (size_t i = first; i < end; i++) headroom[i] -= bytes;
  return true;
}
