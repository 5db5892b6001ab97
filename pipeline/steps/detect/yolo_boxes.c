/* The YOLO family. An export either has decoded its boxes into one table, or leaves a grid for each
 * stride, which needs the anchors. Each box gets its best class. */
#include "pipeline/steps/detect/detector.h"

enum { V4, V5, V8 };
enum { BOX_FIELDS = 4 };

typedef struct settings {
  detector_settings_t common;
  int layout;
  const tree_t *labels;
  bool normalized;
  numbers_t anchors;
  numbers_t scale_xy;
  bool logits;
  bool logits_given;
} settings_t;

/* Numbers that lie `step` apart. */
typedef struct fields {
  const float *first;
  int64_t step;
} fields_t;

static double field(fields_t fields, int64_t index) {
  return fields.first[index * fields.step];
}

static int32_t class_count(const detector_t *detector) {
  return (int32_t)detector->step->words.count;
}

/* The classes' scores start at field `first`. NaN never wins. */
static int32_t best_class(const detector_t *detector, fields_t fields, int first) {
  int32_t best = 0;
  double highest = -INFINITY;
  for (int32_t i = 0; i < class_count(detector); i++) {
    if (!(field(fields, first + i) > highest)) continue;
    best = i;
    highest = field(fields, first + i);
  }
  return best;
}

/* ---- Decoded boxes --------------------------------------------------------------------------- */

static void offer_row(detector_t *detector, fields_t row) {
  const settings_t *settings = detector->settings;
  const int first_class = BOX_FIELDS + (settings->layout != V8);
  const double objectness = settings->layout == V8 ? 1 : field(row, BOX_FIELDS);
  if (!detector_wants(detector, objectness)) return;
  const int32_t best = best_class(detector, row, first_class);
  const double score = objectness * field(row, first_class + best);
  if (!detector_wants(detector, score)) return;
  const point_t unit = settings->normalized
                           ? (point_t){detector->frame.width, detector->frame.height}
                           : (point_t){1, 1};
  const point_t centre = {field(row, 0) * unit.x, field(row, 1) * unit.y};
  detector_offer(
      detector, score,
      (candidate_t){.box = box_around(centre, field(row, 2) * unit.x, field(row, 3) * unit.y),
                    best});
}

/* Decodes a head that is a table of boxes, with a box to each row or to each column. False if it is
 * neither. Where both fit, v8's boxes are taken to be columns. */
static bool decode_table(detector_t *detector, const head_t *head) {
  const bool v8 = ((const settings_t *)detector->settings)->layout == V8;
  const int32_t fields = BOX_FIELDS + !v8 + class_count(detector);
  const bool down = head->rows == fields && (v8 || head->columns != fields);
  if (shape_span(&head->shape, 0, head->shape.rank - 2) != 1 ||
      (!down && head->columns != fields)) {
    return false;
  }
  for (int64_t i = 0; !detector->checks_only && i < (down ? head->columns : head->rows); i++) {
    offer_row(detector,
              down ? (fields_t){head->data + i, head->columns} : (fields_t){head_row(head, i), 1});
  }
  return true;
}

/* Decodes two heads: corners from 0 to 1 in one, and finished scores in the other. False if the
 * heads are not such a pair. */
static bool decode_pair(detector_t *detector) {
  const head_t *heads = detector->heads;
  const bool swapped = heads[0].columns != BOX_FIELDS || heads[1].shape.rank > heads[0].shape.rank;
  const head_t *boxes = &heads[swapped];
  const head_t *scores = &heads[!swapped];
  if (detector->head_count != 2 || boxes->rows != scores->rows || boxes->columns != BOX_FIELDS ||
      scores->columns != class_count(detector)) {
    return false;
  }
  const point_t size = {detector->frame.width, detector->frame.height};
  for (int64_t row = 0; !detector->checks_only && row < boxes->rows; row++) {
    const int32_t best = best_class(detector, (fields_t){head_row(scores, row), 1}, 0);
    const float score = head_row(scores, row)[best];
    const float *sides = head_row(boxes, row);
    if (!detector_wants(detector, score)) continue;
    const box_t box = {sides[0] * size.x, sides[1] * size.y, sides[2] * size.x, sides[3] * size.y};
    detector_offer(detector, score, (candidate_t){.box = box, best});
  }
  return true;
}

