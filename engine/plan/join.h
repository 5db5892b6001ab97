/* Joining images along their channels with no copy. */
#ifndef TARN_ENGINE_PLAN_JOIN_H
#define TARN_ENGINE_PLAN_JOIN_H

#include "engine/builder/builder.h"

/* For each copy that `joins`, moves the whole block that it reads into the place that it writes, if
 * every launch can work on it there, and drops the copy. `fixed` marks the blocks that cannot move.
 */
void join_in_place(builder_t *builder, const bool *fixed);

#endif
