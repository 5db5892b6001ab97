#include "engine/runtime/ticket.h"

#include <math.h>
#include <stdatomic.h>

#include "base/numbers.h"

const char *const priority_names[] = {"low", "normal", "high", NULL};

pipeline_status_t ticket_issue(double timeout_seconds, ticket_t *out, pipeline_error_t *error) {
  static atomic_uint_least64_t issued;
  const double now = monotonic_seconds();
  *out = (ticket_t){++issued, now, timeout_seconds == 0 ? INFINITY : now + timeout_seconds,
                    .priority = PRIORITY_NORMAL};
  if (!isnan(timeout_seconds)) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_INPUT, "the request's 'timeout_seconds' is not a number");
}

void ticket_cancel(ticket_t *ticket) {
  __atomic_store_n(&ticket->cancelled, true, __ATOMIC_RELAXED);
}

pipeline_status_t ticket_check(const ticket_t *ticket, const char *when, pipeline_error_t *error) {
  if (__atomic_load_n(&ticket->cancelled, __ATOMIC_RELAXED)) {
    return error_set(error, PIPELINE_CANCELLED, "the request was cancelled %s", when);
  }
  if (ticket->deadline == INFINITY || monotonic_seconds() < ticket->deadline) return PIPELINE_OK;
  return error_set(error, PIPELINE_TIMED_OUT, "the request's limit of %.6g ms passed %s",
                   (ticket->deadline - ticket->arrived) * 1e3, when);
}

void ticket_note_queued(const ticket_t *ticket, double seconds) {
  if (ticket->share) share_add(&ticket->share->queue_nanoseconds, seconds);
  if (ticket->queue_nanoseconds) share_add(ticket->queue_nanoseconds, seconds);
}

double ticket_turn(const ticket_t *ticket) {
  const double SECONDS_FOR_A_LEVEL = 1;
  return ticket->arrived - ticket->priority * SECONDS_FOR_A_LEVEL;
}
