#ifndef TARN_PIPELINE_READING_ORDER_H
#define TARN_PIPELINE_READING_ORDER_H

#include "pipeline/geometry.h"

typedef struct text_line {
  quadrangle_t quad; /* Its first corner is where its text starts, at the top. */
  size_t item;       /* The caller's own. */

  point_t position; /* The rest is working space. */
  double height;
} text_line_t;

/* Sorts by rows, and each row from its start, as most of the text stands: a page that is skewed,
 * on its side or upside down begins at its own first line, and vertical text at its right. */
void sort_in_reading_order(text_line_t *lines, size_t count);

#endif
