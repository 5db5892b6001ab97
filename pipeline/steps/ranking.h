/* Puts things in order of their scores. Ties and NaN have a fixed place, so that a result does not
 * depend on how qsort treats them. */
#ifndef TARN_PIPELINE_STEPS_RANKING_H
#define TARN_PIPELINE_STEPS_RANKING_H

#include "pipeline/steps/step.h"

typedef struct ranked {
  double score;
  size_t index;
} ranked_t;

/* Sorts elements of `size` bytes, each of which starts with a ranked_t. The highest score comes
 * first and NaN last; ties go by index. */
void sort_by_score(void *elements, size_t count, size_t size);

/* Adds `members`, each of whose `index` is an item of the set that the step reads, to the step's
 * subset. The array is sorted by index first, so they keep the order of their set. */
pipeline_status_t keep_members(const step_call_t *call, ranked_t *members, size_t count,
                               pipeline_error_t *error);

#endif
