#include "engine/plan/block_uses.h"

static bool repeats_earlier_input(const launch_t *launch, int operand) {
  for (int k = FIRST_INPUT; k < operand; k++) {
    if (launch->blocks[k] == launch->blocks[operand]) return true;
  }
  return false;
}

static void count_launch(block_uses_t *uses, launch_t *launch) {
  for (int k = 0; k < WORKSPACE; k++) {
    if (launch->blocks[k] < 0) continue;
    block_uses_t *block = &uses[launch->blocks[k]];
    if (launch_writes(launch, k)) {
      block->last_writer = launch;
      block->writes++;
    }
    block->reads += k != OUTPUT;
    if (k == OUTPUT || launch->kernel.kind != KERNEL_MAP) continue;
    block->map_reads++;
    if (!repeats_earlier_input(launch, k)) {
      block->mapped_elements += shape_elements(&launch->kernel.out.shape);
    }
  }
}

block_uses_t *count_block_uses(builder_t *builder) {
  block_uses_t *uses = arena_zeroed(&builder->arena, builder->block_count, sizeof *uses);
  if (!builder_have_memory(builder, uses)) return NULL;
  for (size_t i = 0; i < builder->launch_count; i++) count_launch(uses, &builder->launches[i]);
  return uses;
}

bool inputs_are_final(const block_uses_t *uses, const launch_t *launch) {
  for (int k = FIRST_INPUT; k < WORKSPACE; k++) {
    const launch_t *writer = launch->blocks[k] >= 0 ? uses[launch->blocks[k]].last_writer : NULL;
    if (writer && writer >= launch) return false;
  }
  return true;
}
