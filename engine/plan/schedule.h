/* The order in which a plan's launches are made. A small launch takes little of a GPU and most of
 * its time is latency, so it is brought forward to overlap an earlier one that it does not depend
 * on: the heads of a detector, say, then run side by side. So is a large launch, to overlap a small
 * one, where headroom.h finds room for its output.
 *
 * The plan's own list of launches stays in the order of the nodes, since sizes decide this one, and
 * a ragged batch pairs the launches of plans of different sizes. */
#ifndef TARN_ENGINE_PLAN_SCHEDULE_H
#define TARN_ENGINE_PLAN_SCHEDULE_H

#include "engine/plan/plan.h"

/* Sets the plan's `turns`, once its siblings have been gathered. */
void schedule_launches(builder_t *builder, plan_t *plan);

#endif
