/* What a built-in step is written with: its row, the loader that it checks a config with, and the
 * call that runs it. */
#ifndef TARN_PIPELINE_STEPS_STEP_H
#define TARN_PIPELINE_STEPS_STEP_H

#include "base/numbers.h"
#include "pipeline/config/loader.h"
#include "pipeline/run/step_call.h"

/* The most pixels that a setting may give for a side of an image. */
enum { SIDE_LIMIT = 1 << 16 };

/* `classes` is a setting with one label or a list of them. A null label is not listed. */
static inline bool label_is_listed(const tree_t *classes, const cell_t *label) {
  for (size_t i = 0; label->kind == KIND_TEXT && i < tree_entry_count(classes); i++) {
    if (strcmp(tree_entry(classes, i)->text, label->text) == 0) return true;
  }
  return false;
}

#endif
