/* RetinaFace has one row for each prior, a square at a cell's centre: by stride, then cell, then
 * size. A row's two scores are the background's and the face's. */
#include "pipeline/steps/detect/detector.h"

typedef struct settings {
  detector_settings_t common;
  numbers_t strides;
  numbers_t sizes;
  numbers_t variances;
  bool logits;
} settings_t;

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  (void)step;
  const settings_t *settings = own;
  const step_rule_t rules[] = {
      {settings->sizes.entry[settings->sizes.count - 1] + 1U != settings->strides.count,
       {"sizes", "strides"},
       "where 'sizes' has one list for each of 'strides'"},
      {settings->variances.count != 2,
       {"variances"},
       "as two numbers: of the centre and of the size"},
  };
  return step_check_rules(tree, rules, COUNT_OF(rules), error);
}

static void offer_prior(detector_t *detector, const level_t *level, int64_t row, point_t prior,
                        double size) {
  const settings_t *settings = detector->settings;
  const float *scores = head_row(level->scores[0], row);
  const double score = settings->logits ? sigmoid((double)scores[1] - scores[0]) : scores[1];
  if (!detector_wants(detector, score)) return;
  const float *box = head_row(level->boxes, row);
  const double reach = settings->variances.at[0] * size;
  const double growth = settings->variances.at[1];
  const point_t centre = {prior.x + box[0] * reach, prior.y + box[1] * reach};
  detector_offer(detector, score,
                 (candidate_t){.box = box_around(centre, size * exp(box[2] * growth),
                                                 size * exp(box[3] * growth)),
                               .landmarks = {head_row(level->landmarks, row), 1},
                               prior,
                               {reach, reach}});
}

static void offer_all(detector_t *detector, const level_t *level) {
  const settings_t *settings = detector->settings;
  const numbers_t *sizes = &settings->sizes;
  int64_t row = 0;
  for (size_t first = 0, end = 0; first < sizes->count; first = end) {
    while (end < sizes->count && sizes->entry[end] == sizes->entry[first]) end++;
    const grid_t grid = detector_grid(detector, settings->strides.at[sizes->entry[first]]);
    for (int64_t cell = 0; cell < grid.cells; cell++) {
      const point_t origin = grid_origin(&grid, cell);
      const point_t prior = {origin.x + grid.stride / 2, origin.y + grid.stride / 2};
      for (size_t i = first; i < end; i++) offer_prior(detector, level, row++, prior, sizes->at[i]);
    }
  }
}

static pipeline_status_t decode(detector_t *detector, pipeline_error_t *error) {
  const settings_t *settings = detector->settings;
  int64_t priors = 0;
  for (size_t i = 0; i < settings->sizes.count; i++) {
    priors += detector_grid(detector, settings->strides.at[settings->sizes.entry[i]]).cells;
  }
  const level_t level = detector_level(detector, priors, 2);
  if (level.score_count != 1 || !level.boxes || level.head_count != detector->head_count) {
    return detector_refuse(
        detector, error,
        "boxes (Nx4), scores (Nx2) and perhaps landmarks (Nx10), where its 'strides' "
        "and 'sizes' make N %lld; for a model with outputs by stride, use scrfd_boxes",
        (long long)priors);
  }
  if (!detector->checks_only) offer_all(detector, &level);
  return PIPELINE_OK;
}

static const param_t params[] = {
    DETECTOR_PARAMS,
    {PARAM(settings_t, strides, PARAM_NUMBERS), 1, 1024, .fixed = true},
    {PARAM(settings_t, sizes, PARAM_NUMBERS), 1, SIDE_LIMIT, .fixed = true},
    {PARAM(settings_t, variances, PARAM_NUMBERS), 0, 10, .fixed = true},
    {PARAM(settings_t, logits, PARAM_FLAG), .fixed = true},
    {0},
};

const step_type_t retinaface_boxes_step = {
    .name = "retinaface_boxes",
    .reading = READS_HEADS,
    .inputs = {{"heads", KIND_TENSOR}},
    .outputs = FACE_OUTPUTS,
    .makes_set = true,
    .params = params,
    .defaults = &(const settings_t){DETECTOR_DEFAULTS(decode, 0.5), .strides = {3, {8, 16, 32}},
                                    .sizes = {6, {16, 32, 64, 128, 256, 512}, {0, 0, 1, 1, 2, 2}},
                                    .variances = {2, {0.1, 0.2}}},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .prepare = detector_prepare,
    .run = detector_run,
};
