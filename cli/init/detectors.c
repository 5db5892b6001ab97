/* The recipes for detectors. Each needs only to be fairly sure, since its decoder checks the shapes
 * when the config is tried. */
#include <math.h>
#include <string.h>

#include "cli/init/draft.h"

enum {
  BOX_FIELDS = 4,
  CLASSED_FIELDS = 6, /* A box, a score and a class. */
  BIN_FIELDS = 32,    /* PicoDet's and NanoDet's: eight for each side. */
  MOST_QUERIES = 1000,
  COCO_CLASSES = 80,
  COCO_NUMBERS = 91, /* COCO's classes by their own numbers, which have gaps. */
  COCO_POSE_FIELDS = 17 * 3,
};

static const preparation_t yolo = {"YOLO", "fit: letterbox, pad: 114", .usual_side = 640};
static const preparation_t yolox = {
    "YOLOX", "fit: letterbox, place: top_left, pad: 114, rounding: down",
    "range: 255, interpolation: opencv_linear", true, .usual_side = 640};
static const preparation_t rt_detr = {"RT-DETR", .usual_side = 640};
static const preparation_t nanodet = {
    "NanoDet", NULL, "range: 255, mean: [103.53, 116.28, 123.675], std: [57.375, 57.12, 58.395]",
    true, .usual_side = 416};

/* Opens the decoder's step. It reads `only`, or with NULL all of the model's outputs. */
static void say_decoder(const draft_t *draft, const char *op, bool needs_nms, const port_t *only) {
  say(draft, "  %s: {op: %s, from: ", needs_nms ? "candidates" : "objects", op);
  if (only) {
    say_output(draft, only);
  } else {
    say(draft, "heads");
  }
}

static void say_nms(const draft_t *draft) {
  say(draft, "  objects: {op: nms, from: candidates}\n");
}

/* `more` continues the fields. */
static void say_objects(const draft_t *draft, const char *more) {
  say(draft,
      "\noutputs:\n  objects:\n"
      "    fields: {quad: objects.quad, label: objects.label, score: objects.score%s%s}\n",
      *more ? ",\n             " : "", more);
}

/* The first output that has this rank, and `last` as its last size unless that is FREE. */
static const port_t *find_output(const model_t *model, int rank, int64_t last) {
  for (const port_t *port = model->outputs; port < model->outputs + model->output_count; port++) {
    if (port->rank == rank && (last == FREE || from_end(port, 1) == last)) return port;
  }
  return NULL;
}

/* Whether a table has `anchors` rows for each cell of three or more grids of the usual strides. */
static bool covers_grids(const image_port_t *image, int64_t rows, int anchors) {
  for (int finest = 4; finest <= 8; finest *= 2) {
    int64_t cells = 0;
    for (int stride = finest; stride <= 64; stride *= 2) {
      cells += ((image->height + stride - 1) / stride) * ((image->width + stride - 1) / stride);
      if (stride >= 32 && rows == cells * anchors) return true;
    }
  }
  return false;
}

/* ---- YOLO ------------------------------------------------------------------------------------ */

typedef enum task_kind { DETECT, POSE, OBB, SEGMENT, TASK_COUNT } task_kind_t;

static const struct {
  const char *name; /* In Ultralytics' metadata. */
  const char *suffix;
  const char *kind;
  const char *fields;
} tasks[TASK_COUNT] = {
    {"detect", "", "a detector", ""},
    {"pose", "_pose", "a detector of poses",
     "landmarks: objects.landmarks, visibility: objects.visibility"},
    {"obb", "_obb", "a detector of slanted boxes", ""},
    {"segment", "_seg", "a detector with masks", "outline: shape.outline, area: shape.area"},
};

/* An output with a row for each box, and what it is taken for. */
typedef struct table {
  const port_t *port;
  const port_t *prototypes;
  int field_axis; /* As for from_end. */
  int64_t rows;
  int64_t fields;
  task_kind_t task;
  int64_t task_fields; /* Those that end each row. */
  const char *layout;  /* NULL if none fits. */
  const preparation_t *preparation;
  int64_t classes;
  bool is_normalized;
  bool is_dense; /* It has a row for each cell of its grids, or several. */
} table_t;

