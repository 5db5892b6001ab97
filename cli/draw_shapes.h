/* The parts of --draw that are more than a quad or dots: masks, outlines and poses. */
#ifndef TARN_CLI_DRAW_SHAPES_H
#define TARN_CLI_DRAW_SHAPES_H

#include "cli/cli.h"

typedef struct canvas {
  FILE *file;
  double font_size;  /* Lines and dots are in proportion. */
  const char *color; /* Of the output that is being drawn. */
} canvas_t;

static inline double coordinate(const pipeline_value_t *points, size_t index, size_t axis) {
  return pipeline_result_number(pipeline_result_item(pipeline_result_item(points, index), axis));
}

/* Whether a list of points is a shape's outline, which ends where it starts. */
bool is_closed(const pipeline_value_t *points);
void draw_outline(const canvas_t *canvas, const pipeline_value_t *points);

/* Draws points as dots, and 17 of them as COCO's skeleton too. `visibility` may be NULL. If it has
 * a number for each point, those under a half are left out. */
void draw_points(const canvas_t *canvas, const pipeline_value_t *points,
                 const pipeline_value_t *visibility);

enum { MASK_CLASSES = 256 };

/* Where a mask has room for the name of a class. */
typedef struct mask_spot {
  size_t room; /* 0 if the class does not occur. */
  double x;
  double y;
} mask_spot_t;

/* Paints rows of class numbers over a quad. Class 0 stays clear, class 1 has the canvas's colour,
 * and each other has its own. Fills `spots`, by class. */
void draw_mask(const canvas_t *canvas, const pipeline_value_t *mask, const pipeline_value_t *quad,
               mask_spot_t spots[MASK_CLASSES]);

#endif
