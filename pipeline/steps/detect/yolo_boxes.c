/* The step for the YOLO family: its settings, and which decoder they call for. */
#include "pipeline/steps/detect/yolo.h"

const char *const yolo_layout_names[YOLO_LAYOUT_COUNT + 1] = {
    "v4",
    "v5",
    "yolox",
    "rt_detr",
    "v8",
    "v8_pose",
    "v8_obb",
    "v8_seg",
    "end_to_end",
    "end_to_end_pose",
    "end_to_end_obb",
    "end_to_end_seg",
};

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  yolo_settings_t *settings = own;
  const size_t anchors = settings->anchors.count;
  if (!settings->scale_xy.count) {
    settings->scale_xy = (numbers_t){1, {settings->layout == YOLO_V5 ? 2 : 1}};
  }
  settings->logits_given = tree_get(tree, "logits");
  settings->normalized |= settings->layout == YOLO_RT_DETR;
  if (anchors) settings->common.decode = yolo_decode_grids;
  if (settings->layout == YOLO_X) settings->common.decode = yolox_decode;
  const step_rule_t rules[] = {
      {settings->layout > YOLO_V5, {"anchors"}, "to v4 and v5"},
      {settings->layout != YOLO_X, {"strides"}, "to yolox"},
      {settings->layout == YOLO_X, {"normalized"}, "to the layouts whose boxes are decoded"},
      {yolo_task(settings->layout) != TASK_POSE, {"keypoints"}, "to poses"},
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
  const yolo_settings_t *settings = step->settings;
  step->on_device = settings->layout == YOLO_X;
  pipeline_status_t status = detector_load_labels(loader, step, settings->labels);
  if (status != PIPELINE_OK) return status;
  status = tree_locate(tree_get(tree, "layout"), yolo_check_metadata(step, loader->error),
                       loader->error);
  return status ? status : detector_prepare(loader, step, tree);
}

static const param_t params[] = {
    DETECTOR_PARAMS,
    {PARAM(yolo_settings_t, layout, PARAM_CHOICE), .choices = yolo_layout_names, .required = true,
     .fixed = true},
    {PARAM(yolo_settings_t, labels, PARAM_TREE), .required = true, .fixed = true},
    {PARAM(yolo_settings_t, normalized, PARAM_FLAG), .fixed = true},
    {PARAM(yolo_settings_t, keypoints, PARAM_INTEGER), 1, MOST_LANDMARKS, .fixed = true},
    {PARAM(yolo_settings_t, strides, PARAM_NUMBERS), 1, 1024, .fixed = true},
    {PARAM(yolo_settings_t, anchors, PARAM_NUMBERS), 0.001, SIDE_LIMIT, .fixed = true},
    {PARAM(yolo_settings_t, scale_xy, PARAM_NUMBERS), 1, 2, .fixed = true},
    {PARAM(yolo_settings_t, logits, PARAM_FLAG), .fixed = true},
    {0},
};

const step_type_t yolo_boxes_step = {
    .name = "yolo_boxes",
    .reading = READS_HEADS,
    .inputs = {{"heads", KIND_TENSOR}},
    .outputs = {{"quad", KIND_QUAD},
                {"score", KIND_NUMBER},
                {"label", KIND_TEXT},
                {"index", KIND_NUMBER},
                {"landmarks", KIND_POINTS},
                {"visibility", KIND_TENSOR},
                {"mask_weights", KIND_TENSOR}},
    .makes_set = true,
    .params = params,
    .defaults = &(const yolo_settings_t){DETECTOR_DEFAULTS(yolo_decode_table, 0.25),
                                         .strides = {3, {8, 16, 32}}},
    .settings_size = sizeof(yolo_settings_t),
    .configure = configure,
    .prepare = prepare,
    .run = detector_run,
};
