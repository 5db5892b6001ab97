/* Launches that do like work and do not depend on one another are made as one, as the parts of a
 * ragged batch are. Those are the copies of a Concat, and products of one input and of one size,
 * such as attention's queries, keys and values. */
#ifndef TARN_ENGINE_PLAN_SIBLINGS_H
#define TARN_ENGINE_PLAN_SIBLINGS_H

#include "engine/builder/builder.h"

/* Moves each launch that can be made with an earlier one to just after it, and sets its
 * `joins_previous`. */
void gather_siblings(launch_t *launches, size_t count);

/* Whether both write parts of one concatenation. They then share a block, but no element that
 * either of them writes. */
static inline bool are_parts_of_one(const launch_t *a, const launch_t *b) {
  return a->is_concat && b->is_concat && a->node == b->node &&
         a->blocks[OUTPUT] == b->blocks[OUTPUT];
}

/* The position after the last launch that is made together with the one at `first`. */
static inline size_t siblings_end(const launch_t *launches, size_t count, size_t first) {
  while (++first < count && launches[first].joins_previous) continue;
  return first;
}

#endif
