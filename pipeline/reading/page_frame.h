/* Finds which way a page's text runs, from the outlines of its lines, and places each line as if
 * the page stood straight. The later stages of reading order can then ignore how it was turned. */
#ifndef TARN_PIPELINE_READING_PAGE_FRAME_H
#define TARN_PIPELINE_READING_PAGE_FRAME_H

#include "pipeline/reading/reading_order.h"

/* The unit vector along most of the text. Each line's own angle counts by its length, so the result
 * is exact to a degree or so where there are long lines, and to several where there are only words.
 */
point_t text_direction(const text_line_t *lines, size_t count);

/* Fills each line's `placed`, with x along text_direction, and sorts the lines from the top. */
void place_lines(text_line_t *lines, size_t count);

/* Sorts lines by `placed.y`, which place_lines has set. */
void sort_from_top(text_line_t *lines, size_t count);
/* Sorts lines by the x of their middles, which place_lines has set. */
void sort_from_left(text_line_t *lines, size_t count);

/* In lines that are sorted from the top, the end of the row that starts at `first`. */
size_t row_end(const text_line_t *lines, size_t count, size_t first);

#endif
