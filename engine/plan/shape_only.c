#include "engine/plan/shape_only.h"

typedef struct block_state {
  bool is_read;
  bool varies;
} block_state_t;

/* A block that is written after it has been read counts as varying. So the writers of any other
 * all come before its readers, and one pass in order settles it. */
static void find_rewritten(const builder_t *builder, block_state_t *blocks) {
  for (size_t i = 0; i < builder->launch_count; i++) {
    const launch_t *launch = &builder->launches[i];
    const int32_t out = launch->blocks[OUTPUT];
    if (out < 0) continue;
    blocks[out].varies |= blocks[out].is_read;
    if (launch_updated_block(launch) != out) blocks[launch_updated_block(launch)].varies = true;
    for (int k = FIRST_INPUT; k < WORKSPACE; k++) {
      if (launch->blocks[k] >= 0 && launch->blocks[k] != out) {
        blocks[launch->blocks[k]].is_read = true;
      }
    }
  }
}

static bool reads_what_varies(const launch_t *launch, const block_state_t *blocks, int32_t fault) {
  const kernel_t *kernel = &launch->kernel;
  bool varies = kernel->kind == KERNEL_FORMULA && kernel->formula.kind == FORMULA_NOISE;
  for (int k = FIRST_INPUT; k < WORKSPACE; k++) {
    const int32_t block = launch->blocks[k];
    varies |= block >= 0 && block != fault && blocks[block].varies;
  }
  return varies;
}

void mark_shape_only(builder_t *builder, const bool *fixed, int32_t fault) {
  block_state_t *blocks = arena_zeroed(&builder->arena, builder->block_count, sizeof *blocks);
  if (!builder_have_memory(builder, blocks)) return;
  for (size_t i = 0; i < builder->block_count; i++) blocks[i].varies = fixed[i];
  if (fault >= 0) blocks[fault].varies = true;
  find_rewritten(builder, blocks);
  for (size_t i = 0; i < builder->launch_count; i++) {
    const launch_t *launch = &builder->launches[i];
    if (launch->blocks[OUTPUT] < 0) continue;
    blocks[launch->blocks[OUTPUT]].varies |= reads_what_varies(launch, blocks, fault);
  }
  for (size_t i = 0; i < builder->launch_count; i++) {
    launch_t *launch = &builder->launches[i];
    launch->is_shape_only = launch->blocks[OUTPUT] >= 0 && !blocks[launch->blocks[OUTPUT]].varies;
  }
}

void lay_out_kept_blocks(builder_t *builder, plan_t *plan) {
  enum { FEWEST_LAUNCHES = 4 };
  bool *is_unplaced = arena_zeroed(&builder->arena, plan->block_count, sizeof *is_unplaced);
  int64_t *offsets = arena_take(&builder->arena, plan->block_count * sizeof *offsets);
  if (!builder_have_memory(builder, is_unplaced && offsets)) return;
  for (size_t i = 0; i < plan->block_count; i++) offsets[i] = -1;
  size_t launches = 0;
  size_t bytes = 0;
  for (const launch_t *launch = plan->launches; launch < plan->launches + plan->launch_count;
       launch++) {
    launches += launch->is_shape_only;
    is_unplaced[launch->blocks[OUTPUT]] = launch->is_shape_only;
    for (int k = FIRST_INPUT; k < WORKSPACE && !launch->is_shape_only; k++) {
      const int32_t block = launch->blocks[k];
      if (block < 0 || !is_unplaced[block]) continue;
      is_unplaced[block] = false;
      offsets[block] = (int64_t)bytes;
      bytes += block_room(&plan->blocks[block]);
    }
  }
  if (launches < FEWEST_LAUNCHES || bytes > PLAN_KEPT_BYTE_LIMIT) return;
  plan->kept_offsets = arena_copy(&plan->arena, offsets, plan->block_count * sizeof *offsets);
  if (builder_have_memory(builder, plan->kept_offsets)) plan->kept_bytes = bytes;
}