static spread_t spread_of_fields(const table_t *table, int64_t first, int64_t end) {
  return spread_along(table->port, table->field_axis, first, end);
}

static bool has_fractions(const table_t *table) {
  const spread_t boxes = spread_of_fields(table, 0, BOX_FIELDS);
  return boxes.high > 0 && boxes.high < 2 && boxes.low > -0.5;
}

static int64_t pose_fields(const model_t *model) {
  long shape[2];
  return model_metadata_pair(model, "kpt_shape", INT16_MAX, shape) ? shape[0] * shape[1]
                                                                   : COCO_POSE_FIELDS;
}

static void choose_task(const draft_t *draft, table_t *table) {
  const model_t *model = draft->model;
  const port_t *maps = model->output_count == 2 ? find_output(model, 4, FREE) : NULL;
  const bool is_one_pose =
      table->fields == BOX_FIELDS + 1 + COCO_POSE_FIELDS && table->field_axis == 2;
  const bool has_keypoints =
      *model_metadata(model, "kpt_shape") || (is_one_pose && stated_class_count(draft) <= 1);
  table->task = maps ? SEGMENT : has_keypoints ? POSE : DETECT;
  for (task_kind_t task = DETECT; task < SEGMENT; task++) {
    if (strcmp(model_metadata(model, "task"), tasks[task].name) == 0) table->task = task;
  }
  table->prototypes = maps;
  table->task_fields = table->task == SEGMENT ? maps->dims[1]
                       : table->task == POSE  ? pose_fields(model)
                                              : table->task == OBB;
}

static void choose_dense_layout(const draft_t *draft, table_t *table) {
  const int64_t scores = table->fields - BOX_FIELDS - table->task_fields;
  const int64_t stated = stated_class_count(draft);
  const bool has_anchors = !covers_grids(&draft->model->image, table->rows, 1);
  const bool is_v8 =
      table->task != DETECT || stated == scores || scores == 1 ||
      (!has_anchors && stated != scores - 1 && (table->field_axis == 2 || scores == COCO_CLASSES));
  table->classes = is_v8 ? scores : scores - 1;
  table->layout = is_v8 ? "v8" : "v5";
  if (!is_v8 && !has_anchors) {
    /* An offset from a cell is a few strides at most. */
    if (spread_of_fields(table, 0, 2).high < (double)draft->model->image.width / 8) {
      table->layout = "yolox";
    }
    table->preparation = &yolox;
  } else {
    table->is_normalized = has_fractions(table);
  }
}

/* For a table of a few hundred rows, from a model that needs no NMS. */
static void choose_short_layout(const draft_t *draft, table_t *table) {
  const int64_t stated = stated_class_count(draft);
  const spread_t classes = spread_of_fields(table, CLASSED_FIELDS - 1, CLASSED_FIELDS);
  if (table->fields == CLASSED_FIELDS + table->task_fields && classes.is_whole) {
    table->layout = table->task == DETECT && has_fractions(table) ? "rt_detr" : "end_to_end";
    table->classes = stated ? stated : table->task == POSE ? 1 : COCO_CLASSES;
  } else if (has_fractions(table) &&
             are_shares(spread_of_fields(table, BOX_FIELDS, table->fields))) {
    table->layout = "rt_detr";
    table->classes = table->fields - BOX_FIELDS;
  }
  if (table->layout && strcmp(table->layout, "rt_detr") == 0) table->preparation = &rt_detr;
}

static table_t find_table(const draft_t *draft) {
  const image_port_t *image = &draft->model->image;
  table_t table = {find_output(draft->model, 3, FREE), .preparation = &yolo};
  if (!table.port) return table;
  const int64_t columns = from_end(table.port, 1);
  table.field_axis = covers_grids(image, columns, 1) || covers_grids(image, columns, 3) ? 2 : 1;
  table.fields = from_end(table.port, table.field_axis);
  table.rows = from_end(table.port, 3 - table.field_axis);
  choose_task(draft, &table);
  if (table.fields <= BOX_FIELDS + table.task_fields) return table;
  table.is_dense = covers_grids(image, table.rows, 1) || covers_grids(image, table.rows, 3);
  if (table.is_dense) {
    choose_dense_layout(draft, &table);
  } else if (table.rows <= MOST_QUERIES &&
             draft->model->output_count == 1u + (table.task == SEGMENT)) {
    choose_short_layout(draft, &table);
  }
  return table;
}

