#include "pipeline/api/watch.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/numbers.h"

watch_t watch_request(tally_t *tally, const ticket_t *ticket) {
  tally->in_flight++;
  return (watch_t){tally, tally->name, ticket->id, ticket->arrived};
}

watch_t watch_session_request(const char *name, const ticket_t *ticket) {
  return (watch_t){.name = name, .id = ticket->id};
}

void watch_queue(watch_t *watch) {
  watch->whole_span = trace_span_start(TRACE_REQUEST, watch->name, watch->id);
  watch->queue_span = trace_span_start(TRACE_WAIT, "queued", watch->id);
}

void watch_start(watch_t *watch) {
  trace_span_end(&watch->queue_span);
  watch->started = true;
  watch->outer_request = trace_serve(watch->id);
  trace_begin(TRACE_REQUEST, watch->name);
}

/* What a client causes by itself is routine for a service. */
static pipeline_log_level_t level_of(pipeline_status_t status) {
  if (status == PIPELINE_DEVICE_LOST) return PIPELINE_LOG_ERROR;
  const bool routine = status == PIPELINE_BAD_INPUT || status == PIPELINE_CANCELLED;
  return routine ? PIPELINE_LOG_INFO : PIPELINE_LOG_WARNING;
}

void watch_end(watch_t *watch, pipeline_status_t status, const pipeline_error_t *error) {
  trace_span_end(&watch->queue_span);
  if (watch->started) {
    trace_end();
    trace_serve(watch->outer_request);
  }
  trace_span_end(&watch->whole_span);
  if (watch->tally) tally_request(watch->tally, status, monotonic_seconds() - watch->arrived);
  if (status != PIPELINE_OK) {
    log_note(level_of(status), "%s: request %" PRIu64 " failed (%s): %s", watch->name, watch->id,
             pipeline_status_name(status), error->message);
  }
  log_deliver();
}

typedef struct change_text {
  char text[512];
} change_text_t;

static change_text_t change_text(const tally_t *tally, const definition_source_t *source) {
  change_text_t change;
  if (!tally) {
    snprintf(change.text, sizeof change.text, "loading %s", source->path);
  } else if (source->swap.model) {
    snprintf(change.text, sizeof change.text, "%s: swapping model '%s' for %s", tally->name,
             source->swap.model, source->swap.path);
  } else if (source->swap.step) {
    snprintf(change.text, sizeof change.text, "%s: swapping the gallery of '%s' for %s",
             tally->name, source->swap.step, source->swap.gallery_path);
  } else {
    snprintf(change.text, sizeof change.text, "%s: reloading %s", tally->name,
             source->path ? source->path : "the config");
  }
  return change;
}

void watch_change(tally_t *tally, const definition_source_t *source, double start,
                  pipeline_status_t status, const pipeline_error_t *error) {
  if (status == PIPELINE_OK) {
    log_note(PIPELINE_LOG_INFO, "%s took %.0f ms", change_text(tally, source).text,
             (monotonic_seconds() - start) * 1e3);
  } else {
    log_note(PIPELINE_LOG_ERROR, "%s failed (%s): %s", change_text(tally, source).text,
             pipeline_status_name(status), error->message);
  }
  if (tally) ++*(status ? &tally->failed_changes : &tally->changes);
  log_deliver();
}
