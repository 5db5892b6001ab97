/* Makes requests and changes visible: in the profiler, the timeline, the metrics and the log. */
#ifndef TARN_PIPELINE_API_REQUEST_TRACE_H
#define TARN_PIPELINE_API_REQUEST_TRACE_H

#include "base/trace.h"
#include "engine/runtime/ticket.h"
#include "pipeline/api/counters.h"
#include "pipeline/config/load.h"

/* One request's. It is begun, perhaps queued, perhaps started, and then ended exactly once. */
typedef struct request_trace {
  counters_t *counters;
  const char *name;
  uint64_t id;
  double arrived;
  bool started;
  uint64_t outer_request;
  trace_span_t whole_span;
  trace_span_t queue_span;
} request_trace_t;

/* Borrows `name` and `counters` until the end. A session has no counters, and gives NULL. */
request_trace_t request_trace_begin(const char *name, counters_t *counters, const ticket_t *ticket);

/* Another thread will start it. This may be called under a lock. */
void request_trace_queue(request_trace_t *trace);
/* This thread runs it, and will end it. */
void request_trace_start(request_trace_t *trace);
/* It delivers the log, so the caller holds no lock, lane or version. */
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

/* The end of a load, a swap or a reload that began at `start`. `counters` are those of a pipeline
 * that was serving already, or NULL. It delivers the log too. */
void trace_change(counters_t *counters, const definition_source_t *source, double start,
                  pipeline_status_t status, const pipeline_error_t *error);

#endif
