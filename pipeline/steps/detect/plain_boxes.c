/* The boxes of a model that has decoded them itself. Such a model may give none, and may give its
 * classes as integers, so its outputs come by ports and not as heads. */
#include "kernels/shared/element.h"
#include "pipeline/steps/detect/survey.h"

enum { BOXES, SCORES, CLASSES, COUNT, PORT_COUNT };
enum { ORDER_XYXY, ORDER_YXYX, ORDER_XYWH, ORDER_CXCYWH };
enum { UNITS_TENSOR, UNITS_FRACTIONS, UNITS_IMAGE };

static const char *const order_names[] = {"xyxy", "yxyx", "xywh", "cxcywh", NULL};
static const char *const unit_names[] = {"tensor", "fractions", "image", NULL};

typedef struct settings {
  detector_settings_t common;
  const tree_t *labels;
  int first_class;
  int order;
  int units;
} settings_t;

/* `shapes` goes by the ports, and has NULL for one that is not connected. */
static pipeline_status_t check_shapes(const step_t *step, const shape_t *const *shapes,
                                      pipeline_error_t *error) {
  const shape_t *boxes = shapes[BOXES];
  if (!boxes->rank || boxes->dims[boxes->rank - 1] != 4) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "'boxes' must be Nx4, not %s; 'slice' can take four columns of a table",
                     shape_text(boxes).text);
  }
  const int64_t rows = shape_elements(boxes) / 4;
  const int64_t columns = shapes[CLASSES] ? 1 : (int64_t)step->words.count;
  const int64_t wanted[] = {[SCORES] = rows * columns, [CLASSES] = rows, [COUNT] = 1};
  for (int port = SCORES; port < PORT_COUNT; port++) {
    if (!shapes[port] || shape_elements(shapes[port]) == wanted[port]) continue;
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "'boxes' is %s, so '%s' must have %lld numbers%s, "
                     "but it is %s",
                     shape_text(boxes).text, step->type->inputs[port].name, (long long)wanted[port],
                     port == SCORES && columns > 1 ? " unless 'classes' is given" : "",
                     shape_text(shapes[port]).text);
  }
  return PIPELINE_OK;
}

static double number_at(const cell_t *cell, int64_t index) {
  const tensor_cell_t *tensor = cell->tensor;
  if (dtype_is_float(tensor->dtype)) return load_float(tensor->host, tensor->dtype, (int32_t)index);
  return (double)load_integer(tensor->host, tensor->dtype, (int32_t)index);
}

typedef struct row {
  float sides[4];
  double score;
  double class_number;
} row_t;

static row_t read_row(const detector_t *detector, int64_t index) {
  const cell_t *const *in = detector->call->in;
  row_t row = {.score = -INFINITY};
  for (int i = 0; i < 4; i++) row.sides[i] = (float)number_at(in[BOXES], 4 * index + i);
  if (in[CLASSES]) {
    row.score = number_at(in[SCORES], index);
    row.class_number = number_at(in[CLASSES], index);
  }
  const int32_t classes = in[CLASSES] ? 0 : detector_class_count(detector);
  for (int32_t i = 0; i < classes; i++) {
    const double score = number_at(in[SCORES], index * classes + i);
    if (!(score > row.score)) continue;
    row.score = score;
    row.class_number = i;
  }
  return row;
}

static box_t box_in_order(const float *at, int order) {
  switch (order) {
    case ORDER_YXYX:
      return (box_t){at[1], at[0], at[3], at[2]};
    case ORDER_XYWH:
      return (box_t){at[0], at[1], (double)at[0] + at[2], (double)at[1] + at[3]};
    case ORDER_CXCYWH:
      return box_around((point_t){at[0], at[1]}, at[2], at[3]);
    default:
      return (box_t){at[0], at[1], at[2], at[3]};
  }
}

/* A model that is told the image's size knows nothing of padding, so its boxes span the content. */
static box_t box_in_frame(const frame_t *frame, box_t box, int units) {
  if (units != UNITS_IMAGE) return units == UNITS_TENSOR ? box : box_scaled(box, frame_size(frame));
  const box_t content = frame->content;
  box = box_scaled(box,
                   (point_t){frame->width / frame->view.width, frame->height / frame->view.height});
  return (box_t){content.left + box.left, content.top + box.top, content.left + box.right,
                 content.top + box.bottom};
}

