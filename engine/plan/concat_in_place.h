/* Concatenates images along their channels with no copy, by having each part computed in its place
 * in the result. This rewrites finished launches, so operators need know nothing of it. */
#ifndef TARN_ENGINE_PLAN_CONCAT_IN_PLACE_H
#define TARN_ENGINE_PLAN_CONCAT_IN_PLACE_H

#include "engine/builder/builder.h"

/* For each launch that `is_concat`, moves the whole block that it reads into the place that it
 * writes, if every launch that uses the block can work on it there. The copy is then left with no
 * blocks, for the plan to drop. `fixed` is true, by block number, for blocks that cannot move.
 * A lack of memory fails the builder. */
void concat_in_place(builder_t *builder, const bool *fixed);

#endif
