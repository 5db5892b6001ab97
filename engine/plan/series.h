/* Joins neighbouring launches into a KERNEL_SERIES, where the backend can run that. The images
 * between them are then never stored. */
#ifndef TARN_ENGINE_PLAN_SERIES_H
#define TARN_ENGINE_PLAN_SERIES_H

#include "engine/builder/builder.h"

/* Gives the work of each series to its last launch, so that nothing reads the others' outputs.
 * `fixed` marks, by block, those that are used from outside the launches. */
void join_series(builder_t *builder, const bool *fixed);

#endif
