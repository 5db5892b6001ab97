#include "cli/draw_shapes.h"

#include <math.h>
#include <string.h>

bool is_closed(const pipeline_value_t *points) {
  const size_t count = pipeline_result_count(points);
  return count > 4 && coordinate(points, 0, 0) == coordinate(points, count - 1, 0) &&
         coordinate(points, 0, 1) == coordinate(points, count - 1, 1);
}

void draw_outline(const canvas_t *canvas, const pipeline_value_t *points) {
  fprintf(canvas->file,
          "<polygon class=\"outline\" fill=\"%s\" fill-opacity=\"0.2\" stroke=\"%s\" "
          "stroke-width=\"%g\" points=\"",
          canvas->color, canvas->color, canvas->font_size / 10);
  for (size_t i = 1; i < pipeline_result_count(points); i++) {
    fprintf(canvas->file, "%g,%g ", coordinate(points, i, 0), coordinate(points, i, 1));
  }
  fputs("\"/>\n", canvas->file);
}

/* ---- Poses ----------------------------------------------------------------------------------- */

enum { COCO_KEYPOINTS = 17 };

/* COCO's keypoints are the nose, and then the left and right eye, ear, shoulder, elbow, wrist, hip,
 * knee and ankle. */
static const uint8_t coco_bones[][2] = {
    {0, 1},  {0, 2},  {1, 3},  {2, 4},   {5, 6},   {5, 7},   {6, 8},   {7, 9},
    {8, 10}, {5, 11}, {6, 12}, {11, 12}, {11, 13}, {12, 14}, {13, 15}, {14, 16},
};

static bool is_seen(const pipeline_value_t *visibility, size_t index) {
  return !(pipeline_result_number(pipeline_result_item(visibility, index)) < 0.5);
}

void draw_points(const canvas_t *canvas, const pipeline_value_t *points,
                 const pipeline_value_t *visibility) {
  const size_t count = pipeline_result_count(points);
  if (pipeline_result_count(visibility) != count) visibility = NULL;
  for (size_t i = 0; count == COCO_KEYPOINTS && i < sizeof coco_bones / sizeof *coco_bones; i++) {
    const uint8_t *ends = coco_bones[i];
    if (!is_seen(visibility, ends[0]) || !is_seen(visibility, ends[1])) continue;
    fprintf(canvas->file,
            "<line x1=\"%g\" y1=\"%g\" x2=\"%g\" y2=\"%g\" stroke=\"%s\" stroke-width=\"%g\"/>\n",
            coordinate(points, ends[0], 0), coordinate(points, ends[0], 1),
            coordinate(points, ends[1], 0), coordinate(points, ends[1], 1), canvas->color,
            canvas->font_size / 6);
  }
  for (size_t i = 0; i < count; i++) {
    if (!is_seen(visibility, i)) continue;
    fprintf(
        canvas->file,
        "<circle cx=\"%g\" cy=\"%g\" r=\"%g\" fill=\"%s\" stroke=\"white\" stroke-width=\"%g\"/>\n",
        coordinate(points, i, 0), coordinate(points, i, 1), canvas->font_size / 4, canvas->color,
        canvas->font_size / 16);
  }
}

/* ---- Masks ----------------------------------------------------------------------------------- */

/* 0 for what is not a class's number, or lies outside the mask. */
static int class_at(const pipeline_value_t *mask, size_t x, size_t y) {
  const double number = coordinate(mask, y, x);
  return number >= 0 && number < MASK_CLASSES ? (int)number : 0;
}

/* Notes a run of one class if it is the best place yet: the one with most room about its middle. */
static void note_run(const pipeline_value_t *mask, size_t x, size_t y, size_t length,
                     mask_spot_t *spot) {
  const int class = class_at(mask, x, y);
  const size_t middle = x + length / 2;
  size_t reach = 1;
  while (2 * reach < length && reach <= y && class_at(mask, middle, y - reach) == class &&
         class_at(mask, middle, y + reach) == class) {
    reach++;
  }
  if (reach > spot->room) *spot = (mask_spot_t){reach, (double)middle, (double)y + 0.5};
}

/* Successive classes' hues are the golden angle apart, so that no two are near. */
static void open_path(const canvas_t *canvas, int class) {
  if (class == 1) {
    fprintf(canvas->file, "<path fill=\"%s\" d=\"", canvas->color);
  } else {
    fprintf(canvas->file, "<path fill=\"hsl(%.0f,90%%,50%%)\" d=\"",
            fmod(210.5 + class * 137.5, 360));
  }
}

/* Paints each run of a class as a rectangle in units of cells. */
static void paint_row(const canvas_t *canvas, const pipeline_value_t *mask, size_t y,
                      mask_spot_t *spots, int *open_class) {
  const size_t width = pipeline_result_count(pipeline_result_item(mask, y));
  for (size_t x = 0, end = 0; x < width; x = end) {
    const int class = class_at(mask, x, y);
    while (end < width && class_at(mask, end, y) == class) end++;
    if (!class) continue;
    note_run(mask, x, y, end - x, &spots[class]);
    if (class != *open_class) {
      if (*open_class) fputs("\"/>", canvas->file);
      open_path(canvas, *open_class = class);
    }
    fprintf(canvas->file, "M%zu %zuh%zuv1H%zuz", x, y, end - x, x);
  }
}

void draw_mask(const canvas_t *canvas, const pipeline_value_t *mask, const pipeline_value_t *quad,
               mask_spot_t spots[MASK_CLASSES]) {
  const size_t height = pipeline_result_count(mask);
  const size_t width = pipeline_result_count(pipeline_result_item(mask, 0));
  memset(spots, 0, MASK_CLASSES * sizeof *spots);
  if (!width) return;
  double origin[2];
  double across[2];
  double down[2];
  for (size_t axis = 0; axis < 2; axis++) {
    origin[axis] = coordinate(quad, 0, axis);
    across[axis] = (coordinate(quad, 1, axis) - origin[axis]) / (double)width;
    down[axis] = (coordinate(quad, 3, axis) - origin[axis]) / (double)height;
  }
  fprintf(canvas->file,
          "<g class=\"mask\" opacity=\"0.45\" shape-rendering=\"crispEdges\" "
          "transform=\"matrix(%g %g %g %g %g %g)\">",
          across[0], across[1], down[0], down[1], origin[0], origin[1]);
  int open_class = 0;
  for (size_t y = 0; y < height; y++) paint_row(canvas, mask, y, spots, &open_class);
  fputs(open_class ? "\"/></g>\n" : "</g>\n", canvas->file);
  for (mask_spot_t *spot = spots; spot < spots + MASK_CLASSES; spot++) {
    *spot = (mask_spot_t){spot->room, origin[0] + spot->x * across[0] + spot->y * down[0],
                          origin[1] + spot->x * across[1] + spot->y * down[1]};
  }
}
