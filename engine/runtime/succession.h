/* A succession is a line of requests that overlap, but each of which has a part that must come
 * after all those before it have ended. That part is its *turn*.
 *
 * A request that waits for its turn holds a seat, edges and room for images, any of which the one
 * ahead might need. Three rules keep that from deadlock:
 *
 * - A request starts, and takes anything, only once the one ahead is seated. So its own seat is the
 *   younger, and yields in a shortage of memory as memory_wait.h describes.
 * - While it waits it counts as blocked, and starts again if an older request needs its edges.
 * - If the one ahead has to find a new seat, the request gives up everything and goes back to the
 *   start.
 *
 * The seats' lock guards every succession, and the functions here take it. */
#ifndef TARN_ENGINE_RUNTIME_SUCCESSION_H
#define TARN_ENGINE_RUNTIME_SUCCESSION_H

#include "engine/runtime/seats.h"

TAILQ_HEAD(succession, successor);

/* One request in a succession. It must not move between succession_join and succession_leave. */
typedef struct successor {
  seats_t *seats;
  struct succession *line;
  TAILQ_ENTRY(successor) link;
  LIST_ENTRY(successor) waiting_link;
  pthread_cond_t wake;
  uint64_t sitting;  /* Its seat's `sitting`, or 0 while it may have to wait for a seat. */
  bool must_go_back; /* See succession_await_turn. Only the request's own thread uses it. */
} successor_t;

void succession_join(seats_t *seats, struct succession *line, successor_t *successor);
void succession_leave(successor_t *successor);

/* Waits until the request may start. The caller must hold no seat and no room for images. */
pipeline_status_t succession_await_start(successor_t *successor, const ticket_t *ticket,
                                         pipeline_error_t *error);
/* Tells the request behind of this one's seat, or with NULL that this one must find another. A
 * request that leaves its seat for good need not say so. */
void succession_note_seat(successor_t *successor, const seat_t *seat);
/* Waits until the request is the first in its line. The request's work must pass on any failure.
 * If `must_go_back` is then set, it gives up what it holds and calls succession_await_start. */
pipeline_status_t succession_await_turn(successor_t *successor, seat_t *seat,
                                        pipeline_error_t *error);

/* Has all who wait in a succession look at their tickets and seats. The caller holds the lock. */
void successions_wake(seats_t *seats);

#endif
