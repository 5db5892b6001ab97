#include "pipeline/steps/masks/outline.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"

static const double TOLERANCE = 0.25;

/* One side of a cell that is inside, whose neighbour on that side is not. The sides are counted
 * clockwise from the top. */
typedef struct border {
  int32_t x;
  int32_t y;
  int side;
} border_t;

/* The way out through each side. A walk goes along a side the way that leads out of the next. */
static const int OUT_X[] = {0, 1, 0, -1, 0};
static const int OUT_Y[] = {-1, 0, 1, 0, -1};

/* NaN outside the map. */
static float value_at(const relief_t *relief, int32_t x, int32_t y) {
  const bool within = x >= 0 && x < relief->width && y >= 0 && y < relief->height;
  return within ? relief->values[(size_t)y * relief->width + x] : NAN;
}

static border_t next_border(const relief_t *relief, border_t at) {
  const border_t ahead = {at.x + OUT_X[at.side + 1], at.y + OUT_Y[at.side + 1], at.side};
  const border_t across = {ahead.x + OUT_X[at.side], ahead.y + OUT_Y[at.side], (at.side + 3) % 4};
  if (value_at(relief, across.x, across.y) > 0) return across;
  if (value_at(relief, ahead.x, ahead.y) > 0) return ahead;
  return (border_t){at.x, at.y, (at.side + 1) % 4};
}

static point_t crossing(const relief_t *relief, border_t at) {
  const double inner = value_at(relief, at.x, at.y);
  const double share =
      inner / (inner - value_at(relief, at.x + OUT_X[at.side], at.y + OUT_Y[at.side]));
  const double way = isnan(share) ? 0.5 : share;
  return (point_t){at.x + 0.5 + way * OUT_X[at.side], at.y + 0.5 + way * OUT_Y[at.side]};
}

typedef struct loop {
  border_t start;
  size_t length;
  int64_t area; /* The cells that it encloses; negative around a hole. */
} loop_t;

/* Walks once around from a top side, and marks in `seen` the cells whose tops it passes. */
static loop_t measure_loop(const relief_t *relief, border_t start, bool *seen) {
  loop_t loop = {start};
  border_t at = start;
  do {
    if (at.side == 0) seen[(size_t)at.y * relief->width + at.x] = true;
    loop.area += at.side == 0 ? -at.y : at.side == 2 ? at.y + 1 : 0;
    loop.length++;
    at = next_border(relief, at);
  } while (at.x != start.x || at.y != start.y || at.side != start.side);
  return loop;
}

static bool find_largest_loop(const relief_t *relief, loop_t *out) {
  bool *seen = memory_zeroed((size_t)relief->width * relief->height, sizeof *seen);
  if (!seen) return false;
  *out = (loop_t){0};
  for (int32_t y = 0; y < relief->height; y++) {
    for (int32_t x = 0; x < relief->width; x++) {
      const size_t cell = (size_t)y * relief->width + x;
      if (!(relief->values[cell] > 0) || value_at(relief, x, y - 1) > 0 || seen[cell]) continue;
      const loop_t loop = measure_loop(relief, (border_t){x, y, 0}, seen);
      if (loop.area > out->area) *out = loop;
    }
  }
  memory_free(seen);
  return true;
}

static double distance_from_segment(point_t point, point_t a, point_t b) {
  const point_t way = {b.x - a.x, b.y - a.y};
  const double along =
      ((point.x - a.x) * way.x + (point.y - a.y) * way.y) / (way.x * way.x + way.y * way.y);
  const double share = fmin(fmax(along, 0), 1);
  return point_distance(point, (point_t){a.x + share * way.x, a.y + share * way.y});
}

/* Douglas and Peucker's method, without recursion: the index of the next point to keep after
 * `first`, which is at most `last`. */
static size_t next_corner(const point_t *points, size_t first, size_t last) {
  for (;;) {
    size_t farthest = last;
    double distance = TOLERANCE;
    for (size_t i = first + 1; i < last; i++) {
      const double own = distance_from_segment(points[i], points[first], points[last]);
      if (own <= distance) continue;
      farthest = i;
      distance = own;
    }
    if (farthest == last) return last;
    last = farthest;
  }
}

/* Thins the points in place, and returns how many are left. A bounded reach keeps the time in
 * proportion to the length, and leaves at least four corners. */
static size_t simplify(point_t *points, size_t count) {
  enum { LONGEST_REACH = 128 };
  const size_t reach = min_int(LONGEST_REACH, (count - 1) / 4);
  size_t kept = 1;
  for (size_t at = 0; at + 1 < count;) {
    at = next_corner(points, at, min_int(at + reach, count - 1));
    points[kept++] = points[at];
  }
  return kept;
}

bool outline_trace(const relief_t *relief, arena_t *arena, outline_t *out) {
  loop_t loop;
  *out = (outline_t){0};
  if (!find_largest_loop(relief, &loop)) return false;
  if (!loop.length) return true;
  point_t *points = memory_zeroed(loop.length + 1, sizeof *points);
  if (!points) return false;
  border_t at = loop.start;
  for (size_t i = 0; i <= loop.length; i++, at = next_border(relief, at)) {
    points[i] = crossing(relief, at);
  }
  out->count = simplify(points, loop.length + 1);
  out->points = arena_copy(arena, points, out->count * sizeof *points);
  memory_free(points);
  return out->points;
}