static pipeline_status_t decode_finished(detector_t *detector, pipeline_error_t *error) {
  const int layout = ((const settings_t *)detector->settings)->layout;
  const int32_t classes = class_count(detector);
  if (layout == V4 && decode_pair(detector)) return PIPELINE_OK;
  /* Some exports give their grids or masks too. */
  for (size_t i = 0; i < detector->head_count; i++) {
    if (detector->heads[i].shape.rank <= 3 && decode_table(detector, &detector->heads[i])) {
      return PIPELINE_OK;
    }
  }
  if (layout == V8) {
    return detector_refuse(detector, error, "1x%dxN for 'layout: v8' and its %d labels",
                           BOX_FIELDS + classes, classes);
  }
  (void)detector_refuse(detector, error, "1xNx%d for its %d labels", BOX_FIELDS + 1 + classes,
                        classes);
  if (layout == V4) error_append(error, ", or 1xNx1x4 with 1xNx%d", classes);
  error_append(error, ", or grids if it is given 'anchors'");
  return PIPELINE_BAD_CONFIG;
}

/* ---- Grids ----------------------------------------------------------------------------------- */

typedef struct yolo_grid {
  ranked_t rank; /* The finest comes first. */
  const float *data;
  int32_t height;
  int32_t width;
  int64_t cell_step;
  int64_t anchor_step;
  int64_t field_step;
  bool logits;
  int stride;
} yolo_grid_t;

/* The stride that makes a grid of this size, or 0. */
static int stride_for(const frame_t *frame, int32_t height, int32_t width) {
  for (int stride = 2; stride <= 256; stride *= 2) {
    if (divide_up(frame->height, stride) == height && divide_up(frame->width, stride) == width) {
      return stride;
    }
  }
  return 0;
}

static bool read_grid(const detector_t *detector, const head_t *head, int32_t anchors,
                      yolo_grid_t *grid) {
  const settings_t *settings = detector->settings;
  const int32_t fields = BOX_FIELDS + 1 + class_count(detector);
  const int32_t *dims = head->shape.dims;
  const int64_t cells = shape_elements(&head->shape) / anchors / fields;
  /* The ONNX Model Zoo's v4 is the one whose scores have been through their sigmoids. */
  const struct {
    shape_t shape;
    yolo_grid_t grid;
  } forms[] = {
      {{5, {1, -1, -1, anchors, fields}},
       {.height = dims[1], dims[2], anchors * fields, fields, 1, settings->layout == V5}},
      {{5, {1, anchors, -1, -1, fields}},
       {.height = dims[2], dims[3], fields, cells * fields, 1, true}},
      {{4, {1, anchors * fields, -1, -1}},
       {.height = dims[2], dims[3], 1, cells * fields, cells, true}},
      {{4, {1, -1, -1, anchors * fields}},
       {.height = dims[1], dims[2], anchors * fields, fields, 1, true}},
  };
  for (size_t i = 0; i < COUNT_OF(forms); i++) {
    /* A grid as small as its anchors fits both of the first two, of which v5's is the second. */
    const size_t form = (i + (settings->layout == V5)) % COUNT_OF(forms);
    *grid = forms[form].grid;
    grid->stride = stride_for(&detector->frame, grid->height, grid->width);
    if (!grid->stride || !shape_matches(&forms[form].shape, &head->shape)) continue;
    grid->rank = (ranked_t){(double)cells, head - detector->heads};
    grid->data = head->data;
    if (settings->logits_given) grid->logits = settings->logits;
    return true;
  }
  return false;
}

static void offer_anchor(detector_t *detector, const yolo_grid_t *grid, fields_t fields,
                         int32_t cell, const double *anchor, double scale_xy) {
  const bool v5 = ((const settings_t *)detector->settings)->layout == V5;
  const double objectness =
      grid->logits ? sigmoid(field(fields, BOX_FIELDS)) : field(fields, BOX_FIELDS);
  if (!detector_wants(detector, objectness)) return;
  const int32_t best = best_class(detector, fields, BOX_FIELDS + 1);
  const double given = field(fields, BOX_FIELDS + 1 + best);
  const double score = objectness * (grid->logits ? sigmoid(given) : given);
  if (!detector_wants(detector, score)) return;
  const int32_t place[] = {cell % grid->width, cell / grid->width};
  double centre[2];
  double size[2];
  for (int axis = 0; axis < 2; axis++) {
    const double growth = field(fields, 2 + axis);
    centre[axis] =
        ((sigmoid(field(fields, axis)) - 0.5) * scale_xy + 0.5 + place[axis]) * grid->stride;
    size[axis] = anchor[axis] * (v5 ? pow(2 * sigmoid(growth), 2) : exp(growth));
  }
  detector_offer(
      detector, score,
      (candidate_t){.box = box_around((point_t){centre[0], centre[1]}, size[0], size[1]), best});
}

