#include "engine/plan/siblings.h"

enum { OUTPUT, IMAGE, RESIDUAL = 4 }; /* A convolution's operands in a launch. */
enum { SEARCHED_LAUNCHES = 16 };

/* Their kernels get the same variant and an equal share of the device. */
static bool are_like_products(const launch_t *a, const launch_t *b) {
  const kernel_t *first = &a->kernel;
  const kernel_t *second = &b->kernel;
  return first->kind == KERNEL_CONV && second->kind == KERNEL_CONV && a->blocks[IMAGE] >= 0 &&
         a->blocks[IMAGE] == b->blocks[IMAGE] && a->blocks[RESIDUAL] < 0 &&
         b->blocks[RESIDUAL] < 0 && !first->conv.partial_argmax_of &&
         !second->conv.partial_argmax_of &&
         shape_equal(&first->in[0].shape, &second->in[0].shape) &&
         shape_equal(&first->out.shape, &second->out.shape) &&
         memcmp(&first->conv.window, &second->conv.window, sizeof(window_t)) == 0;
}

static bool writes_what_is_used(const launch_t *writer, const launch_t *user) {
  const int32_t updated = writer->blocks[1 + kernel_updated_input(&writer->kernel)];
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

/* They share blocks, but no element that either of them writes. */
static bool are_parts_of_one(const launch_t *a, const launch_t *b) {
  return a->is_concat && b->is_concat && a->node == b->node &&
         a->blocks[OUTPUT] == b->blocks[OUTPUT];
}

void gather_siblings(launch_t *launches, size_t count) {
  for (size_t first = 0, end = 1; first < count; first = end++) {
    for (size_t i = end; i < count && i < end + SEARCHED_LAUNCHES && end - first < RAGGED_PARTS;
         i++) {
      launch_t launch = launches[i];
      launch.joins_previous = (i == end && are_parts_of_one(&launches[first], &launch)) ||
                              (are_like_products(&launches[first], &launch) &&
                               is_independent_of(&launches[first], &launches[i]));
      if (!launch.joins_previous) continue;
      memmove(&launches[end + 1], &launches[end], (i - end) * sizeof launch);
      launches[end++] = launch;
    }
  }
}
