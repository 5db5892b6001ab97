/* DETR and its descendants have a row for each query in two outputs: the classes' logits, and a
 * box's centre and size, as fractions of the input's sides. */
#include "pipeline/steps/detect/survey.h"

enum { SCORES_SOFTMAX, SCORES_SIGMOID };

typedef struct settings {
  detector_settings_t common;
  const tree_t *labels;
  int scores;
  bool logits;
} settings_t;

static bool is_one_table(const head_t *head, int32_t columns) {
  return head->columns == columns && shape_span(&head->shape, 0, head->shape.rank - 2) == 1;
}

/* With four logits both have one shape. The boxes are then the head that is named so, or the
 * later. */
static const head_t *find_boxes(const detector_t *detector) {
  const head_t *boxes = NULL;
  for (size_t i = 0; i < detector->head_count; i++) {
    if (!is_one_table(&detector->heads[i], 4)) continue;
    boxes = &detector->heads[i];
    const char *name = detector->step->inputs[i]->port;
    if (name && strstr(name, "box")) break;
  }
  return boxes;
}

static const head_t *find_logits(const detector_t *detector, const head_t *boxes, int scores) {
  const int32_t columns = detector_class_count(detector) + (scores == SCORES_SOFTMAX);
  for (const head_t *head = detector->heads; boxes && head < detector->heads + detector->head_count;
       head++) {
    if (head != boxes && head->rows == boxes->rows && is_one_table(head, columns)) return head;
  }
  return NULL;
}

static pipeline_status_t refuse_heads(const detector_t *detector, const head_t *boxes,
                                      pipeline_error_t *error) {
  const bool softmax = ((const settings_t *)detector->settings)->scores == SCORES_SOFTMAX;
  const int32_t classes = detector_class_count(detector);
  (void)detector_refuse(detector, error, "boxes, 1xNx4, and logits, 1xNx%d for its %d labels%s",
                        classes + softmax, classes, softmax ? " and no object" : "");
  if (find_logits(detector, boxes, softmax ? SCORES_SIGMOID : SCORES_SOFTMAX)) {
    error_append(error, softmax ? "; if the model has no such class, as RT-DETR has not, set "
                                  "'scores: sigmoid', and otherwise drop its label"
                                : "; if the last class means no object, set 'scores: softmax'");
  }
  return PIPELINE_BAD_CONFIG;
}

/* A trained model's logits are never all from 0 to 1, though a handful may be. */
static pipeline_status_t check_scores(const settings_t *settings, const head_t *logits,
                                      pipeline_error_t *error) {
  enum { FEWEST_TO_JUDGE = 16 };
  int64_t inside = 0;
  int64_t outside = 0;
  for (int64_t i = 0; i < logits->rows * logits->columns; i++) {
    const float number = logits->data[i];
    inside += number > 0 && number <= 1;
    outside += number < 0 || number > 1;
  }
  if (settings->logits && !outside && inside >= FEWEST_TO_JUDGE) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "the model's scores are all from 0 to 1, so they are probabilities already; "
                     "set 'logits: false'");
  }
  if (settings->logits || outside <= inside) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "the model's scores are not probabilities; leave out 'logits: false'");
}

static pipeline_status_t check_boxes(const head_t *boxes, pipeline_error_t *error) {
  survey_t survey = {0};
  for (int64_t row = 0; row < boxes->rows; row++) {
    survey_note(&survey, (fields_t){head_row(boxes, row), 1}, 0);
  }
  if (!survey_finds_pixels(&survey)) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "the model's boxes are in pixels, not from 0 to 1, so it decodes them itself; "
                   "use 'plain_boxes'");
}

static double softmax_at(const float *logits, int32_t count, int32_t index) {
  double total = 0;
  for (int32_t i = 0; i < count; i++) total += exp((double)logits[i] - logits[index]);
  return 1 / total;
}

static void offer_query(detector_t *detector, const float *numbers, const float *logits) {
  const settings_t *settings = detector->settings;
  const int32_t classes = detector_class_count(detector);
  const box_t box =
      box_scaled(box_around((point_t){numbers[0], numbers[1]}, numbers[2], numbers[3]),
                 frame_size(&detector->frame));
  const bool softmax = settings->scores == SCORES_SOFTMAX;
  const int32_t first = softmax ? best_field((fields_t){logits, 1}, classes) : 0;
  for (int32_t i = first; i < (softmax ? first + 1 : classes); i++) {
    double score = logits[i];
    if (settings->logits) score = softmax ? softmax_at(logits, classes + 1, i) : sigmoid(score);
    if (detector_wants(detector, score)) {
      detector_offer(detector, score, (candidate_t){.box = box, i});
    }
  }
}

static pipeline_status_t decode(detector_t *detector, pipeline_error_t *error) {
  const settings_t *settings = detector->settings;
  const head_t *boxes = find_boxes(detector);
  const head_t *logits = find_logits(detector, boxes, settings->scores);
  if (!logits) return refuse_heads(detector, boxes, error);
  if (detector->checks_only) return PIPELINE_OK;
  pipeline_status_t status = check_boxes(boxes, error);
  if (!status) status = check_scores(settings, logits, error);
  for (int64_t row = 0; row < boxes->rows && !status; row++) {
    offer_query(detector, head_row(boxes, row), head_row(logits, row));
  }
  return status;
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  return detector_prepare_labelled(loader, step, tree,
                                   ((const settings_t *)step->settings)->labels);
}

static const char *const score_names[] = {"softmax", "sigmoid", NULL};

static const param_t params[] = {
    DETECTOR_PARAMS,
    {PARAM(settings_t, labels, PARAM_TREE), .required = true, .fixed = true},
    {PARAM(settings_t, scores, PARAM_CHOICE), .choices = score_names, .fixed = true},
    {PARAM(settings_t, logits, PARAM_FLAG), .fixed = true},
    {0},
};

const step_type_t detr_boxes_step = {
    .name = "detr_boxes",
    .reading = READS_HEADS,
    .inputs = {{"heads", KIND_TENSOR}},
    .outputs = LABELLED_OUTPUTS,
    .makes_set = true,
    .params = params,
    .defaults = &(const settings_t){DETECTOR_DEFAULTS(decode, 0.5), .logits = true},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .run = detector_run,
};
