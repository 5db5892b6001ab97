/* The part of an image inside a quad, straightened. */
#include "pipeline/steps/step.h"

/* Taller than this, for its width, a region is taken to be a column of text. */
static const double COLUMN_RATIO = 1.5;

typedef struct settings {
  bool lay_flat;
} settings_t;

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  (void)error;
  const settings_t *settings = call->settings;
  const quadrangle_t *quad = &call->in[1]->quad;
  const point_t *p = quad->corners;
  image_view_t view = {
      .pixels = call->in[0]->image.pixels,
      .to_pixels = transform_to_quad(quad),
      .width = fmax(1, fmax(point_distance(p[0], p[1]), point_distance(p[3], p[2]))),
      .height = fmax(1, fmax(point_distance(p[0], p[3]), point_distance(p[1], p[2]))),
  };
  if (settings->lay_flat && view.height >= COLUMN_RATIO * view.width)
    view = image_view_turned(&view, -1);
  *call->out = (cell_t){KIND_IMAGE, .image = view};
  return PIPELINE_OK;
}

const step_type_t crop_step = {
    .name = "crop",
    .inputs = {{"image", KIND_IMAGE}, {"region", KIND_QUAD}},
    .outputs = {{"image", KIND_IMAGE}},
    .params = (const param_t[]){{PARAM(settings_t, lay_flat, PARAM_FLAG)}, {0}},
    .defaults = &(const settings_t){0},
    .settings_size = sizeof(settings_t),
    .run = run,
};
