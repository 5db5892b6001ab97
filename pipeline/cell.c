#include "pipeline/cell.h"

static const quadrangle_t unit_square = {{{0, 0}, {1, 0}, {1, 1}, {0, 1}}};

const char *kind_phrase(kind_t kind) {
  static const char *const phrases[] = {"nothing", "a number", "text",
                                        "a quad",  "an image", "a tensor"};
  return phrases[kind];
}

quadrangle_t image_view_corners(const image_view_t *view) {
  quadrangle_t quad;
  for (int i = 0; i < 4; i++)
    quad.corners[i] = transform_point(&view->to_pixels, unit_square.corners[i]);
  return quad;
}

image_view_t image_view_turned(const image_view_t *view, int quarter_turns) {
  quadrangle_t before;
  for (int i = 0; i < 4; i++) before.corners[i] = unit_square.corners[(i - quarter_turns) & 3];
  const transform_t turn = transform_to_quad(&before);
  const bool sideways = quarter_turns & 1;
  return (image_view_t){view->pixels, transform_compose(&view->to_pixels, &turn),
                        sideways ? view->height : view->width,
                        sideways ? view->width : view->height};
}
