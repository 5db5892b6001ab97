/* What the steps that decode a detector's outputs, its "heads", have in common. A family of models
 * supplies only a decoder_t, which offers boxes in the pixels of the model's input. Clipping,
 * sorting by score and making the set are done here, alike for all. */
#ifndef TARN_PIPELINE_STEPS_DETECT_DETECTOR_H
#define TARN_PIPELINE_STEPS_DETECT_DETECTOR_H

#include "pipeline/steps/ranking.h"

enum { MOST_LANDMARKS = 128 };

/* The positions of a decoder's outputs. A face decoder has its landmarks in the label's place, and
 * only `yolo_boxes` has the last three. */
enum {
  DETECTED_QUAD,
  DETECTED_SCORE,
  DETECTED_LABEL,
  DETECTED_INDEX,
  DETECTED_LANDMARKS,
  DETECTED_VISIBILITY,
  DETECTED_MASK_WEIGHTS,
  DETECTED_FACE_LANDMARKS = DETECTED_LABEL,
};

/* Numbers that lie `step` apart. */
typedef struct fields {
  const float *first;
  int64_t step;
} fields_t;

static inline double field(fields_t fields, int64_t index) {
  return fields.first[index * fields.step];
}

static inline fields_t fields_from(fields_t fields, int64_t index) {
  return (fields_t){fields.first + index * fields.step, fields.step};
}

/* One output of the model, seen as a matrix. */
typedef struct head {
  shape_t shape;
  const float *data; /* NULL at load, and for a step that reads its heads on the device. */
  int64_t rows;
  int32_t columns; /* The length of its last axis. */
} head_t;

typedef struct detector detector_t;

/* Checks the heads, and then, unless `checks_only`, offers their boxes. */
typedef pipeline_status_t decoder_t(detector_t *detector, pipeline_error_t *error);

/* Each decoder's settings start with these. */
typedef struct detector_settings {
  decoder_t *decode;
  double threshold;
  int max_boxes;
  bool clip;
} detector_settings_t;

#define DETECTOR_DEFAULTS(decoder, threshold) \
  { decoder, threshold, 5000, true }

#define DETECTOR_PARAMS                                                        \
  {PARAM(detector_settings_t, threshold, PARAM_NUMBER), 0, 1},                 \
      {PARAM(detector_settings_t, max_boxes, PARAM_INTEGER), 1, ITEM_LIMIT}, { \
    PARAM(detector_settings_t, clip, PARAM_FLAG)                               \
  }

#define FACE_OUTPUTS                               \
  {                                                \
    {"quad", KIND_QUAD}, {"score", KIND_NUMBER}, { \
      "landmarks", KIND_POINTS                     \
    }                                              \
  }

#define LABELLED_OUTPUTS                                                 \
  {                                                                      \
    {"quad", KIND_QUAD}, {"score", KIND_NUMBER}, {"label", KIND_TEXT}, { \
      "index", KIND_NUMBER                                               \
    }                                                                    \
  }

typedef struct candidate {
  ranked_t rank;
  box_t box;
  int32_t class_index;
  /* Each landmark is at `origin` + `scale` * its first two numbers. */
  fields_t landmarks;
  point_t origin;
  point_t scale;
  double angle; /* How far the box is turned clockwise about its centre, in radians. */
  fields_t mask_weights;
} candidate_t;

struct detector {
  const step_t *step;
  const void *settings;
  frame_t frame;
  head_t heads[STEP_INPUT_LIMIT];
  size_t head_count;
  bool checks_only;        /* True at load, when the heads are examples and have no data. */
  const step_call_t *call; /* NULL at load. */
  int32_t landmark_count;  /* The number of landmarks to a box, which detector_level sets. */
  bool has_visibility;     /* Whether each landmark has a third number, which says if it is seen. */
  int32_t mask_weight_count;

  candidate_t *candidates;
  size_t count;
  size_t capacity;
  bool out_of_memory;
};

