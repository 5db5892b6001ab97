#include "pipeline/api/request_trace.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/numbers.h"
#include "pipeline/api/arguments.h"

request_trace_t request_trace_begin(const char *name, counters_t *counters,
                                    const ticket_t *ticket) {
  if (counters) counters->in_flight++;
  return (request_trace_t){counters, name, ticket->id, ticket->arrived};
}

void request_trace_queue(request_trace_t *trace) {
  trace->whole_span = trace_span_start(TRACE_REQUEST, trace->name, trace->id);
  trace->queue_span = trace_span_start(TRACE_WAIT, "queued", trace->id);
}

void request_trace_start(request_trace_t *trace) {
  trace_span_end(&trace->queue_span);
  trace->started = true;
  trace->outer_request = trace_serve(trace->id);
  trace_begin(TRACE_REQUEST, trace->name);
}

/* What a client causes by itself is routine for a service. */
static pipeline_log_level_t level_of(pipeline_status_t status) {
  if (status == PIPELINE_DEVICE_LOST) return PIPELINE_LOG_ERROR;
  const bool routine = status == PIPELINE_BAD_INPUT || status == PIPELINE_CANCELLED;
  return routine ? PIPELINE_LOG_INFO : PIPELINE_LOG_WARNING;
}

void request_trace_end(request_trace_t *trace, pipeline_status_t status,
                       const pipeline_error_t *error) {
  trace_span_end(&trace->queue_span);
  if (trace->started) {
    trace_end();
    trace_serve(trace->outer_request);
  }
  trace_span_end(&trace->whole_span);
  if (trace->counters) {
    counters_note_request(trace->counters, status, monotonic_seconds() - trace->arrived);
  }
  if (status != PIPELINE_OK) {
    log_note(level_of(status), "%s: request %" PRIu64 " failed (%s): %s", trace->name, trace->id,
             pipeline_status_name(status), error->message);
  }
  log_deliver();
}

pipeline_status_t request_trace_call(const char *name, counters_t *counters,
                                     request_answer_t *answer, void *handle,
                                     const pipeline_request_t *given, pipeline_result_t **out,
                                     pipeline_error_t *error) {
  pipeline_request_t request;
  ticket_t ticket;
  pipeline_status_t status = admit_request(given, &request, &ticket, error);
  if (status != PIPELINE_OK) return status;
  pipeline_error_t cause;
  if (!error) error = &cause; /* For the log. */
  request_trace_t trace = request_trace_begin(name, counters, &ticket);
  request_trace_start(&trace);
  status = answer(handle, &request, &ticket, out, error);
  request_trace_end(&trace, status, error);
  return status;
}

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

void trace_change(counters_t *counters, const definition_source_t *source, double start,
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
