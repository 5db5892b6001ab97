/* Does a residual sum, an activation or a PRelu in the convolution before it. pass_absorb cannot
 * where the model has reshapes or transposes between the two, since whether those move anything
 * depends on the shapes. */
#ifndef TARN_ENGINE_PLAN_ABSORB_MAPS_H
#define TARN_ENGINE_PLAN_ABSORB_MAPS_H

#include "engine/builder/builder.h"

/* A convolution takes the map's place, and its old launch is cancelled.
 * `fixed` marks the blocks that are read from outside the plan. */
void absorb_maps(builder_t *builder, const bool *fixed);

#endif
