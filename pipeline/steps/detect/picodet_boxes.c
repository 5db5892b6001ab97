/* PicoDet, exported without its own decoding, has two outputs for each stride: each cell's
 * probability for each class, and for each side of the cell's box the logits of a few bins. The
 * side's distance from the cell's centre is the expected bin, in strides. */
#include "pipeline/steps/detect/detector.h"

typedef struct settings {
  detector_settings_t common;
  const tree_t *labels;
  numbers_t strides;
} settings_t;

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

static void offer_level(detector_t *detector, const grid_t *grid, const head_t *scores,
                        const head_t *sides) {
  const int32_t bins = sides->columns / 4;
  for (int64_t cell = 0; cell < grid->cells; cell++) {
    double score = 0;
    const size_t best = top_class(head_row(scores, cell), 1, scores->columns, &score);
    if (!detector_wants(detector, score)) continue;
    double reach[4];
    for (int side = 0; side < 4; side++) {
      reach[side] = expected_bin(head_row(sides, cell) + side * bins, bins) * grid->stride;
    }
    const point_t origin = grid_origin(grid, cell);
    const point_t centre = {origin.x + grid->stride / 2, origin.y + grid->stride / 2};
    const box_t box = {centre.x - reach[0], centre.y - reach[1], centre.x + reach[2],
                       centre.y + reach[3]};
    detector_offer(detector, score, (candidate_t){.box = box, .class_index = (int32_t)best});
  }
}

static pipeline_status_t decode(detector_t *detector, pipeline_error_t *error) {
  const numbers_t *strides = &((const settings_t *)detector->settings)->strides;
  const size_t classes = detector->step->words.count;
  for (size_t level = 0; level < strides->count; level++) {
    const grid_t grid = detector_grid(detector, strides->at[level]);
    /* Where both have one shape, the scores come first, as PaddleDetection lists them. */
    const head_t *scores = NULL;
    const head_t *sides = NULL;
    for (const head_t *head = detector->heads; head < detector->heads + detector->head_count;
         head++) {
      if (head->rows != grid.cells) continue;
      if (!scores && (size_t)head->columns == classes) {
        scores = head;
      } else if (head->columns % 4 == 0 && head->columns > 4) {
        sides = head;
      }
    }
    if (!scores || !sides || detector->head_count != 2 * strides->count) {
      return detector_refuse(detector, error,
                             "scores (Nx%zu, one for each label) and bins (Nx32, or another "
                             "multiple of 4) for each of %zu 'strides', and for %g N is %lld",
                             classes, strides->count, grid.stride, (long long)grid.cells);
    }
    if (!detector->checks_only) offer_level(detector, &grid, scores, sides);
  }
  return PIPELINE_OK;
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  return detector_prepare_labelled(loader, step, tree,
                                   ((const settings_t *)step->settings)->labels);
}

static const param_t params[] = {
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
    .params = params,
    .defaults =
        &(const settings_t){DETECTOR_DEFAULTS(decode, 0.4), .strides = {4, {8, 16, 32, 64}}},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .run = detector_run,
};