/* Padding may have a score of -1, so only scores above 1 count against a model. */
static pipeline_status_t check_numbers(const detector_t *detector, int64_t rows,
                                       pipeline_error_t *error) {
  const settings_t *settings = detector->settings;
  survey_t survey = {0};
  for (int64_t i = 0; i < rows; i++) {
    const row_t row = read_row(detector, i);
    if (row.score > 0) survey_note(&survey, (fields_t){row.sides, 1}, row.score);
  }
  const char *fault = NULL;
  if (settings->order <= ORDER_YXYX && survey_many(&survey, survey.backwards)) {
    fault = "are not two corners; set 'order' to cxcywh or xywh";
  } else if (settings->units == UNITS_FRACTIONS && survey_finds_pixels(&survey)) {
    fault = "are in pixels, not from 0 to 1; set 'units' to tensor or image";
  } else if (settings->units != UNITS_FRACTIONS && survey_finds_fractions(&survey)) {
    fault = "run from 0 to 1, not in pixels; set 'units: fractions'";
  }
  return fault ? error_set(error, PIPELINE_BAD_CONFIG, "the model's boxes %s", fault)
               : survey_expect_probabilities(&survey, error);
}

static pipeline_status_t count_rows(const step_call_t *call, int64_t *rows,
                                    pipeline_error_t *error) {
  const shape_t *shapes[PORT_COUNT];
  for (int i = 0; i < PORT_COUNT; i++) shapes[i] = call->in[i] ? &call->in[i]->tensor->shape : NULL;
  const pipeline_status_t status = check_shapes(call->step, shapes, error);
  *rows = shape_elements(shapes[BOXES]) / 4;
  if (status || !call->in[COUNT]) return status;
  const double count = number_at(call->in[COUNT], 0);
  if (!(count >= 0 && count <= (double)*rows && count == floor(count))) {
    return error_set(error, PIPELINE_BAD_CONFIG, "'count' is %g, but there are %lld boxes", count,
                     (long long)*rows);
  }
  *rows = (int64_t)count;
  return PIPELINE_OK;
}

static pipeline_status_t decode(detector_t *detector, pipeline_error_t *error) {
  const settings_t *settings = detector->settings;
  int64_t rows = 0;
  pipeline_status_t status = count_rows(detector->call, &rows, error);
  if (!status) status = check_numbers(detector, rows, error);
  for (int64_t i = 0; i < rows && !status; i++) {
    const row_t row = read_row(detector, i);
    candidate_t candidate = {.box = box_in_frame(&detector->frame,
                                                 box_in_order(row.sides, settings->order),
                                                 settings->units)};
    if (!detector_wants(detector, row.score) || !box_has_area(candidate.box)) continue;
    status = detector_read_class(detector, row.class_number, settings->first_class,
                                 &candidate.class_index, error);
    if (status == PIPELINE_OK) {
      detector_offer(detector, row.score, candidate);
    } else {
      error_append(error, "; check 'classes', 'labels' and 'first_class'");
    }
  }
  return status;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  detector_t detector = {call->step, call->settings, call->in[BOXES]->tensor->frame, .call = call};
  const pipeline_status_t status = frame_expect(&detector.frame, error);
  return detector_finish(&detector, status ? status : decode(&detector, error), error);
}

static pipeline_status_t configure(const step_t *step, void *settings, const tree_t *tree,
                                   pipeline_error_t *error) {
  (void)settings;
  const step_rule_t rule = {!step->inputs[CLASSES], {"first_class"}, "with the input 'classes'"};
  return step_check_rules(tree, &rule, 1, error);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const pipeline_status_t status =
      detector_load_labels(loader, step, ((const settings_t *)step->settings)->labels);
  if (status != PIPELINE_OK) return status;
  const shape_t *shapes[PORT_COUNT];
  for (int i = 0; i < PORT_COUNT; i++) {
    shapes[i] = step->inputs[i] ? &step->inputs[i]->example : NULL;
    if (shapes[i] && shapes[i]->rank < 0) return PIPELINE_OK;
  }
  return tree_locate(tree_get(tree, "from"), check_shapes(step, shapes, loader->error),
                     loader->error);
}

static const param_t params[] = {
    DETECTOR_PARAMS,
    {PARAM(settings_t, labels, PARAM_TREE), .required = true, .fixed = true},
    {PARAM(settings_t, first_class, PARAM_INTEGER), 0, ITEM_LIMIT, .fixed = true},
    {PARAM(settings_t, order, PARAM_CHOICE), .choices = order_names, .fixed = true},
    {PARAM(settings_t, units, PARAM_CHOICE), .choices = unit_names, .fixed = true},
    {0},
};

const step_type_t plain_boxes_step = {
    .name = "plain_boxes",
    .inputs = {{"boxes", KIND_TENSOR},
               {"scores", KIND_TENSOR},
               {"classes", KIND_TENSOR, .optional = true},
               {"count", KIND_TENSOR, .optional = true}},
    .outputs = LABELLED_OUTPUTS,
    .makes_set = true,
    .params = params,
    .defaults = &(const settings_t){DETECTOR_DEFAULTS(decode, 0.5)},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .prepare = prepare,
    .run = run,
};
