/* A config that is being written. A recipe writes the whole config for one kind of model, from the
 * parts that are here. */
#ifndef TARN_CLI_INIT_DRAFT_H
#define TARN_CLI_INIT_DRAFT_H

#include "cli/init/model.h"

typedef struct draft {
  const model_t *model;
  FILE *file;
  bool uses_metadata; /* If not, lists of classes are numbers, whatever the metadata has. */
  int64_t first_axis; /* The size to give a tensor input's first axis if that is free, or FREE. */
} draft_t;

/* Returns false if the model is not of its kind, and what it wrote is then dropped. */
typedef bool recipe_t(const draft_t *draft);

/* ---- draft.c --------------------------------------------------------------------------------- */

__attribute__((format(printf, 2, 3))) void say(const draft_t *draft, const char *format, ...);
/* Writes a comment that marks the next entry as a guess, wrapped to fit. It must not be given any
 * of the model's own text. */
__attribute__((format(printf, 2, 3))) void guess(const draft_t *draft, const char *format, ...);
/* Writes `prefix` and any UTF-8 `text` as one scalar, in quotes if need be. Returns its length. */
int say_text(const draft_t *draft, const char *prefix, const char *text);
/* Writes a key of a map in braces, and its colon. */
void say_key(const draft_t *draft, const char *key);
/* Writes the name of one output of the model's step, which is called `heads`. */
void say_output(const draft_t *draft, const port_t *output);

/* Writes the heading, in which `kind` is what the model is taken for, and opens `inputs`. */
void say_heading(const draft_t *draft, const char *kind);
/* Writes `models`, and opens `steps`. */
void say_models(const draft_t *draft);

/* The usual settings of `to_tensor` for a family of models. */
typedef struct preparation {
  const char *family;
  const char *fit;    /* Settings for a fixed size, or NULL. */
  const char *levels; /* Its range, mean, std and interpolation, or NULL. */
  bool is_bgr;
  const char *free_size;  /* Settings for a model that takes any size, or NULL to fix one. */
  const char *free_width; /* Settings for a model that takes any width, or NULL to fix one. */
  int usual_side; /* The size to fix for a model that takes any, or 0 for the one that was tried. */
} preparation_t;

#define IMAGENET_LEVELS "mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]"

/* Writes all of a config up to the step `heads`, for a model of images. */
void say_image_model(const draft_t *draft, const char *kind, const preparation_t *preparation);

/* ---- classes.c ------------------------------------------------------------------------------- */

/* How many classes the model's metadata names, or 0. */
int64_t stated_class_count(const draft_t *draft);
/* Both of these write a step's last setting, and close the step. They take the metadata's list if
 * it fits the model's `count` classes, and otherwise write numbers and mark them as a guess. */
void end_with_labels(const draft_t *draft, int64_t count);
void end_with_alphabet(const draft_t *draft, int64_t count);

/* ---- detectors.c, images.c and tensors.c: the recipes ---------------------------------------- */

/* These are for a model of images whose outputs have samples. */
recipe_t write_yolo_table, write_yolo_grids, write_yolo_v4, write_detr, write_binned_boxes,
    write_face_detector, write_plain_boxes;
recipe_t write_text_recognizer, write_text_detector, write_semantic_mask, write_classifier;
/* An image goes in, and the model's outputs come out as they are. */
recipe_t write_image_tensors;
recipe_t write_sentence_embedding, write_tensors;

#endif
