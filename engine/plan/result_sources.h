/* Every result is copied out of scratch when a run ends. One that the plan would make by copying,
 * as a reshape of a transpose does, is instead taken straight from that copy's source. */
#ifndef TARN_ENGINE_PLAN_RESULT_SOURCES_H
#define TARN_ENGINE_PLAN_RESULT_SOURCES_H

#include "engine/plan/plan.h"

/* Points such results at their sources, and sets their `split`. Nothing then reads the copies. */
void take_results_from_sources(builder_t *builder, plan_t *plan);

#endif
