/* Puts lines of text in the order in which a person would read them. It goes by their outlines, so
 * a page that is slanted, on its side or upside down begins at its own first line, and vertical
 * text at its right. */
#ifndef TARN_PIPELINE_READING_READING_ORDER_H
#define TARN_PIPELINE_READING_READING_ORDER_H

#include "pipeline/image/geometry.h"

typedef enum text_direction { TEXT_LEFT_TO_RIGHT, TEXT_RIGHT_TO_LEFT } text_direction_t;

typedef struct reading_rules {
  /* Whether prose is read column by column. Otherwise each row runs across the page. */
  bool columns;
  int direction; /* A text_direction_t: the side at which rows and columns start. */
} reading_rules_t;

/* Where a line lies on the straightened page, in pixels. x grows in the direction of reading. */
typedef struct placed {
  double left;
  double right;
  double y;      /* The y of the line's middle. */
  double height; /* The height of its letters: the shorter side of its outline. */
  double slope;  /* The slope of its outline, relative to most of the text. */
} placed_t;

typedef struct text_line {
  quadrangle_t quad; /* Its first corner is the top left of its letters as they stand. */
  /* The caller's number for the line, which also orders lines that lie at one place. */
  size_t item;
  const char *text; /* May be NULL. It helps to tell prose from the cells of a table. */

  /* The members below are set by sorting. */
  placed_t placed;
  bool starts_row;
  double wraps;      /* From 0 to 1: how likely it is that a paragraph goes on in the line below. */
  bool in_paragraph; /* Whether this line wraps, or the line above does. */
} text_line_t;

/* Sorts lines quickly and roughly: from the left, by rows that follow the mean of the lines' own
 * angles. */
void sort_by_rows(text_line_t *lines, size_t count);
/* Sorts lines in place. Returns false when out of memory, which can happen only with
 * `rules.columns`. */
bool sort_in_reading_order(text_line_t *lines, size_t count, reading_rules_t rules);

static inline double placed_width(const placed_t *placed) {
  return placed->right - placed->left;
}

static inline double placed_middle(const placed_t *placed) {
  return (placed->left + placed->right) / 2;
}

#endif
