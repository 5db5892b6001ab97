#include "pipeline/reading_order.h"

#include <math.h>
#include <stdlib.h>

static point_t run_of(const text_line_t *line) {
  const point_t *p = line->quad.corners;
  return (point_t){p[1].x - p[0].x + p[2].x - p[3].x, p[1].y - p[0].y + p[2].y - p[3].y};
}

/* The lines vote by length for right, down, left or up, and the winners give the exact angle. A
 * long line's angle is surer than a word's, so there it counts for more still. */
static point_t text_direction(const text_line_t *lines, size_t count) {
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
  return compare(((const text_line_t *)left)->position.y, ((const text_line_t *)right)->position.y,
                 left, right);
}

static int from_start(const void *left, const void *right) {
  return compare(((const text_line_t *)left)->position.x, ((const text_line_t *)right)->position.x,
                 left, right);
}

static void place(text_line_t *line, point_t direction) {
  const point_t *p = line->quad.corners;
  const point_t centre = {(p[0].x + p[1].x + p[2].x + p[3].x) / 4,
                          (p[0].y + p[1].y + p[2].y + p[3].y) / 4};
  line->position = (point_t){centre.x * direction.x + centre.y * direction.y,
                             centre.y * direction.x - centre.x * direction.y};
  line->height = fmin(point_distance(p[0], p[3]), point_distance(p[0], p[1]));
}

void sort_in_reading_order(text_line_t *lines, size_t count) {
  if (count < 2) return;
  const point_t direction = text_direction(lines, count);
  for (size_t i = 0; i < count; i++) place(&lines[i], direction);
  qsort(lines, count, sizeof *lines, from_top);
  for (size_t first = 0, end = 1; first < count; first = end++) {
    while (end < count && lines[end].position.y - lines[first].position.y <
                              fmin(lines[first].height, lines[end].height) / 2) {
      end++;
    }
    qsort(lines + first, end - first, sizeof *lines, from_start);
  }
}