bool write_yolo_table(const draft_t *draft) {
  const table_t table = find_table(draft);
  if (!table.layout) return false;
  const bool needs_nms = table.is_dense;
  say_image_model(draft, tasks[table.task].kind, table.preparation);
  if (strcmp(model_metadata(draft->model, "task"), tasks[table.task].name) != 0) {
    guess(draft, "the layout, from the output's shape and numbers%s.",
          needs_nms ? "" : ", and how many classes there are");
  }
  say_decoder(draft, "yolo_boxes", needs_nms, table.task == SEGMENT ? NULL : table.port);
  say(draft, ", layout: %s%s%s", table.layout, tasks[table.task].suffix,
      table.is_normalized ? ", normalized: true" : "");
  end_with_labels(draft, table.classes);
  if (needs_nms) say_nms(draft);
  if (table.task == SEGMENT) {
    say(draft,
        "  shape: {op: instance_mask,\n"
        "          from: {quad: objects.quad, weights: objects.mask_weights, prototypes: ");
    say_output(draft, table.prototypes);
    say(draft, "}}\n");
  }
  say_objects(draft, tasks[table.task].fields);
  return true;
}

bool write_yolo_grids(const draft_t *draft) {
  const port_t *grid = find_output(draft->model, 5, FREE);
  if (!grid || draft->model->output_count != 3 || from_end(grid, 1) <= BOX_FIELDS + 1) return false;
  const bool is_v5 = grid->dims[1] == 3;
  say_image_model(draft, "a detector", &yolo);
  guess(draft, "the layout, and the anchors, which are those of the published YOLO%s.",
        is_v5 ? "v5" : "v4");
  say_decoder(draft, "yolo_boxes", true, NULL);
  say(draft, is_v5 ? ", layout: v5,\n    anchors: [[10,13, 16,30, 33,23], [30,61, 62,45, 59,119], "
                     "[116,90, 156,198, 373,326]]"
                   : ", layout: v4, scale_xy: [1.2, 1.1, 1.05],\n    anchors: [[12,16, 19,36, "
                     "40,28], [36,75, 76,55, 72,146], [142,110, 192,243, 459,401]]");
  end_with_labels(draft, from_end(grid, 1) - BOX_FIELDS - 1);
  say_nms(draft);
  say_objects(draft, "");
  return true;
}

bool write_yolo_v4(const draft_t *draft) {
  const port_t *scores = find_output(draft->model, 3, FREE);
  if (!scores || !find_output(draft->model, 4, BOX_FIELDS)) return false;
  say_image_model(draft, "a detector", &(preparation_t){"YOLOv4", .usual_side = 416});
  guess(draft, "the layout, from the outputs' shapes.");
  say_decoder(draft, "yolo_boxes", true, NULL);
  say(draft, ", layout: v4");
  end_with_labels(draft, from_end(scores, 1));
  say_nms(draft);
  say_objects(draft, "");
  return true;
}

/* ---- Other families -------------------------------------------------------------------------- */

