/* Tells when a model's metadata or numbers contradict the layout that a config chose, and which
 * layout is likely. The metadata is what Ultralytics' exporter writes. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "pipeline/steps/detect/yolo.h"

static yolo_layout_t layout_of(const step_t *step) {
  return ((const yolo_settings_t *)step->settings)->layout;
}

static bool has_row_for_each_cell(const detector_t *detector, int64_t rows) {
  return rows == detector_cells(detector, &three_strides) ||
         rows == detector_cells(detector, &four_strides);
}

static bool has_rows_for_anchors(const detector_t *detector, int64_t rows) {
  enum { USUAL_ANCHORS = 3 };
  return rows % USUAL_ANCHORS == 0 && has_row_for_each_cell(detector, rows / USUAL_ANCHORS);
}

/* ---- Metadata -------------------------------------------------------------------------------- */

/* "" if the model has no such entry, or if the step does not read a model's output as it is. */
static const char *metadata(const step_t *step, const char *key) {
  const step_t *producer = step->inputs[0]->producer;
  const char *text =
      producer && producer->model ? graph_metadata(producer->model->graph, key) : NULL;
  return text ? text : "";
}

/* `kpt_shape` is "[17, 3]". */
int yolo_stated_keypoints(const step_t *step) {
  const char *text = metadata(step, "kpt_shape");
  return (int)clamp_int(strtol(text + strspn(text, "[( "), NULL, 10), 0, INT32_MAX);
}

/* 0 if none are stated. */
static int32_t stated_classes(const step_t *step) {
  return (int32_t)text_numbered_entries(metadata(step, "names"));
}

/* -1 if none is stated. */
static int stated_task(const step_t *step) {
  static const char *const names[] = {"detect", "pose", "obb", "segment"};
  for (int task = 0; task < (int)COUNT_OF(names); task++) {
    if (strcmp(metadata(step, "task"), names[task]) == 0) return task;
  }
  return yolo_stated_keypoints(step) ? TASK_POSE : -1;
}

/* An export with its own NMS has the rows of an end-to-end one. */
static bool states_end_to_end(const step_t *step) {
  return strcasecmp(metadata(step, "end2end"), "true") == 0 ||
         strstr(metadata(step, "args"), "'nms': True");
}

pipeline_status_t yolo_check_metadata(const step_t *step, pipeline_error_t *error) {
  const yolo_layout_t layout = layout_of(step);
  const int task = stated_task(step);
  const bool end_to_end = states_end_to_end(step);
  const bool wrong_task = task >= 0 && task != (int)yolo_task(layout);
  if (wrong_task || (end_to_end && layout < YOLO_END_TO_END && layout != YOLO_RT_DETR)) {
    const shape_t *shape = &step->inputs[0]->example;
    const bool has_box_columns = shape->rank == 3 && shape->dims[2] > shape->dims[1];
    const int family =
        end_to_end || (layout >= YOLO_END_TO_END && !has_box_columns) ? YOLO_END_TO_END : YOLO_V8;
    static const char *const gives[] = {"plain boxes", "poses", "slanted boxes", "masks"};
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "the model's metadata says that it gives %s%s, which 'layout: %s' would "
                     "misread; use 'layout: %s'",
                     gives[max_int(task, 0)], end_to_end ? " end to end" : "",
                     yolo_layout_names[layout], yolo_layout_names[family + max_int(task, 0)]);
  }
  /* The other layouts' shapes count the labels, and a model's own list may be out of date. But one
   * label too few makes v8's table as long as v5's, and one too many the reverse. */
  const int64_t surplus = (int64_t)step->words.count - stated_classes(step);
  const bool misleads = layout >= YOLO_END_TO_END ? surplus != 0
                        : layout <= YOLO_X        ? surplus == -1 && task >= 0
                                                  : surplus == 1 && task < 0;
  if (!stated_classes(step) || !misleads) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "there are %zu labels, but the model's metadata names %d classes; use 'labels: "
                   "{metadata: names}', or list as many",
                   step->words.count, stated_classes(step));
}

/* ---- Shapes ---------------------------------------------------------------------------------- */

/* NULL if the head's shape suggests none. */
static const char *layout_for_shape(const detector_t *detector, const head_t *head) {
  const int32_t classes = detector_class_count(detector);
  if (head->shape.rank > 3) return NULL;
  if (head->columns == CLASS_FIELD + classes && head->rows > head->columns) {
    if (has_row_for_each_cell(detector, head->rows)) return "yolox";
    if (has_rows_for_anchors(detector, head->rows)) return "v5";
  }
  if (has_row_for_each_cell(detector, head->columns)) {
    const int64_t more = head->rows - BOX_FIELDS - classes;
    if (more > 1 && detector->head_count > 1) return "v8_seg";
    return more == 0 ? "v8" : more == 1 ? "v8_obb" : more == 17 * 3 ? "v8_pose" : NULL;
  }
  if (head->columns == CLASSED_FIELDS) return "end_to_end";
  if (head->columns != BOX_FIELDS + classes) return NULL;
  return has_row_for_each_cell(detector, head->rows) ? "v8" : "rt_detr";
}

