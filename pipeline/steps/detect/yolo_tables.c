/* The YOLO exports that have decoded their boxes into a table. A row has a box; then either a score
 * for each class, perhaps after an objectness, or one score and its class; and then what its task
 * adds. */
#include "pipeline/steps/detect/yolo.h"

/* How the rows of one table are read. */
typedef struct form {
  yolo_task_t task;
  bool has_objectness;
  bool names_class;
  int32_t plain_fields; /* Those before the task's own. */
  point_t unit;
} form_t;

static form_t form_of(const detector_t *detector, bool names_class) {
  const yolo_settings_t *settings = detector->settings;
  const bool has_objectness = settings->layout <= YOLO_V5;
  return (form_t){
      yolo_task(settings->layout), has_objectness, names_class,
      names_class ? CLASSED_FIELDS : BOX_FIELDS + has_objectness + detector_class_count(detector),
      settings->normalized ? frame_size(&detector->frame) : (point_t){1, 1}};
}

/* ---- Finding the table ----------------------------------------------------------------------- */

/* Without a count, keypoints are known only if just one of two and three numbers to each fits. */
static bool fit_keypoints(detector_t *detector, int32_t numbers) {
  int32_t count = ((const yolo_settings_t *)detector->settings)->keypoints;
  if (!count) count = yolo_stated_keypoints(detector->step);
  if (!count && numbers % 6) count = numbers / (numbers % 3 ? 2 : 3);
  if (count < 1 || count > MOST_LANDMARKS || (numbers != 2 * count && numbers != 3 * count)) {
    return false;
  }
  detector->landmark_count = count;
  detector->has_visibility = numbers == 3 * count;
  return true;
}

/* There is a weight for each of the prototypes, which are 1xPxHxW or 1xHxWxP. */
static bool fit_mask_weights(detector_t *detector, int32_t numbers) {
  for (const head_t *head = detector->heads; head < detector->heads + detector->head_count;
       head++) {
    if (head->shape.rank != 4 || (head->shape.dims[1] != numbers && head->columns != numbers)) {
      continue;
    }
    detector->mask_weight_count = numbers;
    return true;
  }
  return false;
}

/* Whether rows of so many fields suit the form. If so, the detector knows what the task adds. */
static bool fit_fields(detector_t *detector, const form_t *form, int64_t fields) {
  const int32_t more = (int32_t)(fields - form->plain_fields);
  if (form->task == TASK_POSE) return fit_keypoints(detector, more);
  if (form->task == TASK_SEGMENT) return fit_mask_weights(detector, more);
  return more == (form->task == TASK_OBB);
}

/* Finds a head with a box to each row or to each column; some exports give their grids too. Where
 * both ways fit, v8's boxes are taken to be columns. Rows that name their class are never so. */
static bool find_table(detector_t *detector, const form_t *form, yolo_table_t *out) {
  const yolo_layout_t layout = ((const yolo_settings_t *)detector->settings)->layout;
  for (size_t i = 0; i < detector->head_count; i++) {
    const head_t *head = &detector->heads[i];
    if (head->shape.rank > 3 || shape_span(&head->shape, 0, head->shape.rank - 2) != 1) continue;
    const yolo_table_t ways[] = {
        {i, head->rows, head->columns, head->data, head->columns, 1},
        {i, head->columns, (int32_t)head->rows, head->data, 1, head->columns},
    };
    for (int k = 0; k < (form->names_class ? 1 : 2); k++) {
      *out = ways[k ^ (yolo_family(layout) == YOLO_V8)];
      if (fit_fields(detector, form, out->fields)) return true;
    }
  }
  return false;
}

