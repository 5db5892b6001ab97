/* A request that waits in a queue. It outlasts the call of pipeline_submit, so it keeps copies of
 * the request's lists, names and shapes. The inputs' data is not copied, and stays the caller's. */
#ifndef TARN_PIPELINE_API_SUBMISSION_H
#define TARN_PIPELINE_API_SUBMISSION_H

#include <sys/queue.h>

#include "base/arena.h"
#include "pipeline/api/request_trace.h"

typedef struct submission {
  TAILQ_ENTRY(submission) link;
  ticket_t ticket;
  request_trace_t trace;
  pipeline_request_t request; /* Its lists and names lie in `arena`. */
  arena_t arena;
  pipeline_callback_t *callback;
  void *context;
} submission_t;

/* Copies and admits a request, checking only what copying needs; the rest is checked when it runs.
 * On failure `*out` is NULL. */
pipeline_status_t submission_create(const pipeline_request_t *request, submission_t **out,
                                    pipeline_error_t *error);
void submission_destroy(submission_t *submission);

#endif
