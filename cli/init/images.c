/* The recipes for models of images that are not detectors of objects. */
#include <math.h>
#include <stdlib.h>

#include "cli/init/draft.h"

/* Past this, a list of classes would be more than a config may hold. */
enum { MOST_CLASSES = 100000 };

#define OCR_LEVELS "mean: 0.5, std: 0.5"

bool write_text_recognizer(const draft_t *draft) {
  static const preparation_t recognizer = {"PP-OCR", "fit: crop_or_pad", OCR_LEVELS, true,
                                           .free_width = "width_step: 64"};
  const model_t *model = draft->model;
  const port_t *scores = model->outputs;
  const int64_t classes = from_end(scores, 1);
  const bool is_strip = model->image.width >= 2 * model->image.height;
  if (!is_strip || model->output_count != 1 || scores->rank != 3 || !is_float(scores) ||
      classes < 2 || classes > MOST_CLASSES) {
    return false;
  }
  say_image_model(draft, "a recognizer of one line of text", &recognizer);
  guess(draft,
        "it was trained with CTC, and its blank is the first class. If that is the last, add "
        "`blank: last`.");
  say(draft, "  reading: {op: ctc_decode, from: heads");
  end_with_alphabet(draft, classes);
  say(draft, "\noutputs:\n  text: reading.text\n  score: reading.score\n");
  return true;
}

bool write_text_detector(const draft_t *draft) {
  static const preparation_t detector = {
      "PP-OCR", NULL, OCR_LEVELS, true,
      "min_side: 736, max_scale: 2, max_side: 2000, multiple_of: 32"};
  const model_t *model = draft->model;
  const image_port_t *image = &model->image;
  const port_t *map = model->outputs;
  if (model->output_count != 1 || image->fixed_height != FREE || image->fixed_width != FREE ||
      element_count(map) != image->height * image->width || !is_float(map) ||
      !are_shares(spread_of(map))) {
    return false;
  }
  say_image_model(draft, "a detector of lines of text", &detector);
  guess(draft, "its map shows where text is. For a mask of anything else, use semantic_mask.");
  say(draft,
      "  lines: {op: db_boxes, from: heads}\n\n"
      "outputs:\n  lines:\n    fields: {quad: lines.quad, score: lines.score}\n");
  return true;
}

/* Whether a map of this size shows the whole image, at a stride of 8 at most. */
static bool spans_image(const image_port_t *image, int64_t height, int64_t width) {
  return height > 1 && height <= image->height && 8 * height >= image->height &&
         llabs(width * image->height - height * image->width) <= image->height + image->width;
}

/* The classes of a map of scores or of their numbers, or 0 if the output is no such map. */
static int64_t classes_of_map(const draft_t *draft, const port_t *map) {
  const image_port_t *image = &draft->model->image;
  const bool is_planar = spans_image(image, from_end(map, 2), from_end(map, 1));
  if (is_planar && !is_float(map)) {
    const int64_t stated = stated_class_count(draft);
    return stated ? stated : UINT8_MAX + 1;
  }
  if (map->rank != 4 || !(is_planar || spans_image(image, map->dims[1], map->dims[2]))) return 0;
  const int64_t channels = map->dims[is_planar ? 1 : 3];
  return channels == 1 ? 2 : channels;
}

bool write_semantic_mask(const draft_t *draft) {
  const port_t *map = draft->model->outputs;
  const int64_t classes = classes_of_map(draft, map);
  if (!classes || classes > UINT8_MAX + 1) return false;
  const bool is_one_map = is_float(map) && (map->dims[1] == 1 || map->dims[3] == 1);
  say_image_model(draft, "a semantic segmenter",
                  &(preparation_t){"ImageNet", NULL, IMAGENET_LEVELS, .usual_side = 512});
  guess(draft, "its map gives each pixel's class.");
  say(draft, "  scene: {op: semantic_mask, from: ");
  say_output(draft, map);
  if (is_one_map && !are_shares(spread_of(map))) say(draft, ", threshold: 0");
  end_with_labels(draft, classes);
  say(draft,
      "\noutputs:\n  scene:\n    fields: {quad: scene.quad, mask: scene.mask}\n"
      "  classes:\n    fields: {label: scene.class_label, share: scene.class_share}\n");
  return true;
}

static bool is_usual_embedding_size(int64_t size) {
  return size >= 128 && size % 128 == 0;
}

bool write_classifier(const draft_t *draft) {
  static const preparation_t imagenet = {"ImageNet", "fit: cover, crop_ratio: 0.875",
                                         IMAGENET_LEVELS};
  const port_t *scores = draft->model->outputs;
  const int64_t classes = element_count(scores);
  const bool is_vector =
      scores->rank && (from_end(scores, 1) == classes || scores->dims[1] == classes);
  if (draft->model->output_count != 1 || !is_vector || !is_float(scores) || classes < 2 ||
      classes > MOST_CLASSES) {
    return false;
  }
  /* A quantised softmax sums to 1 only roughly. */
  const spread_t spread = spread_of(scores);
  const bool has_softmax = are_shares(spread) && fabs(spread.sum - 1) < 0.1;
  if (!has_softmax && is_usual_embedding_size(classes) && stated_class_count(draft) != classes) {
    say_image_model(draft, "an embedder of images",
                    &(preparation_t){"ImageNet", NULL, IMAGENET_LEVELS});
    guess(draft, "%ld numbers are an embedding. If they are scores, use softmax and classify.",
          classes);
    say(draft,
        "  embedding: {op: l2_normalize, from: heads}\n\noutputs:\n  embedding: embedding\n");
    return true;
  }
  say_image_model(draft, "a classifier", &imagenet);
  guess(draft,
        has_softmax ? "it gives each class's probability." : "it gives a logit for each class.");
  if (!has_softmax) say(draft, "  odds: {op: softmax, from: heads}\n");
  say(draft, "  best: {op: classify, from: %s", has_softmax ? "heads" : "odds");
  end_with_labels(draft, classes);
  say(draft, "\noutputs:\n  label: best.label\n  score: best.score\n");
  return true;
}
