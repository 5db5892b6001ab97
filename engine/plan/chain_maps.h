/* Does a map in the maps that read its result, so that the result is never stored. A copy becomes
 * another view of its source, and arithmetic a link of a KERNEL_CHAIN. */
#ifndef TARN_ENGINE_PLAN_CHAIN_MAPS_H
#define TARN_ENGINE_PLAN_CHAIN_MAPS_H

#include "engine/builder/builder.h"

/* Changes only the readers, and so leaves launches whose output nothing reads. `fixed` marks the
 * blocks that are used from outside the plan. */
void chain_maps(builder_t *builder, const bool *fixed);

#endif
