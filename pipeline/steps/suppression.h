/* The quads that non-maximum suppression has kept so far. A new one is measured only against those
 * whose place, size and label let them overlap it enough, and gets the same answer as if it were
 * measured against all. */
#ifndef TARN_PIPELINE_STEPS_SUPPRESSION_H
#define TARN_PIPELINE_STEPS_SUPPRESSION_H

#include "pipeline/steps/box_index.h"

typedef struct rival {
  const quadrangle_t *quad;
  const char *label;
} rival_t;

typedef struct suppression {
  double iou;
  rival_t *kept; /* By each box's item in `index`. */
  box_index_t index;
} suppression_t;

/* Makes room in `arena` for `capacity` quads to be kept. False when out of memory. */
bool suppression_init(suppression_t *suppression, double iou, size_t capacity, arena_t *arena);

/* False if the rival's intersection over union with a kept one of its label is more than `iou`.
 * Otherwise it is kept, and its quad and label are borrowed. */
bool suppression_keep(suppression_t *suppression, rival_t rival);

#endif
