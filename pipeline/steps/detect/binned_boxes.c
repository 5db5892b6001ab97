/* PicoDet and NanoDet, exported without their own decoding. Each cell of each stride's grid has a
 * probability for each class, and for each side of its box the logits of a few bins. The side's
 * distance from a point in the cell is the expected bin, in strides. */
#include "pipeline/steps/detect/survey.h"

typedef struct settings {
  detector_settings_t common;
  const tree_t *labels;
  numbers_t strides;  /* None if they are to follow from the shapes. */
  double cell_offset; /* Negative if it is to follow from them. */
} settings_t;

/* The cells of one grid. Their scores and their bins may be parts of one table. */
typedef struct binned_grid {
  grid_t grid;
  double offset;
  head_t scores;
  head_t sides;
  int32_t bins;
} binned_grid_t;

static double expected_bin(const float *logits, int32_t bins) {
  float largest = logits[0];
  for (int32_t bin = 1; bin < bins; bin++) largest = fmaxf(largest, logits[bin]);
  double total = 0;
  double moment = 0;
  for (int32_t bin = 0; bin < bins; bin++) {
    const double weight = exp((double)logits[bin] - largest);
    total += weight;
    moment += weight * bin;
  }
  return moment / total;
}

static void offer_cells(detector_t *detector, const binned_grid_t *level, survey_t *survey) {
  const double stride = level->grid.stride;
  for (int64_t cell = 0; cell < level->grid.cells; cell++) {
    const float *scores = head_row(&level->scores, cell);
    const float *sides = head_row(&level->sides, cell);
    double score = 0;
    const size_t best = top_class(scores, 1, detector_class_count(detector), &score);
    survey_note_score(survey, score);
    if (!detector_wants(detector, score)) continue;
    double reach[4];
    for (int side = 0; side < 4; side++) {
      reach[side] = expected_bin(sides + side * level->bins, level->bins) * stride;
    }
    const point_t origin = grid_origin(&level->grid, cell);
    const point_t from = {origin.x + stride * level->offset, origin.y + stride * level->offset};
    const box_t box = {from.x - reach[0], from.y - reach[1], from.x + reach[2], from.y + reach[3]};
    detector_offer(detector, score, (candidate_t){.box = box, .class_index = (int32_t)best});
  }
}

static bool holds_bins(int32_t columns) {
  return columns % 4 == 0 && columns > 4;
}

/* Decodes two heads for each stride. */
static pipeline_status_t decode_pairs(detector_t *detector, const numbers_t *strides, double offset,
                                      pipeline_error_t *error) {
  const int32_t classes = detector_class_count(detector);
  survey_t survey = {0};
  for (size_t level = 0; level < strides->count; level++) {
    const grid_t grid = detector_grid(detector, strides->at[level]);
    /* Where both have one shape, the scores come first, as the publishers list them. */
    const head_t *scores = NULL;
    const head_t *sides = NULL;
    for (const head_t *head = detector->heads; head < detector->heads + detector->head_count;
         head++) {
      if (head->rows != grid.cells) continue;
      if (!scores && head->columns == classes) {
        scores = head;
      } else if (holds_bins(head->columns)) {
        sides = head;
      }
    }
    if (!scores || !sides || detector->head_count != 2 * strides->count) {
      return detector_refuse(detector, error,
                             "scores (Nx%d, one for each label) and bins (Nx32, or another "
                             "multiple of 4) for each of %zu 'strides', and for %g N is %lld",
                             classes, strides->count, grid.stride, (long long)grid.cells);
    }
    if (detector->checks_only) continue;
    offer_cells(detector, &(binned_grid_t){grid, offset, *scores, *sides, sides->columns / 4},
                &survey);
  }
  return survey_expect_probabilities(&survey, error);
}

/* Decodes one head, whose rows have the scores and then the bins. */
static pipeline_status_t decode_table(detector_t *detector, const numbers_t *strides, double offset,
                                      pipeline_error_t *error) {
  const int32_t classes = detector_class_count(detector);
  head_t scores = detector->heads[0];
  if (scores.rows != detector_cells(detector, strides) || !holds_bins(scores.columns - classes)) {
    return detector_refuse(detector, error,
                           "1x%lldx%d for its 'strides': a score for each of its %d labels, and 32 "
                           "bins or another multiple of 4",
                           (long long)detector_cells(detector, strides), classes + 32, classes);
  }
  survey_t survey = {0};
  for (size_t level = 0; level < strides->count && !detector->checks_only; level++) {
    binned_grid_t cells = {detector_grid(detector, strides->at[level]), offset, scores, scores,
                           (scores.columns - classes) / 4};
    cells.sides.data += classes;
    offer_cells(detector, &cells, &survey);
    scores.data = head_row(&scores, cells.grid.cells);
  }
  return survey_expect_probabilities(&survey, error);
}

static pipeline_status_t decode_picodet(detector_t *detector, pipeline_error_t *error) {
  return decode_pairs(detector, &((const settings_t *)detector->settings)->strides, 0.5, error);
}

/* NanoDet-Plus measures from a cell's corner, and the first NanoDet from its centre. */
static pipeline_status_t decode_nanodet(detector_t *detector, pipeline_error_t *error) {
  const settings_t *settings = detector->settings;
  const bool is_table = detector->head_count == 1;
  const numbers_t *strides = &settings->strides;
  if (!strides->count) {
    const bool has_three = is_table
                               ? detector->heads->rows == detector_cells(detector, &three_strides)
                               : detector->head_count == 2 * three_strides.count;
    strides = has_three ? &three_strides : &four_strides;
  }
  const double usual_offset = is_table && strides->count == four_strides.count ? 0 : 0.5;
  const double offset = settings->cell_offset < 0 ? usual_offset : settings->cell_offset;
  return (is_table ? decode_table : decode_pairs)(detector, strides, offset, error);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  return detector_prepare_labelled(loader, step, tree,
                                   ((const settings_t *)step->settings)->labels);
}

static const param_t picodet_params[] = {
    DETECTOR_PARAMS,
    {PARAM(settings_t, labels, PARAM_TREE), .required = true, .fixed = true},
    {PARAM(settings_t, strides, PARAM_NUMBERS), 1, 1024, .fixed = true},
    {0},
};

const step_type_t picodet_boxes_step = {
    .name = "picodet_boxes",
    .reading = READS_HEADS,
    .inputs = {{"heads", KIND_TENSOR}},
    .outputs = LABELLED_OUTPUTS,
    .makes_set = true,
    .params = picodet_params,
    .defaults = &(const settings_t){DETECTOR_DEFAULTS(decode_picodet, 0.4),
                                    .strides = {4, {8, 16, 32, 64}}},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .run = detector_run,
};

static const param_t nanodet_params[] = {
    DETECTOR_PARAMS,
    {PARAM(settings_t, labels, PARAM_TREE), .required = true, .fixed = true},
    {PARAM(settings_t, strides, PARAM_NUMBERS), 1, 1024, .fixed = true},
    {PARAM(settings_t, cell_offset, PARAM_NUMBER), 0, 1, .fixed = true},
    {0},
};

const step_type_t nanodet_boxes_step = {
    .name = "nanodet_boxes",
    .reading = READS_HEADS,
    .inputs = {{"heads", KIND_TENSOR}},
    .outputs = LABELLED_OUTPUTS,
    .makes_set = true,
    .params = nanodet_params,
    .defaults = &(const settings_t){DETECTOR_DEFAULTS(decode_nanodet, 0.4), .cell_offset = -1},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .run = detector_run,
};