static pipeline_status_t refuse_heads(const detector_t *detector, pipeline_error_t *error) {
  static const char *const additions[] = {
      [TASK_POSE] = "2 or 3 numbers for each keypoint, whose number 'keypoints' can give",
      [TASK_OBB] = "1, the angle",
      [TASK_SEGMENT] = "the number of prototypes, which it must read too, as 1xMxHxW",
  };
  const yolo_layout_t layout = ((const yolo_settings_t *)detector->settings)->layout;
  const int32_t classes = detector_class_count(detector);
  const char *name = yolo_layout_names[layout];
  const bool adds = yolo_task(layout) != TASK_DETECT;
  detector_describe(detector, error);
  if (yolo_family(layout) == YOLO_V8) {
    error_append(error, adds ? "1x(%d+M)xN" : "1x%dxN", BOX_FIELDS + classes);
    error_append(error, " for 'layout: %s' and its %d labels", name, classes);
  } else if (yolo_family(layout) == YOLO_END_TO_END) {
    error_append(error, "1xNx%s for 'layout: %s'", adds ? "(6+M)" : "6", name);
  } else if (layout == YOLO_RT_DETR) {
    error_append(error, "1xNx6, or 1xNx%d for its %d labels", BOX_FIELDS + classes, classes);
  } else {
    error_append(error, "1xNx%d for its %d labels", BOX_FIELDS + 1 + classes, classes);
    if (layout == YOLO_V4) error_append(error, ", or 1xNx1x4 with 1xNx%d", classes);
    error_append(error, ", or grids if it is given 'anchors'");
  }
  if (adds) error_append(error, ", where M is %s", additions[yolo_task(layout)]);
  yolo_suggest_layout(detector, error);
  return PIPELINE_BAD_CONFIG;
}

/* ---- Reading it ------------------------------------------------------------------------------ */

static candidate_t candidate_of(const detector_t *detector, const form_t *form, fields_t row) {
  const yolo_layout_t layout = ((const yolo_settings_t *)detector->settings)->layout;
  const bool has_corners = yolo_family(layout) == YOLO_END_TO_END && form->task != TASK_OBB;
  const box_t box =
      has_corners
          ? (box_t){field(row, 0), field(row, 1), field(row, 2), field(row, 3)}
          : box_around((point_t){field(row, 0), field(row, 1)}, field(row, 2), field(row, 3));
  candidate_t candidate = {.box = box_scaled(box, form->unit), .scale = form->unit};
  if (form->task == TASK_POSE) candidate.landmarks = fields_from(row, form->plain_fields);
  if (form->task == TASK_SEGMENT) candidate.mask_weights = fields_from(row, form->plain_fields);
  if (form->task == TASK_OBB) candidate.angle = field(row, form->plain_fields);
  return candidate;
}

static void offer_best_classes(detector_t *detector, const form_t *form, const yolo_table_t *table,
                               survey_t *survey) {
  for (int64_t i = 0; i < table->rows; i++) {
    const fields_t row = yolo_row(table, i);
    const double objectness = form->has_objectness ? field(row, BOX_FIELDS) : 1;
    if (!detector_wants(detector, objectness)) continue;
    const fields_t scores = fields_from(row, BOX_FIELDS + form->has_objectness);
    const int32_t best = best_field(scores, detector_class_count(detector));
    const double score = objectness * field(scores, best);
    if (!detector_wants(detector, score)) continue;
    survey_note(survey, row, score);
    candidate_t candidate = candidate_of(detector, form, row);
    candidate.class_index = best;
    detector_offer(detector, score, candidate);
  }
}

static pipeline_status_t offer_named_classes(detector_t *detector, const form_t *form,
                                             const yolo_table_t *table, pipeline_error_t *error) {
  for (int64_t i = 0; i < table->rows; i++) {
    const fields_t row = yolo_row(table, i);
    const double number = field(row, CLASS_FIELD);
    if (!detector_wants(detector, field(row, BOX_FIELDS)) || !isfinite(number)) continue;
    candidate_t candidate = candidate_of(detector, form, row);
    if (!box_has_area(candidate.box)) continue;
    const pipeline_status_t status =
        detector_read_class(detector, number, 0, &candidate.class_index, error);
    if (status != PIPELINE_OK) return status;
    detector_offer(detector, field(row, BOX_FIELDS), candidate);
  }
  return PIPELINE_OK;
}

