#include "engine/runtime/turns.h"

#include <math.h>

#include "base/numbers.h"
#include "base/thread.h"

void turns_join(struct turns *turns, waiter_t *waiter, const ticket_t *ticket) {
  waiter->ticket = ticket;
  timed_condition_init(&waiter->wake);
  waiter_t *later = TAILQ_FIRST(turns);
  while (later && ticket_turn(later->ticket) <= ticket_turn(ticket)) {
    later = TAILQ_NEXT(later, link);
  }
  if (later) {
    TAILQ_INSERT_BEFORE(later, waiter, link);
  } else {
    TAILQ_INSERT_TAIL(turns, waiter, link);
  }
}

void turns_leave(struct turns *turns, waiter_t *waiter) {
  TAILQ_REMOVE(turns, waiter, link);
  pthread_cond_destroy(&waiter->wake);
}

void turns_wait(waiter_t *waiter, pthread_mutex_t *lock) {
  const double CANCEL_NOTICED_SECONDS = 0.02;
  timed_condition_wait(
      &waiter->wake, lock,
      fmin(waiter->ticket->deadline, monotonic_seconds() + CANCEL_NOTICED_SECONDS));
}

void turns_call_first(struct turns *turns) {
  if (!TAILQ_EMPTY(turns)) pthread_cond_signal(&TAILQ_FIRST(turns)->wake);
}
