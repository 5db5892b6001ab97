#include "pipeline/api/watch.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/numbers.h"

watch_t watch_pipeline_request(tally_t *tally, uint64_t id, double arrived) {
  tally->in_flight++;
  return (watch_t){tally, tally->name, id, arrived};
}

watch_t watch_session_request(const char *name, uint64_t id) {
  return (watch_t){.name = name, .id = id};
}

void watch_queue(watch_t *watch) {
  watch->queued = true;
  watch->tally->queued++;
  watch->whole_span = trace_span_start(TRACE_REQUEST, watch->name, watch->id);
  watch->queue_span = trace_span_start(TRACE_WAIT, "queued", watch->id);
}

static void leave_queue(watch_t *watch) {
  if (!watch->queued) return;
  watch->queued = false;
  watch->tally->queued--;
  trace_span_end(&watch->queue_span);
}

void watch_start(watch_t *watch) {
  leave_queue(watch);
  watch->started = true;
  watch->outer_request = trace_serve(watch->id);
  trace_begin(TRACE_REQUEST, watch->name);
}

static const char *reason(const pipeline_error_t *error) {
  return error ? error->message : "the caller asked for no message";
}

/* What a client causes by itself is routine for a service. */
static pipeline_log_level_t level_of(pipeline_status_t status) {
  if (status == PIPELINE_DEVICE_LOST) return PIPELINE_LOG_ERROR;
  const bool routine = status == PIPELINE_BAD_INPUT || status == PIPELINE_CANCELLED;
  return routine ? PIPELINE_LOG_INFO : PIPELINE_LOG_WARNING;
}

void watch_end(watch_t *watch, pipeline_status_t status, const pipeline_error_t *error) {
  leave_queue(watch);
  if (watch->started) {
    trace_end();
    trace_serve(watch->outer_request);
  }
  trace_span_end(&watch->whole_span);
  if (watch->tally) tally_request(watch->tally, status, monotonic_seconds() - watch->arrived);
  if (status != PIPELINE_OK) {
    log_note(level_of(status), "%s: request %" PRIu64 " failed (%s): %s", watch->name, watch->id,
             pipeline_status_name(status), reason(error));
  }
  log_deliver();
}

void watch_change(tally_t *tally, double start, pipeline_status_t status,
                  const pipeline_error_t *error, const char *format, ...) {
  char change[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(change, sizeof change, format, arguments);
  va_end(arguments);
  const char *name = tally ? tally->name : "";
  const char *colon = tally ? ": " : "";
  if (status == PIPELINE_OK) {
    log_note(PIPELINE_LOG_INFO, "%s%s%s: done in %.0f ms", name, colon, change,
             (monotonic_seconds() - start) * 1e3);
  } else {
    log_note(PIPELINE_LOG_ERROR, "%s%scannot %s (%s): %s", name, colon, change,
             pipeline_status_name(status), reason(error));
  }
  if (tally) ++*(status ? &tally->failed_changes : &tally->changes);
  log_deliver();
}
