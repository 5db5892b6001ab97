#include "pipeline/reading/page_frame.h"

#include <math.h>
#include <stdlib.h>

/* Twice the vector from the line's start to its end. */
static point_t run_of(const text_line_t *line) {
  const point_t *p = line->quad.corners;
  return (point_t){p[1].x - p[0].x + p[2].x - p[3].x, p[1].y - p[0].y + p[2].y - p[3].y};
}

/* The lines vote by length for right, down, left or up, and the winners give the exact angle. A
 * long line's angle is surer than a word's, so there it counts for more still. */
point_t text_direction(const text_line_t *lines, size_t count) {
  double votes[4] = {0};
  point_t sums[4] = {{0}};
  int winner = 0;
  for (size_t i = 0; i < count; i++) {
    const point_t run = run_of(&lines[i]);
    const double length = hypot(run.x, run.y);
    const int way = fabs(run.x) >= fabs(run.y) ? 2 * (run.x < 0) : 1 + 2 * (run.y < 0);
    votes[way] += length;
    sums[way] = (point_t){sums[way].x + run.x * length, sums[way].y + run.y * length};
    if (votes[way] > votes[winner]) winner = way;
  }
  const double norm = hypot(sums[winner].x, sums[winner].y);
  return norm > 0 ? (point_t){sums[winner].x / norm, sums[winner].y / norm} : (point_t){1, 0};
}

static int compare(double a, double b, const text_line_t *left, const text_line_t *right) {
  if (a != b) return a < b ? -1 : 1;
  return (left->item > right->item) - (left->item < right->item);
}

static int from_top(const void *left, const void *right) {
  return compare(((const text_line_t *)left)->placed.y, ((const text_line_t *)right)->placed.y,
                 left, right);
}

static int from_left(const void *left, const void *right) {
  return compare(placed_middle(&((const text_line_t *)left)->placed),
                 placed_middle(&((const text_line_t *)right)->placed), left, right);
}

void sort_from_top(text_line_t *lines, size_t count) {
  qsort(lines, count, sizeof *lines, from_top);
}

void sort_from_left(text_line_t *lines, size_t count) {
  qsort(lines, count, sizeof *lines, from_left);
}

size_t row_end(const text_line_t *lines, size_t count, size_t first) {
  const placed_t *head = &lines[first].placed;
  size_t end = first + 1;
  while (end < count &&
         lines[end].placed.y - head->y < fmin(head->height, lines[end].placed.height) / 2) {
    end++;
  }
  return end;
}

static placed_t turned_straight(const text_line_t *line, point_t direction) {
  const point_t *p = line->quad.corners;
  const point_t run = run_of(line);
  const box_t bounds = quad_bounds_along(&line->quad, direction);
  return (placed_t){
      bounds.left, bounds.right, (bounds.top + bounds.bottom) / 2,
      fmin(point_distance(p[0], p[3]), point_distance(p[0], p[1])),
      (run.y * direction.x - run.x * direction.y) / (run.x * direction.x + run.y * direction.y)};
}

void place_lines(text_line_t *lines, size_t count) {
  const point_t direction = text_direction(lines, count);
  for (size_t i = 0; i < count; i++) lines[i].placed = turned_straight(&lines[i], direction);
  sort_from_top(lines, count);
}
