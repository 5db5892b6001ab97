/* A ticket says which request this is, and whether its caller still wants it. Work is never
 * interrupted: it checks its ticket between its parts and while it waits. */
#ifndef TARN_ENGINE_RUNTIME_TICKET_H
#define TARN_ENGINE_RUNTIME_TICKET_H

#include "engine/runtime/share.h"

typedef struct ticket {
  uint64_t id;     /* Counts from 1, and is unique in the process. */
  double arrived;  /* The monotonic_seconds() at which the ticket was issued. */
  double deadline; /* The monotonic_seconds() at which the request times out, or INFINITY. */
  bool cancelled;  /* Read and written atomically. */
  priority_t priority;
  share_t *share;              /* Whom the request's use of the device counts against. */
  uint64_t *queue_nanoseconds; /* The request's own total for ticket_note_queued, or NULL. */
} ticket_t;

/* Issues a ticket whose deadline is `timeout_seconds` from now, or that has none if that is 0.
 * Fails only if the timeout is NaN. */
pipeline_status_t ticket_issue(double timeout_seconds, ticket_t *out, pipeline_error_t *error);

/* Cancels the request, from any thread. Follow it with lanes_wake, in case the request is
 * waiting. */
void ticket_cancel(ticket_t *ticket);

/* Fails if the request is cancelled or past its deadline. `when` ends the message, as in "while it
 * was queued". */
pipeline_status_t ticket_check(const ticket_t *ticket, const char *when, pipeline_error_t *error);

/* Counts time that the request spent waiting for its turn, from any thread. */
void ticket_note_queued(const ticket_t *ticket, double seconds);

/* A time by which to order requests that wait for a thread, a seat or room to decode: the earliest
 * goes first. Each level of priority is worth a fixed wait, so a low one is overtaken only for so
 * long. */
double ticket_turn(const ticket_t *ticket);

#endif
