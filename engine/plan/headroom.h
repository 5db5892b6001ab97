/* How far the blocks that are live at each of a plan's launches are under the most at any. A block
 * can be written that much earlier without the plan's scratch growing. */
#ifndef TARN_ENGINE_PLAN_HEADROOM_H
#define TARN_ENGINE_PLAN_HEADROOM_H

#include "engine/plan/plan.h"

/* In bytes, by launch. The builder owns it. NULL if the builder is out of memory. */
int64_t *measure_headroom(builder_t *builder, const plan_t *plan);
/* Takes `bytes` of it from launch `first` to before `end`, if all of those have that much. */
bool take_headroom(int64_t *headroom, size_t first, size_t end, int64_t bytes);

#endif
