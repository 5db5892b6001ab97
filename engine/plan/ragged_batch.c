#include "engine/plan/ragged_batch.h"

#include "base/numbers.h"
#include "engine/plan/scratch_guard.h"

enum { PART_ALIGNMENT = 16 }; /* Rows of whole channel groups leave no gap between two parts. */

bool ragged_batch_suits(const plan_t *plan) {
  enum { LAUNCHES_FOR_EACH_LONE_ONE = 8 };
  size_t lone = 0;
  for (size_t i = 0; i < plan->launch_count; i++) {
    const kernel_kind_t kind = plan->launches[i].kernel.kind;
    /* Calls to cuDNN and cuBLASLt were prepared for more alignment than PART_ALIGNMENT gives. */
    if (kind == KERNEL_LIBRARY_CONV || kind == KERNEL_MATMUL) return false;
    lone += kind == KERNEL_LITERAL || kind == KERNEL_REDUCE || kind == KERNEL_TOP ||
            kind == KERNEL_FORMULA || kind == KERNEL_RECURRENCE || kind == KERNEL_SUPPRESSION;
  }
  return !plan->stops_early && !plan->segment && plan->fault.block < 0 &&
         lone * LAUNCHES_FOR_EACH_LONE_ONE <= plan->launch_count;
}

/* Each of the ragged batch's blocks holds at most one of each part's. */
typedef struct layout {
  ragged_batch_t *batch;
  block_t *blocks;
  size_t block_count;
  /* For each block of a part, the batch's block that holds it; NULL until it is first used. */
  block_t **homes[RAGGED_PARTS];
  size_t next[RAGGED_PARTS]; /* The index of each part's next launch. */
} layout_t;

/* Notes a use at `time` of one block of each part; `used` has -1 for a part with none. Blocks that
 * are used for the first time go side by side in one new block of the batch. */
static void use_blocks(layout_t *layout, const int32_t *used, int64_t time) {
  block_t *fresh = NULL;
  for (size_t part = 0; part < RAGGED_PARTS && layout->homes[part]; part++) {
    if (used[part] < 0) continue;
    block_t **home = &layout->homes[part][used[part]];
    if (!*home) {
      block_t *own = &layout->batch->parts[part].blocks[used[part]];
      if (!fresh) *(fresh = &layout->blocks[layout->block_count++]) = (block_t){.first = time};
      *home = fresh;
      own->offset = fresh->bytes;
      fresh->bytes += round_up(own->bytes, PART_ALIGNMENT);
    }
    (*home)->last = time;
  }
}

static void use_ports(layout_t *layout, bool results, size_t count, int64_t time) {
  const plan_t *parts = layout->batch->parts;
  int32_t used[RAGGED_PARTS] = {0};
  for (size_t i = 0; i < count; i++) {
    for (size_t part = 0; part < layout->batch->count; part++) {
      used[part] = (results ? parts[part].results : parts[part].inputs)[i].block;
    }
    use_blocks(layout, used, time);
  }
}

static const launch_t *next_launch(const layout_t *layout, size_t part) {
  const plan_t *plan = &layout->batch->parts[part];
  return layout->next[part] < plan->launch_count ? &plan->launches[layout->next[part]] : NULL;
}

static bool comes_later(const launch_t *a, const launch_t *b) {
  return b->node && (!a->node || a->node > b->node);
}

/* Picks, from the parts' next launches, one of the earliest node, and of those the one with most of
 * that node's launches after it: a node may need a few more kernels at one shape than at another,
 * and those that it always needs come last. */
static const launch_t *leading_launch(const layout_t *layout) {
  const launch_t *leader = NULL;
  size_t most = 0;
  for (size_t part = 0; part < layout->batch->count; part++) {
    const plan_t *plan = &layout->batch->parts[part];
    const launch_t *launch = next_launch(layout, part);
    if (!launch || (leader && comes_later(launch, leader))) continue;
    size_t left = 1;
    while (layout->next[part] + left < plan->launch_count && launch[left].node == launch->node) {
      left++;
    }
    if (leader && launch->node == leader->node && left <= most) continue;
    leader = launch;
    most = left;
  }
  return leader;
}

static void take_turn(layout_t *layout, const launch_t *leader) {
  ragged_batch_t *batch = layout->batch;
  int32_t used[LAUNCH_OPERANDS][RAGGED_PARTS] = {0};
  for (size_t part = 0; part < layout->batch->count; part++) {
    const launch_t *launch = next_launch(layout, part);
    const bool takes_part =
        launch && launch->node == leader->node && launch->kernel.kind == leader->kernel.kind;
    for (int k = 0; k < LAUNCH_OPERANDS; k++) used[k][part] = takes_part ? launch->blocks[k] : -1;
    batch->turns[batch->turn_count] |= takes_part << part;
    layout->next[part] += takes_part;
  }
  for (int k = 0; k < LAUNCH_OPERANDS; k++) use_blocks(layout, used[k], (int64_t)batch->turn_count);
  batch->turn_count++;
}

