/* Finds a gutter: an upright strip of white that parts two columns of prose. The strips between the
 * columns of a table or a form are not gutters, since those are read by rows. */
#ifndef TARN_PIPELINE_READING_GUTTERS_H
#define TARN_PIPELINE_READING_GUTTERS_H

#include "pipeline/reading/reading_order.h"

/* A gutter at `x`. No line from `first` up to `end` crosses it, and some lie on each side. */
typedef struct gutter {
  double x;
  size_t first;
  size_t end;
} gutter_t;

typedef struct gutter_search gutter_search_t;

/* Working space for up to `count` lines, whose paragraphs have their lines `pitch` apart. Free it
 * with memory_free. NULL when out of memory. */
gutter_search_t *gutter_search_create(size_t count, double pitch);

/* The gutter with the most text beside it, among lines that are sorted from the top and have been
 * through find_paragraphs. `next_y` is where the page goes on below them, or infinity. False if
 * there is no gutter. */
bool find_gutter(gutter_search_t *search, const text_line_t *lines, size_t count, double next_y,
                 gutter_t *out);

#endif