bool write_detr(const draft_t *draft) {
  static const preparation_t detr = {
      "DETR", NULL, IMAGENET_LEVELS ", interpolation: pillow_bilinear",
      .free_size = "short_side: 800, max_side: 1333, rounding: down"};
  const model_t *model = draft->model;
  if (model->output_count < 2) return false;
  const bool boxes_first =
      from_end(&model->outputs[1], 1) != BOX_FIELDS || is_named(model->outputs, "box");
  const port_t *boxes = &model->outputs[!boxes_first];
  const port_t *logits = &model->outputs[boxes_first];
  const int64_t columns = from_end(logits, 1);
  if (boxes->rank != 3 || logits->rank != 3 || from_end(boxes, 1) != BOX_FIELDS || !columns ||
      boxes->dims[1] > MOST_QUERIES || !are_shares(spread_of(boxes))) {
    return false;
  }
  /* The first DETR has 100 queries, and those that use a sigmoid have more. */
  const int64_t stated = stated_class_count(draft);
  const bool has_softmax =
      columns > 1 && stated != columns && (stated == columns - 1 || boxes->dims[1] < 300);
  const bool is_real_time = !has_softmax && model->image.fixed_height != FREE;
  say_image_model(draft, "a detector of the DETR family", is_real_time ? &rt_detr : &detr);
  guess(draft, "the decoder, from the outputs' shapes, and that the scores come from a %s.",
        has_softmax ? "softmax whose last class is no object" : "sigmoid");
  say(draft, "  objects: {op: detr_boxes, from: [");
  say_output(draft, logits);
  say(draft, ", ");
  say_output(draft, boxes);
  say(draft, "], scores: %s%s", has_softmax ? "softmax" : "sigmoid",
      are_shares(spread_of(logits)) ? ", logits: false" : "");
  end_with_labels(draft, columns - has_softmax);
  say_objects(draft, "");
  return true;
}

/* NanoDet's one table has probabilities and then logits, where YOLO's have a box and then
 * probabilities. Returns its number of classes, or 0. */
static int64_t classes_before_bins(const model_t *model) {
  const port_t *table = model->outputs;
  const int64_t classes = from_end(table, 1) - BIN_FIELDS;
  if (classes < 1 || !covers_grids(&model->image, from_end(table, 2), 1)) return 0;
  const int64_t past_box = classes > BOX_FIELDS ? classes : BOX_FIELDS;
  return are_shares(spread_along(table, 1, 0, classes)) &&
                 !are_shares(spread_along(table, 1, past_box, INT64_MAX))
             ? classes
             : 0;
}

/* For a model with scores and bins for each stride. Returns its number of classes, or 0. */
static int64_t classes_beside_bins(const model_t *model) {
  int64_t classes = BIN_FIELDS;
  size_t binned = 0;
  for (size_t i = 0; i < model->output_count; i++) {
    const int64_t columns = from_end(&model->outputs[i], 1);
    binned += columns == BIN_FIELDS;
    if (columns != BIN_FIELDS) classes = columns;
  }
  return model->output_count >= 6 && 2 * binned >= model->output_count ? classes : 0;
}

bool write_binned_boxes(const draft_t *draft) {
  static const preparation_t picodet = {"PicoDet", NULL, IMAGENET_LEVELS, .usual_side = 416};
  const model_t *model = draft->model;
  const int64_t classes =
      model->output_count == 1 ? classes_before_bins(model) : classes_beside_bins(model);
  if (!classes) return false;
  const bool is_picodet = model->output_count == 8;
  const preparation_t *family = is_picodet ? &picodet : &nanodet;
  say_image_model(draft, "a detector", family);
  guess(draft, "it is a %s, by its outputs' shapes.", family->family);
  say_decoder(draft, is_picodet ? "picodet_boxes" : "nanodet_boxes", true, NULL);
  end_with_labels(draft, classes);
  say_nms(draft);
  say_objects(draft, "");
  return true;
}

bool write_face_detector(const draft_t *draft) {
#define TOP_LEFT "fit: letterbox, place: top_left"
  static const preparation_t yunet = {"YuNet", TOP_LEFT, "range: 255", true, .usual_side = 640};
  static const preparation_t scrfd = {"SCRFD", TOP_LEFT, "range: 255, mean: 127.5, std: 128",
                                      .usual_side = 640};
  static const preparation_t retinaface = {
      "RetinaFace", TOP_LEFT, "range: 255, mean: [104, 117, 123]", true, .usual_side = 640};
  const model_t *model = draft->model;
  const size_t count = model->output_count;
  const port_t *pairs = find_output(model, 3, 2);
  const bool is_retinaface = count == 3 && pairs && find_output(model, 3, 10);
  if (!is_retinaface && count < 6) return false;
  const preparation_t *family = is_retinaface ? &retinaface : count == 12 ? &yunet : &scrfd;
  say_image_model(draft, "a detector of faces", family);
  guess(draft, "it is a %s, by its outputs' shapes.", family->family);
  say_decoder(draft,
              is_retinaface ? "retinaface_boxes"
              : count == 12 ? "yunet_boxes"
                            : "scrfd_boxes",
              true, NULL);
  say(draft, "%s}\n", is_retinaface && !are_shares(spread_of(pairs)) ? ", logits: true" : "");
  say_nms(draft);
  say(draft,
      "\noutputs:\n  faces:\n"
      "    fields: {quad: objects.quad, score: objects.score, landmarks: objects.landmarks}\n");
  return true;
}

