/* Points, quads and homographies. Crops and turns compose into one transform, so an image is
 * resampled only once. Coordinates are continuous, x to the right and y down: the top left pixel
 * covers 0..1. */
#ifndef TARN_PIPELINE_IMAGE_GEOMETRY_H
#define TARN_PIPELINE_IMAGE_GEOMETRY_H

#include <stdbool.h>
#include <stddef.h>

typedef struct point {
  double x;
  double y;
} point_t;

/* Four corners, clockwise from the top left. */
typedef struct quadrangle {
  point_t corners[4];
} quadrangle_t;

typedef struct box {
  double left;
  double top;
  double right;
  double bottom;
} box_t;

/* A homography, as a row-major 3x3 matrix that multiplies the column (x, y, 1). */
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
/* The part that two boxes share. If there is none, its sides may be out of order; test it with
 * box_has_area. */
box_t box_intersection(box_t a, box_t b);
bool box_has_area(box_t box);

box_t quad_bounds(const quadrangle_t *quad);
/* A quad's bounding box, in turned axes whose x runs along the unit vector `direction`. */
box_t quad_bounds_along(const quadrangle_t *quad, point_t direction);
/* The smallest rectangle that holds both quads, and whose top runs along `direction`. */
quadrangle_t quad_around(const quadrangle_t *a, const quadrangle_t *b, point_t direction);
/* The longer of each two opposite sides, as {width, height}. */
point_t quad_size(const quadrangle_t *quad);
double quad_area(const quadrangle_t *quad);
/* The area of the intersection of two convex quads. */
double quad_shared_area(const quadrangle_t *a, const quadrangle_t *b);
/* The intersection over union of two convex quads. */
double quad_overlap(const quadrangle_t *a, const quadrangle_t *b);

/* The transform that takes p to p * scale + shift. */
transform_t transform_scaling(point_t scale, point_t shift);
/* The transform from the unit square onto a quad. A quad with no area gives an affine transform
 * that has none either. */
transform_t transform_to_quad(const quadrangle_t *quad);
/* Undoes the rotation, scaling and shift that takes `from` nearest to `to`, by least squares. False
 * if there is none, as when the points coincide. */
bool transform_undoing_fit(const point_t *from, const point_t *to, size_t count, transform_t *out);
/* The transform that applies `inner` and then `outer`. */
transform_t transform_compose(const transform_t *outer, const transform_t *inner);
/* The transform that undoes this one. It means nothing for one that flattens the plane. */
transform_t transform_inverse(const transform_t *transform);
point_t transform_point(const transform_t *transform, point_t point);

/* The rectangle of least area around `points`, which must be in order of y, then x. `hull` is
 * working space for twice as many. The result's direction is the side that is nearest to pointing
 * right. */
rectangle_t smallest_rectangle(const point_t *points, size_t count, point_t *hull);
quadrangle_t rectangle_corners(const rectangle_t *rectangle);

#endif
