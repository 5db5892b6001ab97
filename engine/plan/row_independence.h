/* Whether the rows of different requests may be stacked along a model's first axis. That is safe
 * only if no row's answer depends on another row, or on how many there are, and a file does not say
 * so.
 *
 * The model is lowered for some rows and for three times as many. The axis of a tensor that grows
 * threefold is its *row axis*. Every tensor that comes from the inputs must have exactly one, and
 * no operator may work along it. An operator that is not known to be safe counts as unsafe. */
#ifndef TARN_ENGINE_PLAN_ROW_INDEPENDENCE_H
#define TARN_ENGINE_PLAN_ROW_INDEPENDENCE_H

#include "engine/plan/plan.h"

/* `key` is one that the model takes. Any failure, for want of memory too, gives false. */
bool rows_are_independent(const program_t *program, launcher_t *launcher, const plan_key_t *key);

#endif
