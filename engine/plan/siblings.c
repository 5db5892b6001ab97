#include "engine/plan/siblings.h"

enum { SEARCHED_LAUNCHES = 16 };

/* Their kernels get the same variant and an equal share of the device. */
static bool are_like_products(const launch_t *a, const launch_t *b) {
  const kernel_t *first = &a->kernel;
  const kernel_t *second = &b->kernel;
  return first->kind == KERNEL_CONV && second->kind == KERNEL_CONV && a->blocks[FIRST_INPUT] >= 0 &&
         a->blocks[FIRST_INPUT] == b->blocks[FIRST_INPUT] && a->blocks[RESIDUAL] < 0 &&
         b->blocks[RESIDUAL] < 0 && !first->conv.partial_argmax_of &&
         !second->conv.partial_argmax_of && a->is_shape_only == b->is_shape_only &&
         shape_equal(&first->in[0].shape, &second->in[0].shape) &&
         shape_equal(&first->out.shape, &second->out.shape) &&
         memcmp(&first->conv.window, &second->conv.window, sizeof(window_t)) == 0;
}

static bool writes_what_is_used(const launch_t *writer, const launch_t *user) {
  const int32_t updated = launch_updated_block(writer);
  for (int k = 0; k < LAUNCH_OPERANDS; k++) {
    const int32_t block = user->blocks[k];
    if (block >= 0 && (block == writer->blocks[OUTPUT] || block == updated)) return true;
  }
  return false;
}

static bool is_independent_of(const launch_t *first, const launch_t *launch) {
  for (; first < launch; first++) {
    if (writes_what_is_used(first, launch) || writes_what_is_used(launch, first)) return false;
  }
  return true;
}

static bool are_like_parts(const launch_t *a, const launch_t *b) {
  return are_parts_of_one(a, b) && a->kernel.kind == b->kernel.kind;
}

void gather_siblings(launch_t *launches, size_t count) {
  for (size_t first = 0, end = 1; first < count; first = end++) {
    for (size_t i = end; i < count && i < end + SEARCHED_LAUNCHES && end - first < RAGGED_PARTS;
         i++) {
      launch_t launch = launches[i];
      launch.joins_previous = (i == end && are_like_parts(&launches[first], &launch)) ||
                              (are_like_products(&launches[first], &launch) &&
                               is_independent_of(&launches[first], &launches[i]));
      if (!launch.joins_previous) continue;
      memmove(&launches[end + 1], &launches[end], (i - end) * sizeof launch);
      launches[end++] = launch;
    }
  }
}
