#include "pipeline/image/geometry.h"

#include <math.h>
#include <string.h>

double point_distance(point_t a, point_t b) {
  return hypot(a.x - b.x, a.y - b.y);
}

static point_t minus(point_t a, point_t b) {
  return (point_t){a.x - b.x, a.y - b.y};
}

static double cross(point_t a, point_t b) {
  return a.x * b.y - a.y * b.x;
}

bool points_are_sane(const point_t *points, size_t count) {
  const double farthest = 1e8;
  for (size_t i = 0; i < count; i++) {
    if (!(fabs(points[i].x) <= farthest && fabs(points[i].y) <= farthest)) return false;
  }
  return true;
}

quadrangle_t box_corners(box_t box) {
  return (quadrangle_t){
      {{box.left, box.top}, {box.right, box.top}, {box.right, box.bottom}, {box.left, box.bottom}}};
}

box_t box_intersection(box_t a, box_t b) {
  return (box_t){fmax(a.left, b.left), fmax(a.top, b.top), fmin(a.right, b.right),
                 fmin(a.bottom, b.bottom)};
}

bool box_has_area(box_t box) {
  return box.right > box.left && box.bottom > box.top;
}

box_t quad_bounds(const quadrangle_t *quad) {
  box_t box = {INFINITY, INFINITY, -INFINITY, -INFINITY};
  for (const point_t *p = quad->corners; p < quad->corners + 4; p++) {
    box = (box_t){fmin(box.left, p->x), fmin(box.top, p->y), fmax(box.right, p->x),
                  fmax(box.bottom, p->y)};
  }
  return box;
}

static quadrangle_t quad_turned(quadrangle_t quad, double cosine, double sine) {
  for (point_t *p = quad.corners; p < quad.corners + 4; p++) {
    *p = (point_t){p->x * cosine - p->y * sine, p->x * sine + p->y * cosine};
  }
  return quad;
}

box_t quad_bounds_along(const quadrangle_t *quad, point_t direction) {
  const quadrangle_t straight = quad_turned(*quad, direction.x, -direction.y);
  return quad_bounds(&straight);
}

quadrangle_t quad_around(const quadrangle_t *a, const quadrangle_t *b, point_t direction) {
  const box_t one = quad_bounds_along(a, direction);
  const box_t other = quad_bounds_along(b, direction);
  const box_t both = {fmin(one.left, other.left), fmin(one.top, other.top),
                      fmax(one.right, other.right), fmax(one.bottom, other.bottom)};
  return quad_turned(box_corners(both), direction.x, direction.y);
}

point_t quad_size(const quadrangle_t *quad) {
  const point_t *p = quad->corners;
  return (point_t){fmax(point_distance(p[0], p[1]), point_distance(p[3], p[2])),
                   fmax(point_distance(p[0], p[3]), point_distance(p[1], p[2]))};
}

/* Positive if the points run clockwise. */
static double signed_area(const point_t *points, size_t count) {
  double twice = 0;
  for (size_t i = 2; i < count; i++) {
    twice += cross(minus(points[i - 1], points[0]), minus(points[i], points[0]));
  }
  return twice / 2;
}

/* Sutherland and Hodgman's step: keeps what lies to one `side` of the line from `a` to `b`. */
static size_t cut_polygon(const point_t *in, size_t count, point_t a, point_t b, double side,
                          point_t *out) {
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    const point_t p = in[i];
    const point_t q = in[(i + 1) % count];
    const double here = side * cross(minus(b, a), minus(p, a));
    const double next = side * cross(minus(b, a), minus(q, a));
    if (here >= 0) out[kept++] = p;
    if ((here >= 0) == (next >= 0)) continue;
    const double along = here / (here - next);
    out[kept++] = (point_t){p.x + (q.x - p.x) * along, p.y + (q.y - p.y) * along};
  }
  return kept;
}

double quad_area(const quadrangle_t *quad) {
  return fabs(signed_area(quad->corners, 4));
}

double quad_shared_area(const quadrangle_t *a, const quadrangle_t *b) {
  enum { MOST_CORNERS = 4 << 4 }; /* No cut can more than double them, whatever the quads. */
  point_t polygons[2][MOST_CORNERS];
  const double area_b = signed_area(b->corners, 4);
  if (quad_area(a) == 0 || area_b == 0) return 0;
  memcpy(polygons[0], a->corners, sizeof a->corners);
  size_t count = 4;
  for (int i = 0; i < 4; i++) {
    count = cut_polygon(polygons[i % 2], count, b->corners[i], b->corners[(i + 1) % 4], area_b,
                        polygons[(i + 1) % 2]);
  }
  return fabs(signed_area(polygons[0], count));
}

double quad_overlap(const quadrangle_t *a, const quadrangle_t *b) {
  const double shared = quad_shared_area(a, b);
  return shared == 0 ? 0 : shared / (quad_area(a) + quad_area(b) - shared);
}

transform_t transform_scaling(point_t scale, point_t shift) {
  return (transform_t){{scale.x, 0, shift.x, 0, scale.y, shift.y, 0, 0, 1}};
}

transform_t transform_to_quad(const quadrangle_t *quad) {
  const point_t *p = quad->corners;
  const point_t right_side = minus(p[1], p[2]);
  const point_t bottom_side = minus(p[3], p[2]);
  const point_t skew = minus(minus(p[0], p[1]), bottom_side);
  const double area = cross(right_side, bottom_side);
  const double g = fabs(area) > 1e-9 ? cross(skew, bottom_side) / area : 0;
  const double h = fabs(area) > 1e-9 ? cross(right_side, skew) / area : 0;
  return (transform_t){{p[1].x * (1 + g) - p[0].x, p[3].x * (1 + h) - p[0].x, p[0].x,
                        p[1].y * (1 + g) - p[0].y, p[3].y * (1 + h) - p[0].y, p[0].y, g, h, 1}};
}

