/* What the decoders of detectors share: they read a model's outputs, its "heads", offer boxes in
 * the pixels of its input, and make a set of the best, in order of score. */
#ifndef TARN_PIPELINE_STEPS_DETECT_DETECTOR_H
#define TARN_PIPELINE_STEPS_DETECT_DETECTOR_H

#include "pipeline/steps/ranking.h"

enum { MOST_LANDMARKS = 128 };

/* The outputs: the first two, and then either landmarks or a class. */
enum {
  DETECTED_QUAD,
  DETECTED_SCORE,
  DETECTED_LANDMARKS,
  DETECTED_LABEL = DETECTED_LANDMARKS,
  DETECTED_INDEX
};

typedef struct head {
  shape_t shape;
  const float *data;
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
  /* Each landmark is at `origin` + `scale` * its two numbers. */
  const float *landmarks;
  point_t origin;
  double scale;
} candidate_t;

struct detector {
  const step_t *step;
  const void *settings;
  frame_t frame;
  head_t heads[MAX_PORTS];
  size_t head_count;
  bool checks_only;       /* At load, when the heads are examples and have no data. */
  int32_t landmark_count; /* For the decoder to set. */

  candidate_t *candidates;
  size_t count;
  size_t capacity;
  bool out_of_memory;
};

pipeline_status_t detector_prepare(loader_t *loader, step_t *step, const tree_t *tree);
/* For a step with LABELLED_OUTPUTS. It reads the list of classes first. */
pipeline_status_t detector_prepare_labelled(loader_t *loader, step_t *step, const tree_t *tree,
                                            const tree_t *labels);
pipeline_status_t detector_run(const step_call_t *call, pipeline_error_t *error);

/* False for NaN and infinity too. */
static inline bool detector_wants(const detector_t *detector, double score) {
  return score >= ((const detector_settings_t *)detector->settings)->threshold && score < INFINITY;
}

/* Takes a candidate whose score is wanted, unless its geometry is unusable. */
void detector_offer(detector_t *detector, double score, candidate_t candidate);

/* Says what the heads are, and then what they should be. It evaluates to PIPELINE_BAD_CONFIG. */
#define detector_refuse(detector, error, ...) \
  (detector_describe(detector, error), error_append(error, __VA_ARGS__), PIPELINE_BAD_CONFIG)
void detector_describe(const detector_t *detector, pipeline_error_t *error);

/* The grid of cells that a stride makes of the model's input. */
typedef struct grid {
  int32_t columns;
  int64_t cells;
  double stride;
} grid_t;

grid_t detector_grid(const detector_t *detector, double stride);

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
  size_t head_count; /* 0 if one that has those rows is none of these. */
} level_t;

/* Scores have `score_columns`, boxes four, and landmarks more. It also sets `landmark_count`. */
level_t detector_level(detector_t *detector, int64_t rows, int32_t score_columns);

static inline const float *head_row(const head_t *head, int64_t row) {
  return head ? head->data + row * head->columns : NULL;
}

static inline box_t box_around(point_t centre, double width, double height) {
  return (box_t){centre.x - width / 2, centre.y - height / 2, centre.x + width / 2,
                 centre.y + height / 2};
}

static inline double sigmoid(double x) {
  return 1 / (1 + exp(-x));
}

#endif
