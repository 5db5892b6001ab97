/* A lane is a stream with its own library handles and scratch. Any compiled model runs on any lane,
 * and a request holds one from start to end.
 *
 * Lanes also decide who waits for memory. A claim takes all that it needs or nothing, and waits
 * holding only its request's edges, the tensors that pass between steps. While a request waits, no
 * younger one takes more. If waiting requests hold the memory between them, the youngest frees its
 * edges and starts again, keeping its age. So the oldest request always finishes.
 *
 * A request runs branches side by side by borrowing idle lanes. It holds one only while it queues a
 * run there, and waits for no request meanwhile, so borrowing adds no way to deadlock.
 *
 * A wait ends when the request is cancelled or passes its deadline. Once a lane finds the device
 * lost, all work fails with PIPELINE_DEVICE_LOST. */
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

  /* The next members belong to the request that holds the lane. */
  const ticket_t *ticket; /* NULL for work that cannot be stopped. */
  edges_t edges;
  /* Memory for results that stay on the device. Work claims it once, and moves it out with
   * edges_keep. */
  edges_t results;
  double waited_seconds; /* The total time that this lane's holders have waited for memory. */
  /* An event for each lane, by index. Another lane's marks the end of the work that the request
   * queued there, and this lane's own marks its latest lane_fork. */
  device_event_t *marks[LANE_COUNT];
  lane_set_t branches;   /* The lanes that were borrowed, and whose work has not been joined yet. */
  struct lane *borrower; /* While this lane is borrowed, the request's own lane; else NULL. */

  /* The remaining members are guarded by `lanes->lock`. */
  bool taken;
  uint64_t age;         /* The order in which the holders took their lanes: lower is older. */
  bool short_of_memory; /* The holder's claim has had to wait or retry, and is not over. */
  bool blocked;         /* The holder is asleep, waiting for memory. */
  bool must_restart; /* An older request has told the holder to free its edges and start again. */
} lane_t;

typedef struct lanes {
  device_t *device;
  backend_t *backend;
  pool_t *pool;
  workers_t *copiers; /* The threads that all the staging areas share. May be NULL. */
  pthread_mutex_t lock;
  pthread_cond_t changed;            /* Wakes the requests that wait for memory. */
  TAILQ_HEAD(, lane_waiter) waiters; /* In the order in which they will be given lanes. */
  uint64_t next_age;
  uint64_t releases; /* Counts the times that memory may have become free. */
  /* Whether the device is lost. It is set atomically after `loss` is written, and `loss` never
   * changes again, so both are read without the lock. */
  bool lost;
  pipeline_error_t loss;
  lane_t at[LANE_COUNT];
} lanes_t;

void lanes_init(lanes_t *lanes, device_t *device, backend_t *backend, pool_t *pool);
void lanes_clear(lanes_t *lanes);

/* Gives each lane a staging area of `bytes`, a multiple of the page size, or frees the areas if
 * `bytes` is 0. No lane may be in use. */
void lanes_set_staging(lanes_t *lanes, size_t bytes);
size_t lanes_staging_bytes(lanes_t *lanes);

/* Fails if the device is lost, or as ticket_check does. `ticket` may be NULL. */
pipeline_status_t lanes_check(const lanes_t *lanes, const ticket_t *ticket, const char *when,
                              pipeline_error_t *error);
/* Fails if the device is lost, or if the lane's request is cancelled or past its deadline. Work
 * calls this between its parts, and so does every claim. */
pipeline_status_t lane_check(const lane_t *lane, pipeline_error_t *error);
/* Wakes every request that waits for a lane or for memory, so that it checks its ticket again. */
void lanes_wake(lanes_t *lanes);

typedef pipeline_status_t lane_work_t(void *context, lane_t *lane, pipeline_error_t *error);

/* Waits for a lane, in order of arrival, and calls `work` on it in the default floating-point mode.
 * `work` must be repeatable, since it is started again if an older request needs its memory. Edges
 * are charged to `account`. Returns once the device has finished the work. */
pipeline_status_t lanes_run(lanes_t *lanes, const ticket_t *ticket, pool_account_t *account,
                            lane_work_t *work, void *context, pipeline_error_t *error);

/* Calls lanes_run with no ticket, which goes ahead of waiting requests and cannot be cancelled. It
 * is for loads, which take a lane several times, and briefly. */
pipeline_status_t lanes_run_load(lanes_t *lanes, pool_account_t *account, lane_work_t *work,
                                 void *context, pipeline_error_t *error);

/* Whether waiting, or asking for less, may cure a failure. That holds for PIPELINE_OUT_OF_MEMORY
 * too, although another process may be its cause. */
static inline bool is_memory_shortage(pipeline_status_t status) {
  return status == PIPELINE_OVER_BUDGET || status == PIPELINE_OVER_QUOTA ||
         status == PIPELINE_OUT_OF_MEMORY;
}

/* Calls `take`, and while that fails for want of memory, waits and calls it again, until waiting
 * cannot help. `check` is called before each attempt, to fail a claim that could never be met. The
 * lane's work must return any failure from here, since that is also how it is made to start
 * again. */
pipeline_status_t lane_claim(lane_t *lane, lane_work_t *check, lane_work_t *take, void *context,
                             pipeline_error_t *error);
/* Tells waiting requests that this lane has let go of memory. */
void lane_released(lane_t *lane);

/* Copies device memory to the host after the lane's earlier work, and waits for the copy. `*out`
 * lies in the staging area or in `arena`, so it is valid until the lane's work ends or `arena` is
 * cleared, whichever is first. */
pipeline_status_t lane_download(lane_t *lane, const void *from, size_t bytes, arena_t *arena,
                                char **out, pipeline_error_t *error);

/* ---- Branches -------------------------------------------------------------------------------- */

/* Marks the present end of the lane's stream. Work on the lanes that it borrows from now on starts
 * after that point. */
void lane_fork(lane_t *lane);
/* Borrows an idle lane that is not in `avoided`, whose work will follow the latest lane_fork of
 * `lane`. Returns NULL if there is none, or if any request is waiting for a lane or for memory. */
lane_t *lane_borrow(lane_t *lane, lane_set_t avoided);
/* Ends the loan at once. The work queued on `borrowed` goes on, and lane_join orders later work
 * after it. */
void lane_give_back(lane_t *borrowed);
/* Makes later work on `lane`, a request's own or a borrowed one, follow what the request has queued
 * on the lanes in `others`. The host does not wait. */
void lane_join(lane_t *lane, lane_set_t others);

#endif
