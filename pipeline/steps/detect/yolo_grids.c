/* YOLOv4 and v5 without their last layer: a grid for each stride, whose cells have a box for each
 * anchor. */
#include "pipeline/steps/detect/yolo.h"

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
  const yolo_settings_t *settings = detector->settings;
  const int32_t fields = BOX_FIELDS + 1 + detector_class_count(detector);
  const int32_t *dims = head->shape.dims;
  const int64_t cells = shape_elements(&head->shape) / anchors / fields;
  /* The ONNX Model Zoo's v4 is the one whose scores have been through their sigmoids. */
  const struct {
    shape_t shape;
    yolo_grid_t grid;
  } forms[] = {
      {{5, {1, -1, -1, anchors, fields}},
       {.height = dims[1], dims[2], anchors * fields, fields, 1, settings->layout == YOLO_V5}},
      {{5, {1, anchors, -1, -1, fields}},
       {.height = dims[2], dims[3], fields, cells * fields, 1, true}},
      {{4, {1, anchors * fields, -1, -1}},
       {.height = dims[2], dims[3], 1, cells * fields, cells, true}},
      {{4, {1, -1, -1, anchors * fields}},
       {.height = dims[1], dims[2], anchors * fields, fields, 1, true}},
  };
  for (size_t i = 0; i < COUNT_OF(forms); i++) {
    /* A grid as small as its anchors fits both of the first two, of which v5's is the second. */
    const size_t form = (i + (settings->layout == YOLO_V5)) % COUNT_OF(forms);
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
  const bool v5 = ((const yolo_settings_t *)detector->settings)->layout == YOLO_V5;
  const double objectness =
      grid->logits ? sigmoid(field(fields, BOX_FIELDS)) : field(fields, BOX_FIELDS);
  if (!detector_wants(detector, objectness)) return;
  const int32_t best =
      best_field(fields_from(fields, BOX_FIELDS + 1), detector_class_count(detector));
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

pipeline_status_t yolo_decode_grids(detector_t *detector, pipeline_error_t *error) {
  const yolo_settings_t *settings = detector->settings;
  const size_t count = detector->head_count;
  const int32_t anchors = (int32_t)(settings->anchors.count / 2 / count);
  yolo_grid_t grids[STEP_INPUT_LIMIT];
  for (size_t i = 0; i < count; i++) {
    if (read_grid(detector, &detector->heads[i], anchors, &grids[i])) continue;
    return detector_refuse(detector, error,
                           "grids of 1xAxHxWxF, 1xHxWxAxF, 1x(A*F)xHxW or 1xHxWx(A*F), where its "
                           "'anchors' make A %d and its labels make F %d",
                           anchors, BOX_FIELDS + 1 + detector_class_count(detector));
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