static pipeline_status_t decode_grids(detector_t *detector, pipeline_error_t *error) {
  const settings_t *settings = detector->settings;
  const size_t count = detector->head_count;
  const int32_t anchors = (int32_t)(settings->anchors.count / 2 / count);
  yolo_grid_t grids[STEP_INPUT_LIMIT];
  for (size_t i = 0; i < count; i++) {
    if (read_grid(detector, &detector->heads[i], anchors, &grids[i])) continue;
    return detector_refuse(detector, error,
                           "grids of 1xAxHxWxF, 1xHxWxAxF, 1x(A*F)xHxW or 1xHxWx(A*F), where its "
                           "'anchors' make A %d and its labels make F %d",
                           anchors, BOX_FIELDS + 1 + class_count(detector));
  }
  sort_by_score(grids, count, sizeof *grids);
  for (size_t level = 0; level < count && !detector->checks_only; level++) {
    const yolo_grid_t *grid = &grids[level];
    const double scale_xy = settings->scale_xy.at[level % settings->scale_xy.count];
    for (int32_t i = 0; i < grid->height * grid->width * anchors; i++) {
      const float *first =
          grid->data + i / anchors * grid->cell_step + i % anchors * grid->anchor_step;
      offer_anchor(detector, grid, (fields_t){first, grid->field_step}, i / anchors,
                   settings->anchors.at + 2 * (level * anchors + i % anchors), scale_xy);
    }
  }
  return PIPELINE_OK;
}

/* ---- The step -------------------------------------------------------------------------------- */

static pipeline_status_t decode(detector_t *detector, pipeline_error_t *error) {
  return (((const settings_t *)detector->settings)->anchors.count ? decode_grids : decode_finished)(
      detector, error);
}

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  settings_t *settings = own;
  const size_t anchors = settings->anchors.count;
  if (!settings->scale_xy.count) {
    settings->scale_xy = (numbers_t){1, {settings->layout == V5 ? 2 : 1}};
  }
  settings->logits_given = tree_get(tree, "logits");
  const step_rule_t rules[] = {
      {settings->layout == V8, {"anchors"}, "to v4 and v5"},
      {anchors % (2 * step->input_count),
       {"anchors"},
       "as widths and heights, equally many for each grid that the step reads"},
      {!anchors, {"scale_xy", "logits"}, "with 'anchors'"},
      {anchors, {"normalized"}, "without 'anchors'"},
      {settings->scale_xy.count != 1 && settings->scale_xy.count != step->input_count,
       {"scale_xy"},
       "as one number, or one for each grid"},
  };
  return step_check_rules(tree, rules, COUNT_OF(rules), error);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const tree_t *labels = ((const settings_t *)step->settings)->labels;
  return detector_prepare_labelled(loader, step, tree, labels);
}

static const char *const layouts[] = {"v4", "v5", "v8", NULL};

static const param_t params[] = {
    DETECTOR_PARAMS,
    {PARAM(settings_t, layout, PARAM_CHOICE), .choices = layouts, .required = true, .fixed = true},
    {PARAM(settings_t, labels, PARAM_TREE), .required = true, .fixed = true},
    {PARAM(settings_t, normalized, PARAM_FLAG), .fixed = true},
    {PARAM(settings_t, anchors, PARAM_NUMBERS), 0.001, SIDE_LIMIT, .fixed = true},
    {PARAM(settings_t, scale_xy, PARAM_NUMBERS), 1, 2, .fixed = true},
    {PARAM(settings_t, logits, PARAM_FLAG), .fixed = true},
    {0},
};

const step_type_t yolo_boxes_step = {
    .name = "yolo_boxes",
    .reading = READS_HEADS,
    .inputs = {{"heads", KIND_TENSOR}},
    .outputs = LABELLED_OUTPUTS,
    .makes_set = true,
    .params = params,
    .defaults = &(const settings_t){DETECTOR_DEFAULTS(decode, 0.25)},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .prepare = prepare,
    .run = detector_run,
};
