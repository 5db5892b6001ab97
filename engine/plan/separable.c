#include "engine/plan/separable.h"

#include "engine/plan/block_uses.h"

static bool is_same_image(const view_t *a, const view_t *b) {
  return a->data == b->data && shape_equal(&a->shape, &b->shape) && a->strides[2] == b->strides[2];
}

static bool are_pair(const launch_t *first, const launch_t *second) {
  const kernel_t *depthwise = &first->kernel;
  const kernel_t *pointwise = &second->kernel;
  return depthwise->kind == KERNEL_DEPTHWISE && !depthwise->in[3].shape.rank &&
         pointwise->kind == KERNEL_CONV && pointwise->conv.groups == 1 &&
         !pointwise->conv.adds_last && !pointwise->conv.slopes &&
         !pointwise->conv.partial_argmax_of && window_is_pointwise(&pointwise->conv.window) &&
         first->blocks[OUTPUT] >= 0 && first->blocks[OUTPUT] == second->blocks[FIRST_INPUT] &&
         is_same_image(&depthwise->out, &pointwise->in[0]);
}

static launch_t joined(const launch_t *first, const launch_t *second) {
  launch_t launch = *second;
  kernel_t *kernel = &launch.kernel;
  kernel->kind = KERNEL_SEPARABLE;
  kernel->in[0] = first->kernel.in[0];
  kernel->conv.window = first->kernel.conv.window;
  kernel->conv.depthwise.filter = first->kernel.in[1].data;
  kernel->conv.depthwise.bias = first->kernel.in[2].data;
  kernel->conv.depthwise.epilogue = first->kernel.epilogue;
  launch.blocks[FIRST_INPUT] = first->blocks[FIRST_INPUT];
  return launch;
}

void join_separable_convolutions(builder_t *builder, const bool *fixed) {
  const backend_t *backend = builder->launcher->backend;
  const block_uses_t *uses = count_block_uses(builder);
  if (!uses) return;
  for (size_t i = 1; i < builder->launch_count; i++) {
    const launch_t *first = &builder->launches[i - 1];
    launch_t *second = &builder->launches[i];
    const int32_t between = first->blocks[OUTPUT];
    if (!are_pair(first, second) || uses[between].reads + uses[between].writes > 2 ||
        fixed[between]) {
      continue;
    }
    const launch_t launch = joined(first, second);
    if (backend->ops->supports(backend, &launch.kernel)) *second = launch;
  }
}
