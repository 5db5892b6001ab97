/* A request that outlasts the call that brought it. */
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

/* It checks only what copying needs. The rest is checked when the request runs. */
pipeline_status_t submission_create(const pipeline_request_t *request, submission_t **out,
                                    pipeline_error_t *error);
void submission_destroy(submission_t *submission);

#endif
