/* A lane is a stream with its own library handles and scratch. Any compiled model runs on any lane,
 * and a request holds one from start to end.
 *
 * Lanes also decide who waits for memory. A claim takes all that it needs or nothing, and waits
 * holding only its request's edges. While a request waits, no younger one takes more. If waiting
 * requests hold the memory between them, the youngest frees its edges and starts again, keeping its
 * age. So the oldest request always finishes.
 *
 * A request runs branches side by side by borrowing idle lanes. It holds one only while it queues a
 * run there, and waits for no request meanwhile, so borrowing adds no way to deadlock.
 *
 * A wait ends when its ticket does. Once a lane finds the device lost, all work fails with that. */
#ifndef TARN_ENGINE_RUNTIME_LANES_H
#define TARN_ENGINE_RUNTIME_LANES_H

#include <pthread.h>
#include <sys/queue.h>

#include "engine/runtime/staging.h"
#include "engine/runtime/ticket.h"
#include "kernels/backend.h"
#include "pool/edges.h"

enum { LANE_COUNT = 4 };

/* A bit for each lane, by its index. */
typedef unsigned lane_set_t;
enum { ALL_LANES = (1 << LANE_COUNT) - 1 };

typedef struct lane {
  struct lanes *lanes;
  int index;
  device_t *device;
  launcher_t launcher;
  pool_region_t *scratch; /* NULL until the lane is first taken. */
  staging_t staging;

  /* The request's. `results` are keepable: work claims them once, and moves them out. */
  const ticket_t *ticket; /* NULL for work that cannot be stopped. */
  edges_t edges;
  edges_t results;
  double waited_seconds;
  /* Where the request's work on each borrowed lane ends; for this lane, where it last forked. */
  device_event_t *marks[LANE_COUNT];
  lane_set_t branches;   /* The lanes with work that this one does not follow yet. */
  struct lane *borrower; /* Set while this lane is borrowed. */

  /* Under the lock. */
  bool taken;
  uint64_t age; /* Lower is older. */
  bool short_of_memory;
  bool blocked;
  bool must_restart;
} lane_t;

typedef struct lanes {
  device_t *device;
  backend_t *backend;
  pool_t *pool;
  workers_t *copiers;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  TAILQ_HEAD(, lane_waiter) waiters; /* In the order in which they will be given lanes. */
  uint64_t next_age;
  uint64_t releases; /* Counts the times that memory may have become free. */
  bool lost;         /* Atomic. It is set after `loss`, which then stays as it is. */
  pipeline_error_t loss;
  lane_t at[LANE_COUNT];
} lanes_t;

void lanes_init(lanes_t *lanes, device_t *device, backend_t *backend, pool_t *pool);
void lanes_clear(lanes_t *lanes);

/* Gives each lane a staging area of `bytes`, a multiple of the page, or with 0 takes it away. No
 * lane may be in use. */
void lanes_set_staging(lanes_t *lanes, size_t bytes);
size_t lanes_staging_bytes(lanes_t *lanes);

/* Fails if the device is lost, or as ticket_check does. `ticket` may be NULL. */
pipeline_status_t lanes_check(const lanes_t *lanes, const ticket_t *ticket, const char *when,
                              pipeline_error_t *error);
/* The same for the work on a lane, between its parts. Every claim does this. */
pipeline_status_t lane_check(const lane_t *lane, pipeline_error_t *error);
/* Has all who wait look at their tickets. */
void lanes_wake(lanes_t *lanes);

typedef pipeline_status_t lane_work_t(void *context, lane_t *lane, pipeline_error_t *error);

/* Waits for a lane, in order of arrival, and does `work` on it, which must be repeatable. Edges are
 * charged to `account`. The work is done in the default floating-point mode. It returns when
 * the device has finished. */
pipeline_status_t lanes_run(lanes_t *lanes, const ticket_t *ticket, pool_account_t *account,
                            lane_work_t *work, void *context, pipeline_error_t *error);

/* The same, ahead of waiting requests: a load takes a lane several times, and briefly. */
pipeline_status_t lanes_run_load(lanes_t *lanes, pool_account_t *account, lane_work_t *work,
                                 void *context, pipeline_error_t *error);

/* The last may be another process's doing, but waiting or asking for less can still help. */
static inline bool is_memory_shortage(pipeline_status_t status) {
  return status == PIPELINE_OVER_BUDGET || status == PIPELINE_OVER_QUOTA ||
         status == PIPELINE_OUT_OF_MEMORY;
}

/* Calls `take` until it is not short of memory, or until waiting cannot help. `check` comes
 * first each time, and fails a claim that could never be met. Work must pass on any failure, since
 * that is also how it is made to start again. */
pipeline_status_t lane_claim(lane_t *lane, lane_work_t *check, lane_work_t *take, void *context,
                             pipeline_error_t *error);
/* Tells waiting requests that this lane has let go of memory. */
void lane_released(lane_t *lane);

/* Copies device memory to the host after the lane's earlier work, and waits for it. `*out` lasts as
 * long as both `arena` and the work on the lane do. */
pipeline_status_t lane_download(lane_t *lane, const void *from, size_t bytes, arena_t *arena,
                                char **out, pipeline_error_t *error);

/* ---- Branches -------------------------------------------------------------------------------- */

/* Lanes that are borrowed from now on start after the work that is on this one now. */
void lane_fork(lane_t *lane);
/* NULL if no other lane is idle, or if any request is waiting for a lane or for memory. */
lane_t *lane_borrow(lane_t *lane, lane_set_t avoided);
void lane_give_back(lane_t *borrowed);
/* Puts later work on a request's own or borrowed lane after what it has queued on `others`. */
void lane_join(lane_t *lane, lane_set_t others);

#endif