/* ---- Models that decode their own boxes ------------------------------------------------------ */

enum { BOXES, SCORES, CLASSES, COUNT, ROLE_COUNT };

/* ROLE_COUNT if the output has none. */
static int role_of(const port_t *port, int64_t rows) {
  if (is_named(port, "num") || is_named(port, "count")) return COUNT;
  if (element_count(port) != rows || port->rank > 2) {
    return from_end(port, 2) == rows && are_shares(spread_of(port)) ? SCORES : ROLE_COUNT;
  }
  if (!is_float(port) || is_named(port, "class") || is_named(port, "label")) return CLASSES;
  return are_shares(spread_of(port)) ? SCORES : CLASSES;
}

static bool find_roles(const model_t *model, const port_t **ports) {
  const port_t *boxes = find_output(model, 3, BOX_FIELDS);
  if (!boxes) boxes = find_output(model, 2, BOX_FIELDS);
  for (size_t i = 0; boxes && i < model->output_count; i++) {
    const port_t *port = &model->outputs[i];
    const int role = port == boxes ? BOXES : role_of(port, from_end(boxes, 2));
    if (role < ROLE_COUNT && !ports[role]) ports[role] = port;
  }
  /* Without classes, there must be a score for each class. */
  return boxes && ports[SCORES] && (ports[CLASSES] || ports[SCORES]->rank == 3);
}

/* With the image's own size as an input, a model gives boxes in its pixels. */
static bool is_told_image_size(const model_t *model) {
  for (size_t i = 0; i < model->input_count; i++) {
    const char *values = companion_values(&model->inputs[i]);
    if (values && (strstr(values, "image_") || strstr(values, "scale_"))) return true;
  }
  return false;
}

bool write_plain_boxes(const draft_t *draft) {
  static const char *const roles[] = {"boxes", "scores", "classes", "count"};
  const model_t *model = draft->model;
  const port_t *ports[ROLE_COUNT] = {0};
  if (!find_roles(model, ports)) return false;
  const double highest = spread_of(ports[BOXES]).high;
  const bool is_tensorflow = model->image.channels_last;
  const bool has_shares = highest > 0 ? highest < 2 : is_tensorflow;
  int64_t classes = ports[CLASSES] ? stated_class_count(draft) : from_end(ports[SCORES], 1);
  if (!classes) {
    classes = (int64_t)fmin(fmax(COCO_NUMBERS, spread_of(ports[CLASSES]).high + 1), INT16_MAX);
  }
  say_image_model(draft, "a detector that decodes its own boxes",
                  &(preparation_t){is_tensorflow ? "TensorFlow's detectors" : "PyTorch's detectors",
                                   .usual_side = 640});
  guess(draft,
        "which output is which, the boxes' order and units, and how the classes are numbered.");
  say(draft, "  %s: {op: plain_boxes,\n    from: {", ports[CLASSES] ? "objects" : "candidates");
  for (int role = 0; role < ROLE_COUNT; role++) {
    if (!ports[role]) continue;
    say(draft, "%s%s: ", role ? ", " : "", roles[role]);
    say_output(draft, ports[role]);
  }
  say(draft, "},\n    order: %s, units: %s", is_tensorflow ? "yxyx" : "xyxy",
      is_told_image_size(model) ? "image"
      : has_shares              ? "fractions"
                                : "tensor");
  end_with_labels(draft, classes);
  if (!ports[CLASSES]) say_nms(draft);
  say_objects(draft, "");
  return true;
}