static pipeline_status_t place_parts(const layout_t *layout, const plan_t *const *plans,
                                     size_t count, pipeline_error_t *error) {
  ragged_batch_t *batch = layout->batch;
  for (size_t part = 0; part < count; part++) {
    block_t *blocks = batch->parts[part].blocks;
    for (size_t i = 0; i < plans[part]->block_count; i++) {
      if (layout->homes[part][i]) blocks[i].offset += layout->homes[part][i]->offset;
    }
    if (!plan_move(plans[part], blocks, &batch->arena, &batch->parts[part])) {
      return error_no_memory(error);
    }
  }
  return PIPELINE_OK;
}

/* The device is idle while launches are paired, and each would otherwise miss the cache in turn. */
static void prefetch_for_pairing(const plan_t *plan) {
  for (size_t i = 0; i < plan->launch_count; i++) {
    __builtin_prefetch(&plan->launches[i].kernel.kind);
    __builtin_prefetch(plan->launches[i].blocks);
  }
}

pipeline_status_t ragged_batch_build(const graph_t *graph, const plan_t *const *plans, size_t count,
                                     ragged_batch_t *batch, pipeline_error_t *error) {
  *batch = (ragged_batch_t){0};
  layout_t layout = {batch};
  size_t blocks = 0;
  size_t launches = 0;
  for (size_t part = 0; part < count; part++) {
    const plan_t *plan = plans[part];
    batch->parts[part] = *plan;
    batch->parts[part].blocks =
        arena_copy(&batch->arena, plan->blocks, plan->block_count * sizeof(block_t));
    layout.homes[part] = arena_zeroed(&batch->arena, plan->block_count, sizeof(block_t *));
    if (!batch->parts[part].blocks || !layout.homes[part]) return error_no_memory(error);
    prefetch_for_pairing(plan);
    blocks += plan->block_count;
    launches += plan->launch_count;
  }
  layout.blocks = arena_take(&batch->arena, blocks * sizeof(block_t));
  batch->turns = arena_zeroed(&batch->arena, launches, sizeof *batch->turns);
  if (!layout.blocks || !batch->turns) return error_no_memory(error);

  batch->count = count;
  use_ports(&layout, false, graph->input_count, -1);
  for (const launch_t *leader; (leader = leading_launch(&layout));) take_turn(&layout, leader);
  use_ports(&layout, true, graph->output_count * OUTPUT_FORMS, (int64_t)batch->turn_count);
  pipeline_status_t status =
      lay_out_scratch(layout.blocks, layout.block_count, &batch->scratch_bytes, error);
  return status ? status : place_parts(&layout, plans, count, error);
}

void ragged_batch_clear(ragged_batch_t *batch) {
  arena_clear(&batch->arena);
}

/* The parts' launches are far more than the cache holds, and the driver's call leaves time. */
static void prefetch_launch(const plan_t *plan, size_t launch) {
  enum { CACHE_LINE = 64 };
  for (size_t at = 0; launch < plan->launch_count && at < sizeof(launch_t); at += CACHE_LINE) {
    __builtin_prefetch((const char *)&plan->launches[launch] + at);
  }
}

pipeline_status_t ragged_batch_launch(const ragged_batch_t *batch, launcher_t *launcher,
                                      char *scratch, pipeline_error_t *error) {
  size_t next[RAGGED_PARTS] = {0};
  pipeline_status_t status = PIPELINE_OK;
  scratch_guard(scratch, batch->scratch_bytes, true);
  for (size_t turn = 0; turn < batch->turn_count && !status; turn++) {
    kernel_t kernels[RAGGED_PARTS];
    size_t count = 0;
    const node_t *node = NULL;
    for (size_t part = 0; part < batch->count; part++) {
      if (!(batch->turns[turn] >> part & 1)) continue;
      node = batch->parts[part].launches[next[part]].node;
      plan_kernel(&batch->parts[part], next[part], &(plan_memory_t){scratch}, &kernels[count++]);
      scratch_guard_launch(&batch->parts[part], next[part], scratch, false);
      prefetch_launch(&batch->parts[part], next[part] + 1);
    }
    status = plan_launch_kernels(launcher, node, kernels, count, error);
    for (size_t part = 0; part < batch->count; part++) {
      if (!(batch->turns[turn] >> part & 1)) continue;
      scratch_guard_launch(&batch->parts[part], next[part]++, scratch, true);
    }
  }
  scratch_guard(scratch, batch->scratch_bytes, false);
  return status;
}
