/* Reports requests, loads and swaps to the profiler, the timeline, the counters and the log. Direct
 * and submitted requests both pass through here, so each is reported once and in the same way. */
#ifndef TARN_PIPELINE_API_REQUEST_TRACE_H
#define TARN_PIPELINE_API_REQUEST_TRACE_H

#include "base/trace.h"
#include "engine/runtime/ticket.h"
#include "pipeline/api/counters.h"
#include "pipeline/config/load.h"

/* The trace of one request. It is begun, perhaps queued, perhaps started, and then ended exactly
 * once. */
typedef struct request_trace {
  counters_t *counters;
  const char *name;
  uint64_t id;
  double arrived;
  bool started;
  /* The request that this thread was serving before, which is restored at the end. */
  uint64_t outer_request;
  trace_span_t whole_span;
  trace_span_t queue_span;
} request_trace_t;

/* Begins a trace, and counts the request as in flight. Borrows `name` and `counters` until
 * request_trace_end. A public session has no counters, and passes NULL. */
request_trace_t request_trace_begin(const char *name, counters_t *counters, const ticket_t *ticket);

/* Marks the request as waiting for another thread to start it. The caller may hold a lock. */
void request_trace_queue(request_trace_t *trace);
/* Marks the request as running on this thread, which must also be the one to end the trace. */
void request_trace_start(request_trace_t *trace);
/* Counts the request's outcome, and logs a failure, for which `error` must not be NULL. This calls
 * the program's log function, so the caller must hold no lock, lane or version. */
void request_trace_end(request_trace_t *trace, pipeline_status_t status,
                       const pipeline_error_t *error);

/* Answers a request that admit_request has read. `error` is never NULL. */
typedef pipeline_status_t request_answer_t(void *handle, const pipeline_request_t *request,
                                           const ticket_t *ticket, pipeline_result_t **out,
                                           pipeline_error_t *error);

/* Admits a caller's request, and has it answered on this thread within a trace of its own. */
pipeline_status_t request_trace_call(const char *name, counters_t *counters,
                                     request_answer_t *answer, void *handle,
                                     const pipeline_request_t *given, pipeline_result_t **out,
                                     pipeline_error_t *error);

/* Logs and counts the end of a load, a swap or a reload that began at `start`, in monotonic
 * seconds. `counters` is NULL for a first load. This calls the program's log function, so the
 * caller must hold no lock, lane or version. */
void trace_change(counters_t *counters, const definition_source_t *source, double start,
                  pipeline_status_t status, const pipeline_error_t *error);

#endif
