/* YuNet has one anchor to a cell, and for each stride a class score, an objectness, a box and
 * landmarks. */
#include "pipeline/steps/detect/detector.h"

typedef struct settings {
  detector_settings_t common;
  numbers_t strides;
} settings_t;

static void offer_level(detector_t *detector, const grid_t *grid, const level_t *level) {
  const double stride = grid->stride;
  for (int64_t cell = 0; cell < grid->cells; cell++) {
    const double score = sqrt((double)clip_float(level->scores[0]->data[cell], 0, 1) *
                              clip_float(level->scores[1]->data[cell], 0, 1));
    if (!detector_wants(detector, score)) continue;
    const float *box = head_row(level->boxes, cell);
    const point_t origin = grid_origin(grid, cell);
    const point_t centre = {origin.x + box[0] * stride, origin.y + box[1] * stride};
    detector_offer(
        detector, score,
        (candidate_t){.box = box_around(centre, expf(box[2]) * stride, expf(box[3]) * stride),
                      .landmarks = {head_row(level->landmarks, cell), 1},
                      origin,
                      {stride, stride}});
  }
}

static pipeline_status_t decode(detector_t *detector, pipeline_error_t *error) {
  const numbers_t *strides = &((const settings_t *)detector->settings)->strides;
  for (size_t i = 0; i < strides->count; i++) {
    const grid_t grid = detector_grid(detector, strides->at[i]);
    const level_t level = detector_level(detector, grid.cells, 1);
    if (level.score_count != 2 || !level.boxes ||
        level.head_count * strides->count != detector->head_count) {
      return detector_refuse(detector, error,
                             "two scores (Nx1), boxes (Nx4) and landmarks (Nx10) for each of %zu "
                             "'strides', and for %g N is %lld",
                             strides->count, grid.stride, (long long)grid.cells);
    }
    if (!detector->checks_only) offer_level(detector, &grid, &level);
  }
  return PIPELINE_OK;
}

static const param_t params[] = {
    DETECTOR_PARAMS,
    {PARAM(settings_t, strides, PARAM_NUMBERS), 1, 1024, .fixed = true},
    {0},
};

const step_type_t yunet_boxes_step = {
    .name = "yunet_boxes",
    .reading = READS_HEADS,
    .inputs = {{"heads", KIND_TENSOR}},
    .outputs = FACE_OUTPUTS,
    .makes_set = true,
    .params = params,
    .defaults = &(const settings_t){DETECTOR_DEFAULTS(decode, 0.6), {3, {8, 16, 32}}},
    .settings_size = sizeof(settings_t),
    .prepare = detector_prepare,
    .run = detector_run,
};
