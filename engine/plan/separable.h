/* Mobile networks follow most depthwise convolutions with a pointwise one, and both are bound by
 * memory. Where a backend can run the pair as one KERNEL_SEPARABLE, the image between them is never
 * stored, which halves their traffic. */
#ifndef TARN_ENGINE_PLAN_SEPARABLE_H
#define TARN_ENGINE_PLAN_SEPARABLE_H

#include "engine/builder/builder.h"

/* Gives the work of each such pair to its second launch, so that nothing reads the first's output.
 * `fixed` marks, by block, those that are used from outside the launches. */
void join_separable_convolutions(builder_t *builder, const bool *fixed);

#endif
