#include "pipeline/reading/reading_order.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "pipeline/reading/gutters.h"
#include "pipeline/reading/page_frame.h"
#include "pipeline/reading/paragraphs.h"
#include "pipeline/reading/slant.h"

/* How often a part of the page may be cut again. It bounds the time on any input. */
enum { MOST_CUTS = 48 };

/* The lines are sorted from the top. */
static void order_rows(text_line_t *lines, size_t count) {
  for (size_t first = 0, end = 0; first < count; first = end) {
    end = row_end(lines, count, first);
    sort_from_left(lines + first, end - first);
    for (size_t i = first; i < end; i++) lines[i].starts_row = i == first;
  }
}

/* Cuts at the longest gutter. What lies above it comes first, then its two sides, then the rest. */
static void order_columns(gutter_search_t *search, text_line_t *lines, size_t count, double next_y,
                          int cuts) {
  gutter_t gutter;
  if (cuts == MOST_CUTS || !find_gutter(search, lines, count, next_y, &gutter)) {
    order_rows(lines, count);
    return;
  }
  const double after_columns = gutter.end < count ? lines[gutter.end].placed.y : next_y;
  const double next_ys[] = {lines[gutter.first].placed.y, after_columns, after_columns, next_y};
  sort_from_left(lines + gutter.first, gutter.end - gutter.first);
  size_t middle = gutter.first;
  while (middle < gutter.end && placed_middle(&lines[middle].placed) < gutter.x) middle++;
  const size_t bounds[] = {0, gutter.first, middle, gutter.end, count};
  for (int part = 0; part < 4; part++) {
    sort_from_top(lines + bounds[part], bounds[part + 1] - bounds[part]);
    order_columns(search, lines + bounds[part], bounds[part + 1] - bounds[part], next_ys[part],
                  cuts + 1);
  }
}

static bool runs_across_the_rows(const text_line_t *line) {
  return quad_size(&line->quad).x > 3 * placed_width(&line->placed);
}

/* A note that runs up the margin, such as an archive's stamp, would otherwise land in the middle of
 * a sentence. Moves those to the end, and returns how many lines come before them. */
static size_t set_margin_notes_aside(text_line_t *lines, size_t count) {
  double left = INFINITY;
  double right = -INFINITY;
  for (size_t i = 0; i < count; i++) {
    if (runs_across_the_rows(&lines[i])) continue;
    left = fmin(left, lines[i].placed.left);
    right = fmax(right, lines[i].placed.right);
  }
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    const text_line_t line = lines[i];
    const double middle = placed_middle(&line.placed);
    if (runs_across_the_rows(&line) && (middle < left || middle > right)) continue;
    lines[i] = lines[kept];
    lines[kept++] = line;
  }
  sort_from_top(lines + kept, count - kept);
  return kept;
}

static void mirror(text_line_t *lines, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const double left = lines[i].placed.left;
    lines[i].placed.left = -lines[i].placed.right;
    lines[i].placed.right = -left;
  }
}

void sort_by_rows(text_line_t *lines, size_t count) {
  if (!count) return;
  place_lines(lines, count);
  order_rows(lines, count);
}

bool sort_in_reading_order(text_line_t *lines, size_t count, reading_rules_t rules) {
  if (!count) return true;
  place_lines(lines, count);
  remove_slant(lines, count);
  if (rules.direction == TEXT_RIGHT_TO_LEFT) mirror(lines, count);
  sort_from_top(lines, count);
  const size_t body = rules.columns ? set_margin_notes_aside(lines, count) : 0;
  order_rows(lines + body, count - body);
  if (!body) return true;
  gutter_search_t *search = gutter_search_create(body, find_paragraphs(lines, body));
  if (!search) return false;
  order_columns(search, lines, body, INFINITY, 0);
  memory_free(search);
  return true;
}
