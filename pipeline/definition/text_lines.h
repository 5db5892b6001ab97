/* Lets outputs and steps put a set's items in reading order. It adapts cells and settings for
 * pipeline/reading, which knows nothing of either. */
#ifndef TARN_PIPELINE_DEFINITION_TEXT_LINES_H
#define TARN_PIPELINE_DEFINITION_TEXT_LINES_H

#include "pipeline/definition/cell.h"
#include "pipeline/definition/params.h"
#include "pipeline/reading/reading_order.h"

/* The config's names for the values of text_direction_t, in their order, ending with NULL. */
extern const char *const direction_names[];

/* The rows of a table of parameters, for settings that start with a reading_rules_t. */
#define READING_PARAMS                                                          \
  {PARAM(reading_rules_t, columns, PARAM_FLAG)}, {                              \
    PARAM(reading_rules_t, direction, PARAM_CHOICE), .choices = direction_names \
  }

/* The line that an item stands for. `outline` is an upright image or a quad, and the text is
 * borrowed. Either cell may be NULL or of KIND_NULL. */
text_line_t text_line_of(const cell_t *outline, const cell_t *text, size_t item);

#endif
