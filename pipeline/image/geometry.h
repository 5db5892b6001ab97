/* Points and homographies. Coordinates are continuous, x to the right and y down: the top left
 * pixel covers 0..1. */
#ifndef TARN_PIPELINE_IMAGE_GEOMETRY_H
#define TARN_PIPELINE_IMAGE_GEOMETRY_H

#include <stdbool.h>
#include <stddef.h>

typedef struct point {
  double x;
  double y;
} point_t;

/* Clockwise from the top left. */
typedef struct quadrangle {
  point_t corners[4];
} quadrangle_t;

typedef struct box {
  double left;
  double top;
  double right;
  double bottom;
} box_t;

/* Row-major. */
typedef struct transform {
  double m[9];
} transform_t;

/* `length` runs along the unit vector `direction`, and `breadth` across it. */
typedef struct rectangle {
  point_t centre;
  point_t direction;
  double length;
  double breadth;
} rectangle_t;

double point_distance(point_t a, point_t b);
/* False for NaN, and for a point so far away that no image could be meant. */
bool points_are_sane(const point_t *points, size_t count);

quadrangle_t box_corners(box_t box);
/* It may be empty, with its right side left of its left. */
box_t box_intersection(box_t a, box_t b);
bool box_has_area(box_t box);

box_t quad_bounds(const quadrangle_t *quad);
/* The same, in axes of which x runs along the unit vector `direction`. */
box_t quad_bounds_along(const quadrangle_t *quad, point_t direction);
/* The smallest rectangle that holds both quads, and whose top runs along `direction`. */
quadrangle_t quad_around(const quadrangle_t *a, const quadrangle_t *b, point_t direction);
/* The longer of each two opposite sides, as {width, height}. */
point_t quad_size(const quadrangle_t *quad);
double quad_area(const quadrangle_t *quad);
/* These two take convex quads. The overlap is their intersection over their union. */
double quad_shared_area(const quadrangle_t *a, const quadrangle_t *b);
double quad_overlap(const quadrangle_t *a, const quadrangle_t *b);

/* p * scale + shift */
transform_t transform_scaling(point_t scale, point_t shift);
/* From the unit square. A quad with no area gives an affine transform that has none either. */
transform_t transform_to_quad(const quadrangle_t *quad);
/* Undoes the rotation, scaling and shift that takes `from` nearest to `to`, by least squares. False
 * if there is none, as when the points coincide. */
bool transform_undoing_fit(const point_t *from, const point_t *to, size_t count, transform_t *out);
/* `inner` first. */
transform_t transform_compose(const transform_t *outer, const transform_t *inner);
point_t transform_point(const transform_t *transform, point_t point);

/* `points` must be in order of y, then x. `hull` needs room for twice as many. The result's
 * direction is the side that is nearest to pointing right. */
rectangle_t smallest_rectangle(const point_t *points, size_t count, point_t *hull);
quadrangle_t rectangle_corners(const rectangle_t *rectangle);

#endif