static pipeline_status_t offer_rows(detector_t *detector, const form_t *form,
                                    const yolo_table_t *table, pipeline_error_t *error) {
  survey_t survey = {0};
  const int64_t spacing = form->names_class ? 1 : survey_spacing(table->rows);
  for (int64_t i = 0; i < table->rows; i += spacing) {
    survey_note(&survey, yolo_row(table, i), field(yolo_row(table, i), BOX_FIELDS));
  }
  if (!form->names_class) offer_best_classes(detector, form, table, &survey);
  const pipeline_status_t status = yolo_check_numbers(detector, table, &survey, error);
  return status || !form->names_class ? status : offer_named_classes(detector, form, table, error);
}

/* Finds v4's two heads: corners from 0 to 1 in one, and finished scores in the other. Returns the
 * first, or NULL if the heads are not such a pair. */
static const head_t *find_pair(const detector_t *detector, const head_t **scores) {
  const head_t *heads = detector->heads;
  const bool swapped = heads[0].columns != BOX_FIELDS || heads[1].shape.rank > heads[0].shape.rank;
  const head_t *boxes = &heads[swapped];
  *scores = &heads[!swapped];
  const bool fits = detector->head_count == 2 && boxes->rows == (*scores)->rows &&
                    boxes->columns == BOX_FIELDS &&
                    (*scores)->columns == detector_class_count(detector);
  return fits ? boxes : NULL;
}

static pipeline_status_t offer_pair(detector_t *detector, const head_t *boxes, const head_t *scores,
                                    pipeline_error_t *error) {
  survey_t survey = {0};
  const int64_t spacing = survey_spacing(boxes->rows);
  for (int64_t row = 0; row < boxes->rows; row++) {
    const int32_t best = best_field((fields_t){head_row(scores, row), 1}, scores->columns);
    const float score = head_row(scores, row)[best];
    const float *sides = head_row(boxes, row);
    if (row % spacing == 0) survey_note(&survey, (fields_t){sides, 1}, score);
    if (!detector_wants(detector, score)) continue;
    const box_t box = {sides[0], sides[1], sides[2], sides[3]};
    detector_offer(detector, score,
                   (candidate_t){.box = box_scaled(box, frame_size(&detector->frame)), best});
  }
  if (!survey_finds_pixels(&survey)) return survey_expect_probabilities(&survey, error);
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "the model's boxes are in pixels, not from 0 to 1; use 'plain_boxes'");
}

/* RT-DETR's rows have a score for each class, or in later exports name one. With two classes both
 * are as long, and only the numbers tell. */
static bool rt_detr_names_class(detector_t *detector) {
  const form_t named = form_of(detector, true);
  yolo_table_t table;
  if (!find_table(detector, &named, &table)) return false;
  return detector->checks_only || table.fields != form_of(detector, false).plain_fields ||
         yolo_rows_name_classes(&table);
}

pipeline_status_t yolo_decode_table(detector_t *detector, pipeline_error_t *error) {
  const yolo_layout_t layout = ((const yolo_settings_t *)detector->settings)->layout;
  const head_t *scores = NULL;
  const head_t *boxes = layout == YOLO_V4 ? find_pair(detector, &scores) : NULL;
  if (boxes) {
    return detector->checks_only ? PIPELINE_OK : offer_pair(detector, boxes, scores, error);
  }
  const form_t form = form_of(
      detector, layout == YOLO_RT_DETR ? rt_detr_names_class(detector) : layout >= YOLO_END_TO_END);
  yolo_table_t table;
  if (!find_table(detector, &form, &table)) return refuse_heads(detector, error);
  return detector->checks_only ? PIPELINE_OK : offer_rows(detector, &form, &table, error);
}
