#include "pipeline/api/change_log.h"

#include <stdio.h>

#include "base/log.h"
#include "base/numbers.h"

typedef struct change_text {
  char text[512];
} change_text_t;

static change_text_t change_text(const counters_t *counters, const definition_source_t *source) {
  change_text_t change;
  if (!counters) {
    snprintf(change.text, sizeof change.text, "loading %s", source->path);
  } else if (source->swap.model) {
    snprintf(change.text, sizeof change.text, "%s: swapping model '%s' for %s", counters->name,
             source->swap.model, source->swap.path);
  } else if (source->swap.step) {
    snprintf(change.text, sizeof change.text, "%s: swapping the gallery of '%s' for %s",
             counters->name, source->swap.step, source->swap.gallery_path);
  } else {
    snprintf(change.text, sizeof change.text, "%s: reloading %s", counters->name,
             source->path ? source->path : "the config");
  }
  return change;
}

void log_change(counters_t *counters, const definition_source_t *source, double start,
                pipeline_status_t status, const pipeline_error_t *error) {
  if (status == PIPELINE_OK) {
    log_note(PIPELINE_LOG_INFO, "%s took %.0f ms", change_text(counters, source).text,
             (monotonic_seconds() - start) * 1e3);
  } else {
    log_note(PIPELINE_LOG_ERROR, "%s failed (%s): %s", change_text(counters, source).text,
             pipeline_status_name(status), error->message);
  }
  if (counters) ++*(status ? &counters->failed_changes : &counters->changes);
  log_deliver();
}
