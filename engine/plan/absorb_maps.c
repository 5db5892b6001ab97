#include "engine/plan/absorb_maps.h"

enum { OUTPUT, RESIDUAL = 4 }; /* A convolution's operands in a launch. */

typedef struct block_uses {
  int32_t count;
  launch_t *writer;
} block_uses_t;

/* Whether each operand is an aligned run of scratch, and all are of one type and in one order. */
static bool is_over_runs(const launch_t *map, view_t *runs) {
  const int count = kernel_map_operands(&map->kernel, runs);
  for (int k = 0; k < count; k++) {
    if (map->blocks[k] < 0 || runs[k].shape.rank != 1 || runs[k].strides[0] != 1 ||
        runs[k].dtype != runs[0].dtype ||
        (uintptr_t)runs[k].data % (CHANNEL_GROUP * dtype_bytes(runs[k].dtype))) {
      return false;
    }
  }
  return true;
}

/* Whether the run is all that a convolution writes, with nothing after its sums. */
static bool is_bare_product(const launch_t *writer, const view_t *run) {
  const kernel_t *kernel = &writer->kernel;
  const view_t *out = &kernel->out;
  return (kernel->kind == KERNEL_CONV || kernel->kind == KERNEL_DEPTHWISE) &&
         epilogue_is_identity(&kernel->epilogue) && !kernel->in[3].shape.rank &&
         out->data == run->data && out->strides[2] == out->shape.dims[3] &&
         shape_elements(&out->shape) == shape_elements(&run->shape);
}

static launch_t absorbed(const launch_t *product, const launch_t *map, const view_t *runs,
                         int other) {
  launch_t launch = *product;
  launch.kernel.epilogue = map->kernel.epilogue;
  launch.kernel.out.data = runs[OUTPUT].data;
  launch.blocks[OUTPUT] = map->blocks[OUTPUT];
  if (map->kernel.map.op == MAP_ADD) {
    launch.kernel.in[3] = launch.kernel.out;
    launch.kernel.in[3].data = runs[other].data;
    launch.blocks[RESIDUAL] = map->blocks[other];
  }
  return launch;
}

static void absorb(launch_t *map, const block_uses_t *blocks, const bool *fixed) {
  const map_op_t op = map->kernel.map.op;
  view_t runs[1 + MAP_INPUTS];
  if ((op != MAP_ADD && op != MAP_COPY) || map->is_concat || !is_over_runs(map, runs)) return;
  for (int k = 1; k <= map_input_count(op); k++) {
    const block_uses_t *uses = &blocks[map->blocks[k]];
    const int other = 3 - k;
    if (uses->count != 2 || fixed[map->blocks[k]] || !uses->writer ||
        !is_bare_product(uses->writer, &runs[k]) ||
        (op == MAP_ADD && map->blocks[other] == map->blocks[OUTPUT])) {
      continue;
    }
    *map = absorbed(uses->writer, map, runs, other);
    launch_cancel(uses->writer);
    return;
  }
}

void absorb_maps(builder_t *builder, const bool *fixed) {
  block_uses_t *blocks = arena_zeroed(&builder->arena, builder->block_count, sizeof *blocks);
  if (!builder_have_memory(builder, blocks)) return;
  for (size_t i = 0; i < builder->launch_count; i++) {
    launch_t *launch = &builder->launches[i];
    for (int k = 0; k < LAUNCH_OPERANDS; k++) {
      if (launch->blocks[k] >= 0) blocks[launch->blocks[k]].count++;
    }
    if (launch->blocks[OUTPUT] >= 0) blocks[launch->blocks[OUTPUT]].writer = launch;
  }
  for (size_t i = 0; i < builder->launch_count; i++) {
    if (builder->launches[i].kernel.kind == KERNEL_MAP) {
      absorb(&builder->launches[i], blocks, fixed);
    }
  }
}
