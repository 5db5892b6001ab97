#include "pipeline/definition/cell.h"

static const quadrangle_t unit_square = {{{0, 0}, {1, 0}, {1, 1}, {0, 1}}};

const char *const border_names[] = {"repeat", "black", NULL};

const char *kind_phrase(kind_t kind) {
  static const char *const phrases[] = {"nothing",  "a number", "text",  "a quad",
                                        "an image", "a tensor", "points"};
  return phrases[kind];
}

quadrangle_t image_view_corners(const image_view_t *view) {
  quadrangle_t quad;
  for (int i = 0; i < 4; i++) {
    quad.corners[i] = transform_point(&view->to_pixels, unit_square.corners[i]);
  }
  return quad;
}

image_view_t image_view_part(const image_view_t *view, box_t part) {
  const point_t share = {part.right - part.left, part.bottom - part.top};
  const transform_t to_whole = transform_scaling(share, (point_t){part.left, part.top});
  return (image_view_t){view->pixels, transform_compose(&view->to_pixels, &to_whole),
                        view->width * share.x, view->height * share.y, view->black_border};
}

image_view_t image_view_turned(const image_view_t *view, int quarter_turns) {
  quadrangle_t before;
  for (int i = 0; i < 4; i++) before.corners[i] = unit_square.corners[(i - quarter_turns) & 3];
  const transform_t turn = transform_to_quad(&before);
  const bool sideways = quarter_turns & 1;
  return (image_view_t){view->pixels, transform_compose(&view->to_pixels, &turn),
                        sideways ? view->height : view->width,
                        sideways ? view->width : view->height, view->black_border};
}

pipeline_status_t frame_expect(const frame_t *frame, pipeline_error_t *error) {
  if (frame->view.pixels) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "what it reads does not come from one image, so its boxes would lie nowhere");
}

point_t frame_point(const frame_t *frame, point_t point) {
  return transform_point(&frame->view.to_pixels,
                         (point_t){point.x / frame->width, point.y / frame->height});
}

quadrangle_t frame_quad(const frame_t *frame, box_t box) {
  quadrangle_t quad = box_corners(box);
  for (int i = 0; i < 4; i++) quad.corners[i] = frame_point(frame, quad.corners[i]);
  return quad;
}