void yolo_suggest_layout(const detector_t *detector, pipeline_error_t *error) {
  const int32_t stated = stated_classes(detector->step);
  if (stated && stated != detector_class_count(detector)) {
    error_append(error, "; the model's metadata names %d classes", stated);
    return;
  }
  for (size_t i = 0; i < detector->head_count; i++) {
    const char *name = layout_for_shape(detector, &detector->heads[i]);
    if (!name || strcmp(name, yolo_layout_names[layout_of(detector->step)]) == 0) continue;
    error_append(error, "; that shape suggests 'layout: %s'", name);
    return;
  }
}

/* ---- Numbers --------------------------------------------------------------------------------- */

bool yolo_rows_name_classes(const yolo_table_t *table) {
  for (int64_t i = 0; i < table->rows; i++) {
    const double number = field(yolo_row(table, i), CLASS_FIELD);
    if (number != floor(number)) return false;
  }
  return true;
}

#define contradiction(error, ...) error_set(error, PIPELINE_BAD_CONFIG, __VA_ARGS__)

static pipeline_status_t check_units(const detector_t *detector, const yolo_table_t *table,
                                     const survey_t *survey, pipeline_error_t *error) {
  const yolo_settings_t *settings = detector->settings;
  if (settings->layout == YOLO_X) {
    if (!survey_many(survey, survey->past_offsets)) return PIPELINE_OK;
    return contradiction(error,
                         "the model's boxes are in pixels, not offsets from their cells, so it "
                         "decodes them itself; use 'layout: v5'");
  }
  /* Offsets look like fractions but for their sizes, which are logarithms. */
  const bool offsets = settings->normalized
                           ? survey->negative_sizes
                           : survey->rows && !survey->past_offsets &&
                                 (survey->negative_sizes || !survey->past_fractions);
  if (offsets && settings->layout <= YOLO_V5 && has_row_for_each_cell(detector, table->rows)) {
    return contradiction(error,
                         "the model's boxes look like offsets from their cells, as YOLOX gives "
                         "them; use 'layout: yolox'%s",
                         survey->negative_sizes || survey->past_corner
                             ? ""
                             : ", or 'normalized: true' if they run from 0 to 1");
  }
  if (settings->normalized && survey_finds_pixels(survey)) {
    return contradiction(error, "the model's boxes are in pixels, not from 0 to 1; %s",
                         settings->layout != YOLO_RT_DETR  ? "leave out 'normalized'"
                         : table->fields == CLASSED_FIELDS ? "use 'layout: end_to_end'"
                                                           : "use 'layout: v8'");
  }
  if (settings->normalized || !survey_finds_fractions(survey)) return PIPELINE_OK;
  return contradiction(error,
                       "the model's boxes run from 0 to 1, not in pixels; set 'normalized: true', "
                       "or for RT-DETR use 'layout: rt_detr'");
}

static pipeline_status_t check_end_to_end(const detector_t *detector, const yolo_table_t *table,
                                          const survey_t *survey, pipeline_error_t *error) {
  if (survey_many(survey, survey->above_one)) {
    return contradiction(error,
                         "the model gives %g where a score is due, so its columns are not box, "
                         "score and class; 'slice' them apart for 'plain_boxes'",
                         survey->odd_score);
  }
  for (int64_t i = 0; i < table->rows; i++) {
    const double number = field(yolo_row(table, i), CLASS_FIELD);
    if (!isfinite(number) || number == floor(number)) continue;
    return contradiction(error,
                         "the model gives %g where a class's number is due, so it is not end to "
                         "end; try 'layout: %s'",
                         number, has_row_for_each_cell(detector, table->rows) ? "yolox" : "v5");
  }
  if (yolo_task(layout_of(detector->step)) != TASK_OBB && survey_many(survey, survey->backwards)) {
    return contradiction(
        error, "the model's boxes are not two corners; use %s",
        survey_finds_fractions(survey) ? "'layout: rt_detr'" : "'plain_boxes' with their 'order'");
  }
  return check_units(detector, table, survey, error);
}

pipeline_status_t yolo_check_numbers(const detector_t *detector, const yolo_table_t *table,
                                     const survey_t *survey, pipeline_error_t *error) {
  const yolo_layout_t layout = layout_of(detector->step);
  if (layout >= YOLO_END_TO_END) return check_end_to_end(detector, table, survey, error);
  const bool is_of_grids =
      has_row_for_each_cell(detector, table->rows) || has_rows_for_anchors(detector, table->rows);
  if (layout != YOLO_RT_DETR && table->fields == CLASSED_FIELDS && !is_of_grids && survey->rows &&
      !survey->backwards && yolo_rows_name_classes(table)) {
    return contradiction(error,
                         "the model's rows are two corners, a score and a class, which 'layout: "
                         "%s' would misread; use 'layout: end_to_end'",
                         yolo_layout_names[layout]);
  }
  const pipeline_status_t status = survey_expect_probabilities(survey, error);
  return status ? status : check_units(detector, table, survey, error);
}