/* A decoder step's `prepare`: checks the heads' example shapes, if they are known. */
pipeline_status_t detector_prepare(loader_t *loader, step_t *step, const tree_t *tree);
/* Reads the labels of a step whose outputs start as LABELLED_OUTPUTS do. */
pipeline_status_t detector_load_labels(loader_t *loader, step_t *step, const tree_t *labels);
/* Does what detector_load_labels and then detector_prepare do. */
pipeline_status_t detector_prepare_labelled(loader_t *loader, step_t *step, const tree_t *tree,
                                            const tree_t *labels);
/* A decoder step's `run`: decodes the heads, and adds up to `max_boxes` items, the highest score
 * first. */
pipeline_status_t detector_run(const step_call_t *call, pipeline_error_t *error);

/* The end of detector_run, for a step whose inputs are not heads. It adds the
 * candidates as items, unless `status` is a failure already, and frees them in any case. */
pipeline_status_t detector_finish(detector_t *detector, pipeline_status_t status,
                                  pipeline_error_t *error);

/* Whether a score reaches the threshold. False for NaN and infinity. */
static inline bool detector_wants(const detector_t *detector, double score) {
  return score >= ((const detector_settings_t *)detector->settings)->threshold && score < INFINITY;
}

/* Adds a candidate whose score has passed detector_wants, unless its geometry is unusable. A lack
 * of memory is noted in `out_of_memory`. */
void detector_offer(detector_t *detector, double score, candidate_t candidate);

/* Reports heads of the wrong shapes. The message lists them, and the printf arguments say what they
 * should be. Evaluates to PIPELINE_BAD_CONFIG. */
#define detector_refuse(detector, error, ...) \
  (detector_describe(detector, error), error_append(error, __VA_ARGS__), PIPELINE_BAD_CONFIG)
/* Writes the first half of detector_refuse's message. */
void detector_describe(const detector_t *detector, pipeline_error_t *error);

/* The grid of cells that a stride makes of the model's input. */
typedef struct grid {
  int32_t columns;
  int64_t cells;
  double stride;
} grid_t;

grid_t detector_grid(const detector_t *detector, double stride);
/* The number of cells in the grids of all the strides. */
int64_t detector_cells(const detector_t *detector, const numbers_t *strides);

/* The strides that most models have: from 8 up to 32, or to 64. */
extern const numbers_t three_strides, four_strides;

/* The top left corner of a cell. */
static inline point_t grid_origin(const grid_t *grid, int64_t cell) {
  const int64_t row = cell / grid->columns;
  return (point_t){(double)(cell % grid->columns) * grid->stride, (double)row * grid->stride};
}

/* The heads of one grid, found by their shapes, since exports list them in any order. */
typedef struct level {
  const head_t *scores[2];
  size_t score_count;
  const head_t *boxes;
  const head_t *landmarks;
  /* The number of heads found; 0 if some head with the grid's rows fits none of the roles above. */
  size_t head_count;
} level_t;

/* Finds the heads that have `rows` rows. Scores have `score_columns` columns, boxes four, and
 * landmarks more. Also sets the detector's `landmark_count`. */
level_t detector_level(detector_t *detector, int64_t rows, int32_t score_columns);

static inline int32_t detector_class_count(const detector_t *detector) {
  return (int32_t)detector->step->words.count;
}

/* The position of the highest of `count` scores. NaN never wins. */
int32_t best_field(fields_t scores, int32_t count);

/* Fails unless a number that a model gives as a class is whole, and is that of a label when they
 * are counted from `first`. `*out` is the label's position. */
pipeline_status_t detector_read_class(const detector_t *detector, double number, int first,
                                      int32_t *out, pipeline_error_t *error);

static inline const float *head_row(const head_t *head, int64_t row) {
  return head ? head->data + row * head->columns : NULL;
}

static inline box_t box_around(point_t centre, double width, double height) {
  return (box_t){centre.x - width / 2, centre.y - height / 2, centre.x + width / 2,
                 centre.y + height / 2};
}

static inline box_t box_scaled(box_t box, point_t unit) {
  return (box_t){box.left * unit.x, box.top * unit.y, box.right * unit.x, box.bottom * unit.y};
}

static inline point_t frame_size(const frame_t *frame) {
  return (point_t){frame->width, frame->height};
}

static inline double sigmoid(double x) {
  return 1 / (1 + exp(-x));
}

#endif
