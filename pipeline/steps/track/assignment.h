/* Pairs rows with columns, each at most once, so that the pairs' gains add up to the most. Only the
 * pairs that are offered can be made, and the work for a row reaches no further than its rivals do,
 * so the time is nearly linear where each has few. */
#ifndef TARN_PIPELINE_STEPS_TRACK_ASSIGNMENT_H
#define TARN_PIPELINE_STEPS_TRACK_ASSIGNMENT_H

#include "base/arena.h"

#define UNPAIRED SIZE_MAX

typedef struct offer {
  size_t column;
  double gain; /* Above 0. */
} offer_t;

typedef struct offers {
  const offer_t *at;
  size_t count;
} offers_t;

typedef struct assignment assignment_t;

/* Starts an assignment with no rows, in `arena`. NULL when out of memory. */
assignment_t *assignment_begin(size_t most_rows, size_t columns, arena_t *arena);
/* Adds the next row, and pairs all the rows so far in the best way. It borrows the offers. */
void assignment_add_row(assignment_t *assignment, offers_t offers);
/* The row's column, or UNPAIRED. */
size_t assignment_column(const assignment_t *assignment, size_t row);

#endif
