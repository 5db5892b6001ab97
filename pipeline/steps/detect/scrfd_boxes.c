/* SCRFD has, for each stride, scores, distances to a box's sides, and perhaps landmarks. A cell's
 * anchors share its origin, and their number follows from the shapes. */
#include "pipeline/steps/detect/detector.h"

typedef struct settings {
  detector_settings_t common;
  numbers_t strides;
} settings_t;

static void offer_level(detector_t *detector, const grid_t *grid, int64_t anchors,
                        const level_t *level) {
  const double stride = grid->stride;
  for (int64_t row = 0; row < grid->cells * anchors; row++) {
    const double score = level->scores[0]->data[row];
    if (!detector_wants(detector, score)) continue;
    const float *sides = head_row(level->boxes, row);
    const point_t origin = grid_origin(grid, row / anchors);
    const box_t box = {origin.x - sides[0] * stride, origin.y - sides[1] * stride,
                       origin.x + sides[2] * stride, origin.y + sides[3] * stride};
    detector_offer(detector, score,
                   (candidate_t){.box = box,
                                 .landmarks = {head_row(level->landmarks, row), 1},
                                 origin,
                                 {stride, stride}});
  }
}

static pipeline_status_t decode(detector_t *detector, pipeline_error_t *error) {
  static const double usual[] = {8, 16, 32, 64, 128};
  const numbers_t *given = &((const settings_t *)detector->settings)->strides;
  const double *strides = given->count ? given->at : usual;
  const size_t levels = given->count ? given->count : detector->head_count % 5 ? 3 : 5;
  int64_t most_rows = 0;
  for (size_t i = 0; i < detector->head_count; i++) {
    most_rows = max_int(most_rows, detector->heads[i].rows);
  }
  const int64_t anchors = max_int(1, most_rows / detector_grid(detector, strides[0]).cells);
  for (size_t i = 0; i < levels; i++) {
    const grid_t grid = detector_grid(detector, strides[i]);
    const level_t level = detector_level(detector, grid.cells * anchors, 1);
    if (level.score_count != 1 || !level.boxes ||
        level.head_count * levels != detector->head_count) {
      return detector_refuse(
          detector, error,
          "scores (Nx1), boxes (Nx4) and perhaps landmarks (Nx10) for each of %zu "
          "'strides', and for %g N is %lld for each anchor of a cell",
          levels, grid.stride, (long long)grid.cells);
    }
    if (!detector->checks_only) offer_level(detector, &grid, anchors, &level);
  }
  return PIPELINE_OK;
}

static const param_t params[] = {
    DETECTOR_PARAMS,
    {PARAM(settings_t, strides, PARAM_NUMBERS), 1, 1024, .fixed = true},
    {0},
};

const step_type_t scrfd_boxes_step = {
    .name = "scrfd_boxes",
    .reading = READS_HEADS,
    .inputs = {{"heads", KIND_TENSOR}},
    .outputs = FACE_OUTPUTS,
    .makes_set = true,
    .params = params,
    .defaults = &(const settings_t){DETECTOR_DEFAULTS(decode, 0.5)},
    .settings_size = sizeof(settings_t),
    .prepare = detector_prepare,
    .run = detector_run,
};
