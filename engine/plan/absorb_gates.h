/* Leaves the multiplying of an image by its gates to the resize that reads it, as in the feature
 * pyramids of text detectors. The gated image is then never stored. */
#ifndef TARN_ENGINE_PLAN_ABSORB_GATES_H
#define TARN_ENGINE_PLAN_ABSORB_GATES_H

#include "engine/builder/builder.h"

/* Such a gate's launch then gives only its factors. `fixed` marks the blocks that are read from
 * outside the plan. */
void absorb_gates(builder_t *builder, const bool *fixed);

#endif
