/* What the parts of `yolo_boxes` share. An export either has a table, with a row for each box, or
 * leaves a grid for each stride, which needs the anchors. */
#ifndef TARN_PIPELINE_STEPS_DETECT_YOLO_H
#define TARN_PIPELINE_STEPS_DETECT_YOLO_H

#include "pipeline/steps/detect/survey.h"

typedef enum yolo_layout {
  YOLO_V4,
  YOLO_V5,
  YOLO_X,
  YOLO_RT_DETR,
  /* Each of these two is followed by its other tasks, in the order of yolo_task_t. */
  YOLO_V8,
  YOLO_END_TO_END = YOLO_V8 + 4,
  YOLO_LAYOUT_COUNT = YOLO_END_TO_END + 4,
} yolo_layout_t;

/* What follows a row's box and scores: nothing, keypoints, an angle, or the weights of a mask. */
typedef enum yolo_task { TASK_DETECT, TASK_POSE, TASK_OBB, TASK_SEGMENT } yolo_task_t;

/* The config's names for the layouts, ending with NULL. */
extern const char *const yolo_layout_names[];

static inline yolo_task_t yolo_task(yolo_layout_t layout) {
  return layout < YOLO_V8 ? TASK_DETECT : (layout - YOLO_V8) % (YOLO_END_TO_END - YOLO_V8);
}

/* The layout without its task. */
static inline yolo_layout_t yolo_family(yolo_layout_t layout) {
  return layout - yolo_task(layout);
}

enum {
  BOX_FIELDS = 4,
  /* A row that names its class has a box, a score and the class's number. */
  CLASS_FIELD = BOX_FIELDS + 1,
  CLASSED_FIELDS,
};

typedef struct yolo_settings {
  detector_settings_t common;
  int layout;
  const tree_t *labels;
  bool normalized;
  int keypoints; /* 0 if it is not given. */
  numbers_t strides;
  numbers_t anchors;
  numbers_t scale_xy;
  bool logits;
  bool logits_given;
} yolo_settings_t;

typedef struct yolo_table {
  size_t head; /* Its position among the detector's heads. */
  int64_t rows;
  int32_t fields;
  const float *data;
  int64_t row_step;
  int64_t field_step;
} yolo_table_t;

static inline fields_t yolo_row(const yolo_table_t *table, int64_t row) {
  return (fields_t){table->data + row * table->row_step, table->field_step};
}

decoder_t yolo_decode_table, yolo_decode_grids, yolox_decode;

/* ---- yolo_checks.c --------------------------------------------------------------------------- */

/* The number of keypoints that the metadata of the step's model gives, or 0. */
int yolo_stated_keypoints(const step_t *step);

/* Fails if the metadata of the step's model says that it has another layout, or other classes. A
 * table that comes through another step, such as `slice`, may have been reshaped to fit, and
 * passes. The step's labels must be loaded. */
pipeline_status_t yolo_check_metadata(const step_t *step, pipeline_error_t *error);

/* Ends a message about heads that do not fit, with a layout that they would fit if there is one. */
void yolo_suggest_layout(const detector_t *detector, pipeline_error_t *error);

/* Whether all of a table's rows have a whole number where one that names its class would. */
bool yolo_rows_name_classes(const yolo_table_t *table);

/* Fails if the numbers of a table, which `survey` has seen, contradict the step's layout. */
pipeline_status_t yolo_check_numbers(const detector_t *detector, const yolo_table_t *table,
                                     const survey_t *survey, pipeline_error_t *error);

#endif
