/* A line of requests that wait for one thing, such as a seat or a decoder, in the order of
 * ticket_turn. Its owner guards it with a lock, which every function here needs. */
#ifndef TARN_ENGINE_RUNTIME_TURNS_H
#define TARN_ENGINE_RUNTIME_TURNS_H

#include <pthread.h>
#include <sys/queue.h>

#include "engine/runtime/ticket.h"

typedef struct waiter {
  TAILQ_ENTRY(waiter) link;
  pthread_cond_t wake;
  const ticket_t *ticket;
} waiter_t;

TAILQ_HEAD(turns, waiter);

/* Initialises `waiter`, and puts it in its place until turns_leave. */
void turns_join(struct turns *turns, waiter_t *waiter, const ticket_t *ticket);
void turns_leave(struct turns *turns, waiter_t *waiter);
/* For a line that a cancel does not wake. Sleeps until the waiter is called, or until it is time to
 * look at its ticket again. */
void turns_wait(waiter_t *waiter, pthread_mutex_t *lock);
/* Wakes the first waiter, if there is one. */
void turns_call_first(struct turns *turns);

#endif
