/* Which request this is, and whether its caller still wants it. */
#ifndef TARN_ENGINE_RUNTIME_TICKET_H
#define TARN_ENGINE_RUNTIME_TICKET_H

#include "base/error.h"

typedef struct ticket {
  uint64_t id;     /* From 1, across the process. */
  double arrived;  /* In monotonic_seconds(). */
  double deadline; /* Likewise, or INFINITY. */
  bool cancelled;  /* Atomic. */
} ticket_t;

/* `timeout_seconds` is a request's own. */
pipeline_status_t ticket_issue(double timeout_seconds, ticket_t *out, pipeline_error_t *error);

/* From any thread. Follow it with lanes_wake, in case the request is waiting. */
void ticket_cancel(ticket_t *ticket);

/* Fails once it is cancelled or past its deadline, and from then on. `when` ends the message, as in
 * "while it was queued". */
pipeline_status_t ticket_check(const ticket_t *ticket, const char *when, pipeline_error_t *error);

#endif
