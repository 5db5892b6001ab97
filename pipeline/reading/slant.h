/* Takes out the slant that is left once a page has been turned by its lines' own angles.
 *
 * Those angles are not enough. A detector draws short words level even where the page is not, so
 * the words of a receipt may seem to stand beside the prices of the next row. And in a photograph
 * neither the rows nor the margins are parallel. Both show in how the lines line up. */
#ifndef TARN_PIPELINE_READING_SLANT_H
#define TARN_PIPELINE_READING_SLANT_H

#include "pipeline/reading/reading_order.h"

/* Moves lines, which are placed and sorted from the top, so that rows are level and margins are
 * upright. Sort them again afterwards. */
void remove_slant(text_line_t *lines, size_t count);

#endif
