#include "engine/runtime/succession.h"

#include "base/numbers.h"
#include "base/thread.h"

static const char WHILE_WAITING[] = "while it waited for an earlier request of its sequence";

/* ---- The static functions need the lock. ----------------------------------------------------- */

static const successor_t *one_ahead(const successor_t *successor) {
  return TAILQ_PREV(successor, succession, link);
}

static void call_one_behind(const successor_t *successor) {
  successor_t *behind = TAILQ_NEXT(successor, link);
  if (behind) pthread_cond_signal(&behind->wake);
}

static pipeline_status_t sleep_until_called(successor_t *successor, const ticket_t *ticket,
                                            pipeline_error_t *error) {
  seats_t *seats = successor->seats;
  const pipeline_status_t status = seats_check(seats, ticket, WHILE_WAITING, error);
  if (status != PIPELINE_OK) return status;
  const double start = monotonic_seconds();
  trace_begin(TRACE_WAIT, "wait for its sequence");
  LIST_INSERT_HEAD(&seats->successors, successor, waiting_link);
  timed_condition_wait(&successor->wake, &seats->lock, ticket->deadline);
  LIST_REMOVE(successor, waiting_link);
  trace_end();
  ticket_note_queued(ticket, monotonic_seconds() - start);
  return PIPELINE_OK;
}

void successions_wake(seats_t *seats) {
  successor_t *successor;
  LIST_FOREACH(successor, &seats->successors, waiting_link) pthread_cond_signal(&successor->wake);
}

void succession_join(seats_t *seats, struct succession *line, successor_t *successor) {
  *successor = (successor_t){seats, line};
  timed_condition_init(&successor->wake);
  pthread_mutex_lock(&seats->lock);
  TAILQ_INSERT_TAIL(line, successor, link);
  pthread_mutex_unlock(&seats->lock);
}

void succession_leave(successor_t *successor) {
  pthread_mutex_lock(&successor->seats->lock);
  call_one_behind(successor);
  TAILQ_REMOVE(successor->line, successor, link);
  pthread_mutex_unlock(&successor->seats->lock);
  pthread_cond_destroy(&successor->wake);
}

pipeline_status_t succession_await_start(successor_t *successor, const ticket_t *ticket,
                                         pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  successor->must_go_back = false;
  pthread_mutex_lock(&successor->seats->lock);
  while (!status && one_ahead(successor) && !one_ahead(successor)->sitting) {
    status = sleep_until_called(successor, ticket, error);
  }
  pthread_mutex_unlock(&successor->seats->lock);
  return status;
}

void succession_note_seat(successor_t *successor, const seat_t *seat) {
  pthread_mutex_lock(&successor->seats->lock);
  successor->sitting = seat ? seat->sitting : 0;
  call_one_behind(successor);
  pthread_mutex_unlock(&successor->seats->lock);
}

pipeline_status_t succession_await_turn(successor_t *successor, seat_t *seat,
                                        pipeline_error_t *error) {
  seats_t *seats = successor->seats;
  pipeline_status_t status = PIPELINE_OK;
  pthread_mutex_lock(&seats->lock);
  for (const successor_t *ahead; !status && (ahead = one_ahead(successor));) {
    successor->must_go_back = !ahead->sitting || ahead->sitting > seat->sitting;
    if (successor->must_go_back || seat->must_restart) break;
    if (!seat->blocked && seats->short_count) pthread_cond_broadcast(&seats->memory_changed);
    seat->blocked = true;
    status = sleep_until_called(successor, seat->ticket, error);
  }
  if (successor->must_go_back || seat->must_restart) {
    status = error_set(error, PIPELINE_BUSY, "an older request needs what this one holds");
  }
  /* A request that starts again in its seat will look at the one ahead afresh. */
  successor->must_go_back &= !seat->must_restart;
  seat->blocked = false;
  pthread_mutex_unlock(&seats->lock);
  return status;
}
