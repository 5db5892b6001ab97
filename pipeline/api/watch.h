/* Makes requests and changes visible: in the profiler, the timeline, the metrics and the log. */
#ifndef TARN_PIPELINE_API_WATCH_H
#define TARN_PIPELINE_API_WATCH_H

#include "base/trace.h"
#include "engine/runtime/ticket.h"
#include "pipeline/api/tally.h"
#include "pipeline/config/load.h"

/* One request's. It is begun, perhaps queued, perhaps started, and then ended exactly once. */
typedef struct watch {
  tally_t *tally;
  const char *name;
  uint64_t id;
  double arrived;
  bool started;
  uint64_t outer_request;
  trace_span_t whole_span;
  trace_span_t queue_span;
} watch_t;

/* Both borrow their first argument until the end. */
watch_t watch_request(tally_t *tally, const ticket_t *ticket);
watch_t watch_session_request(const char *name, const ticket_t *ticket);

/* Another thread will start it. This may be called under a lock. */
void watch_queue(watch_t *watch);
/* This thread runs it, and will end it. */
void watch_start(watch_t *watch);
/* It delivers the log, so the caller holds no lock, lane or version. */
void watch_end(watch_t *watch, pipeline_status_t status, const pipeline_error_t *error);

/* The end of a load, a swap or a reload that began at `start`. `tally` is that of a pipeline that
 * was serving already, or NULL. It delivers the log too. */
void watch_change(tally_t *tally, const definition_source_t *source, double start,
                  pipeline_status_t status, const pipeline_error_t *error);

#endif
