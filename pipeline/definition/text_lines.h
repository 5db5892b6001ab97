/* Lets outputs and steps put a set's items in reading order: the settings for that, and the lines
 * that the items' values stand for. */
#ifndef TARN_PIPELINE_DEFINITION_TEXT_LINES_H
#define TARN_PIPELINE_DEFINITION_TEXT_LINES_H

#include "pipeline/definition/cell.h"
#include "pipeline/definition/params.h"
#include "pipeline/reading/reading_order.h"

/* In the order of text_direction_t, ending with NULL. */
extern const char *const direction_names[];

/* The rows of a table of parameters, for settings that start with a reading_rules_t. */
#define READING_PARAMS                                                          \
  {PARAM(reading_rules_t, columns, PARAM_FLAG)}, {                              \
    PARAM(reading_rules_t, direction, PARAM_CHOICE), .choices = direction_names \
  }

/* `outline` is an upright image or a quad. Either cell may be null, or NULL. */
text_line_t text_line_of(const cell_t *outline, const cell_t *text, size_t item);

#endif
