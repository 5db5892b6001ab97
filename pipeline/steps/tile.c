/* An image as a set of windows, by rows. The last of a row or column is moved back to fit. */
#include "pipeline/steps/step.h"

enum { IMAGE, QUAD, ROW, COLUMN };

typedef struct settings {
  int height;
  int width;
  int overlap;
} settings_t;

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  (void)step;
  const settings_t *settings = own;
  const step_rule_t rule = {settings->overlap >= min_int(settings->height, settings->width),
                            {"overlap"},
                            "under 'height' and 'width'"};
  return step_check_rules(tree, &rule, 1, error);
}

static double count_along(double extent, int side, int overlap) {
  return 1 + fmax(0, ceil((extent - side) / (side - overlap) - 1e-9));
}

/* Where a tile starts and ends along one side, as x and y, in shares of the extent. */
static point_t span_along(double extent, int side, int overlap, int index) {
  const double end = fmin(extent, (double)index * (side - overlap) + side);
  return (point_t){fmax(0, end - side) / extent, end / extent};
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const settings_t *settings = call->settings;
  const image_view_t *image = &call->in[0]->image;
  const double rows = count_along(image->height, settings->height, settings->overlap);
  const double columns = count_along(image->width, settings->width, settings->overlap);
  if (rows * columns > ITEM_LIMIT) {
    return error_set(error, PIPELINE_BAD_INPUT, "%.0fx%.0f tiles are past the limit of %d items",
                     columns, rows, ITEM_LIMIT);
  }
  for (int row = 0; row < rows; row++) {
    const point_t down = span_along(image->height, settings->height, settings->overlap, row);
    for (int column = 0; column < columns; column++) {
      const point_t across = span_along(image->width, settings->width, settings->overlap, column);
      image_view_t view = image_view_part(image, (box_t){across.x, down.x, across.y, down.y});
      /* The sides are set exactly, so that tiles of one size make tensors of one size. */
      view.width = fmin(image->width, settings->width);
      view.height = fmin(image->height, settings->height);
      cell_t *out = NULL;
      pipeline_status_t status = step_add_item(call, &out, error);
      if (status != PIPELINE_OK) return status;
      out[IMAGE] = (cell_t){KIND_IMAGE, .image = view};
      out[QUAD] = (cell_t){KIND_QUAD, .quad = image_view_corners(&view)};
      out[ROW] = number_cell(row);
      out[COLUMN] = number_cell(column);
    }
  }
  return PIPELINE_OK;
}

static const param_t params[] = {
    {PARAM(settings_t, height, PARAM_INTEGER), 1, SIDE_LIMIT, .required = true},
    {PARAM(settings_t, width, PARAM_INTEGER), 1, SIDE_LIMIT, .required = true},
    {PARAM(settings_t, overlap, PARAM_INTEGER), 0, SIDE_LIMIT},
    {0},
};

const step_type_t tile_step = {
    .name = "tile",
    .inputs = {{"image", KIND_IMAGE}},
    .outputs = {{"image", KIND_IMAGE},
                {"quad", KIND_QUAD},
                {"row", KIND_NUMBER},
                {"column", KIND_NUMBER}},
    .makes_set = true,
    .params = params,
    .defaults = &(const settings_t){0},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .run = run,
};
