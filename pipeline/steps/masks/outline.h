/* The outline of the part of a map that is above zero. */
#ifndef TARN_PIPELINE_STEPS_MASKS_OUTLINE_H
#define TARN_PIPELINE_STEPS_MASKS_OUTLINE_H

#include "base/arena.h"
#include "pipeline/image/geometry.h"

/* Numbers by rows. That of cell (x, y) is the value at the point (x + 0.5, y + 0.5). */
typedef struct relief {
  float *values;
  int32_t width;
  int32_t height;
} relief_t;

typedef struct outline {
  point_t *points;
  size_t count;
} outline_t;

/* Traces the largest 8-connected piece clockwise, where the values cross zero, and leaves out the
 * points that change the line by under a quarter of a cell. There are at least five points, of
 * which the last is the first again, or none if nothing is above zero. They lie in `arena`. False
 * when out of memory. */
bool outline_trace(const relief_t *relief, arena_t *arena, outline_t *out);

#endif
