/* Joining images along their channels with no copy. */
#ifndef TARN_ENGINE_PLAN_CONCAT_IN_PLACE_H
#define TARN_ENGINE_PLAN_CONCAT_IN_PLACE_H

#include "engine/builder/builder.h"

/* For each copy that `is_concat`, moves the whole block that it reads into the place that it
 * writes, if every launch can work on it there, and drops the copy. `fixed` marks the blocks that
 * cannot move.
 */
void concat_in_place(builder_t *builder, const bool *fixed);

#endif
