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

/* Call it in each turn, counted from 0, of a loop that may run long. Every few turns it fails if
 * the request is late or cancelled. */
static inline pipeline_status_t step_check_at(const step_call_t *call, size_t turn,
                                              pipeline_error_t *error) {
  enum { TURNS_BETWEEN_CHECKS = 16 };
  return (turn + 1) % TURNS_BETWEEN_CHECKS ? PIPELINE_OK : seat_check(call->request->seat, error);
}

#endif