static point_t centroid(const point_t *points, size_t count) {
  point_t sum = {0, 0};
  for (size_t i = 0; i < count; i++) sum = (point_t){sum.x + points[i].x, sum.y + points[i].y};
  return (point_t){sum.x / (double)count, sum.y / (double)count};
}

/* With points as complex numbers the fit is one factor, (along + i across) / spread. */
bool transform_undoing_fit(const point_t *from, const point_t *to, size_t count, transform_t *out) {
  const point_t origin = centroid(from, count);
  const point_t target = centroid(to, count);
  double along = 0;
  double across = 0;
  double spread = 0;
  for (size_t i = 0; i < count; i++) {
    const point_t p = minus(from[i], origin);
    const point_t q = minus(to[i], target);
    along += p.x * q.x + p.y * q.y;
    across += cross(p, q);
    spread += p.x * p.x + p.y * p.y;
  }
  const double norm = along * along + across * across;
  if (!(norm > 1e-12)) return false;
  const double a = along * spread / norm;
  const double b = across * spread / norm;
  *out = (transform_t){{a, b, origin.x - a * target.x - b * target.y, -b, a,
                        origin.y + b * target.x - a * target.y, 0, 0, 1}};
  return true;
}

transform_t transform_compose(const transform_t *outer, const transform_t *inner) {
  transform_t product = {{0}};
  for (int i = 0; i < 9; i++) {
    for (int k = 0; k < 3; k++) product.m[i] += outer->m[i / 3 * 3 + k] * inner->m[k * 3 + i % 3];
  }
  return product;
}

/* A homography's scale does not matter, so the adjugate serves. */
transform_t transform_inverse(const transform_t *transform) {
  const double *m = transform->m;
  transform_t inverse;
  for (int i = 0; i < 9; i++) {
    const int rows[] = {(i + 1) % 3 * 3, (i + 2) % 3 * 3};
    const int columns[] = {(i / 3 + 1) % 3, (i / 3 + 2) % 3};
    inverse.m[i] = m[rows[0] + columns[0]] * m[rows[1] + columns[1]] -
                   m[rows[0] + columns[1]] * m[rows[1] + columns[0]];
  }
  return inverse;
}

point_t transform_point(const transform_t *transform, point_t point) {
  const double *m = transform->m;
  const double depth = m[6] * point.x + m[7] * point.y + m[8];
  return (point_t){(m[0] * point.x + m[1] * point.y + m[2]) / depth,
                   (m[3] * point.x + m[4] * point.y + m[5]) / depth};
}

/* Andrew's monotone chain: down one side, then up the other. The first point also ends it. */
static size_t convex_hull(const point_t *points, size_t count, point_t *hull) {
  size_t size = 0;
  size_t fixed = 1;
  for (size_t step = 0; step + 1 < 2 * count; step++) {
    if (step == count) fixed = size;
    const point_t next = points[step < count ? step : 2 * count - 2 - step];
    while (size > fixed &&
           cross(minus(hull[size - 1], hull[size - 2]), minus(next, hull[size - 2])) <= 0) {
      size--;
    }
    hull[size++] = next;
  }
  return size;
}

static rectangle_t bounds_along(point_t direction, const point_t *points, size_t count) {
  point_t low = {INFINITY, INFINITY};
  point_t high = {-INFINITY, -INFINITY};
  for (size_t i = 0; i < count; i++) {
    const point_t turned = {direction.x * points[i].x + direction.y * points[i].y,
                            cross(direction, points[i])};
    low = (point_t){turned.x < low.x ? turned.x : low.x, turned.y < low.y ? turned.y : low.y};
    high = (point_t){turned.x > high.x ? turned.x : high.x, turned.y > high.y ? turned.y : high.y};
  }
  const point_t middle = {(low.x + high.x) / 2, (low.y + high.y) / 2};
  const point_t centre = {middle.x * direction.x - middle.y * direction.y,
                          middle.x * direction.y + middle.y * direction.x};
  return (rectangle_t){centre, direction, high.x - low.x, high.y - low.y};
}

/* One side of the smallest rectangle lies along an edge of the hull. */
rectangle_t smallest_rectangle(const point_t *points, size_t count, point_t *hull) {
  const size_t size = convex_hull(points, count, hull);
  rectangle_t best = bounds_along((point_t){1, 0}, hull, size);
  for (size_t i = 1; i < size; i++) {
    point_t edge = minus(hull[i], hull[i - 1]);
    if (fabs(edge.y) > fabs(edge.x)) edge = (point_t){edge.y, -edge.x};
    if (edge.y == 0) continue;
    const double norm = copysign(sqrt(edge.x * edge.x + edge.y * edge.y), edge.x);
    const rectangle_t candidate = bounds_along((point_t){edge.x / norm, edge.y / norm}, hull, size);
    if (candidate.length * candidate.breadth < best.length * best.breadth) best = candidate;
  }
  return best;
}

quadrangle_t rectangle_corners(const rectangle_t *rectangle) {
  const point_t direction = rectangle->direction;
  quadrangle_t quad;
  for (int i = 0; i < 4; i++) {
    const double along = (i == 1 || i == 2 ? 0.5 : -0.5) * rectangle->length;
    const double across = (i >= 2 ? 0.5 : -0.5) * rectangle->breadth;
    quad.corners[i] = (point_t){rectangle->centre.x + along * direction.x - across * direction.y,
                                rectangle->centre.y + along * direction.y + across * direction.x};
  }
  return quad;
}
