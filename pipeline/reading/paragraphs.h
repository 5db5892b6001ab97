/* Finds the lines that belong to running text. A paragraph's lines are long, lie close under one
 * another and fill its width, and most go on with a small letter. The cells of a table and the
 * labels of a form seldom do all that. */
#ifndef TARN_PIPELINE_READING_PARAGRAPHS_H
#define TARN_PIPELINE_READING_PARAGRAPHS_H

#include "pipeline/reading/reading_order.h"

/* Sets `wraps` and `in_paragraph` of lines that are placed and sorted from the top. Returns the
 * usual distance from one line of a paragraph to the next, or 0 if there is no paragraph. */
double find_paragraphs(text_line_t *lines, size_t count);

#endif
