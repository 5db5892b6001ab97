/* Masks, grids and position tables depend on a plan's shapes, and not on its data. Their launches
 * are *shape-only*. If the blocks in which they leave results for the others are *kept* from one
 * run to the next, later runs can skip them. */
#ifndef TARN_ENGINE_PLAN_SHAPE_ONLY_H
#define TARN_ENGINE_PLAN_SHAPE_ONLY_H

#include "engine/plan/plan.h"

/* Sets each launch's `is_shape_only`. `fixed` marks the blocks of inputs and results, and `fault`
 * is the block in which bad indices are reported, or -1. */
void mark_shape_only(builder_t *builder, const bool *fixed, int32_t fault);

/* Sets the plan's `kept_offsets` and `kept_bytes`, if keeping would save enough launches and take
 * little enough memory. */
void lay_out_kept_blocks(builder_t *builder, plan_t *plan);

#endif
