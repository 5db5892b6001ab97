/* A seat is what a request holds of a device from start to end: streams, edges, and parts of the
 * staging area. Seats are many and cheap, so a request that computes on the host or waits holds up
 * no other. To run a model it also needs a lane, for that run alone; see lanes.h.
 *
 * Requests get seats in the order of ticket_turn. They wait only if those that are seated would
 * crowd weights out of the budget with their edges, or overflow the staging area, and a share with
 * no seat never waits for that.
 *
 * Seats also decide who waits for memory; see memory_wait.h. Once a request finds the device lost,
 * all work fails with that. */
#ifndef TARN_ENGINE_RUNTIME_SEATS_H
#define TARN_ENGINE_RUNTIME_SEATS_H

#include "engine/runtime/lanes.h"
#include "engine/runtime/staging.h"
#include "engine/runtime/turns.h"
#include "pool/edges.h"

/* A request has a main stream, which is branch 0, and may run models on further branches beside it.
 */
enum { BRANCH_COUNT = COMMON_LANES, ALL_BRANCHES = (1 << BRANCH_COUNT) - 1 };
/* A set of a request's branches, with a bit for each. */
typedef unsigned branch_set_t;

typedef struct seat {
  struct seats *seats;
  device_t *device;
  launcher_t launcher; /* For the request's own kernels, on its main stream. */
  staging_t staging;
  int number; /* For the names of its streams. */
  const ticket_t *ticket;
  uint64_t sitting; /* Counts the takings of seats from 1, so an older request's is lower. */
  device_urgency_t urgency; /* Of its streams. */
  edges_t edges;
  edges_t results; /* Edges that may be kept: the work claims them once, and moves them out. */
  double waited_seconds; /* For memory, over the seat's life. */

  /* Streams and events are created at first need, and stay with the seat. */
  branch_set_t equipped; /* The branches that have theirs. */
  device_stream_t *streams[BRANCH_COUNT];
  /* Where the work on each branch ends; for branch 0, where the main stream last forked. */
  device_event_t *marks[BRANCH_COUNT];
  /* Where the inputs end of a job that another request may take into its batch. */
  device_event_t *ready;
  branch_set_t unjoined; /* The branches with work that the main stream does not follow yet. */
  bool on_lanes;         /* Whether a lane may be draining the request's work. */
  int home_lane;         /* The lane that its main stream last ran on. */

  /* Guarded by the lock. */
  TAILQ_ENTRY(seat) link;
  footprint_t expected;
  bool short_of_memory;
  bool blocked;
  bool must_restart;
} seat_t;

TAILQ_HEAD(seat_list, seat);

typedef struct seats {
  device_t *device;
  backend_t *backend;
  pool_t *pool;
  lanes_t lanes;
  staging_area_t staging;
  share_t loads; /* The share of work that is no request's. */
  /* With more requests seated than this, they sleep while they wait for the device. */
  int most_spinning;

  pthread_mutex_t lock;
  pthread_cond_t memory_changed;
  struct turns waiting;
  struct seat_list taken;                   /* Oldest first. */
  struct seat_list spare[DEVICE_URGENCIES]; /* Most recently used first. */
  int taken_count;                          /* Atomic, and changed under the lock. */
  int short_count; /* How many are short of memory. Atomic, and changed under the lock. */
  int created_count;
  uint64_t sittings;
  LIST_HEAD(, successor) successors; /* Those that wait; see succession.h. */
  footprint_t expected;              /* The sum over `taken`. */
  uint64_t releases;                 /* Counts the times that memory may have become free. */
  bool lost; /* Atomic. It is set after `loss`, which then stays as it is. */
  pipeline_error_t loss;
} seats_t;

void seats_init(seats_t *seats, device_t *device, backend_t *backend, pool_t *pool);
/* Accepts seats that are zeroed and were never initialised. */
void seats_clear(seats_t *seats);
/* Frees the streams and handles of the seats that are not in use. */
void seats_trim(seats_t *seats);

/* Fails if the device is lost, or as ticket_check does. `ticket` may be NULL. */
pipeline_status_t seats_check(const seats_t *seats, const ticket_t *ticket, const char *when,
                              pipeline_error_t *error);
/* Calls seats_check for a running request, between the parts of its work. Every claim does this. */
pipeline_status_t seat_check(const seat_t *seat, pipeline_error_t *error);
/* Has all who wait for a seat, a lane, memory or another request look at their tickets. */
void seats_wake(seats_t *seats);

typedef pipeline_status_t seat_work_t(void *context, seat_t *seat, pipeline_error_t *error);

/* Waits for a seat, and does `work` in it, in the default floating-point mode. The work must be
 * repeatable, since it starts again if an older request needs its memory. Edges are charged to
 * `account`. Returns when the device has finished. */
pipeline_status_t seats_run(seats_t *seats, const ticket_t *ticket, pool_account_t *account,
                            seat_work_t *work, void *context, pipeline_error_t *error);
/* Calls seats_run for a load, which cannot be stopped and goes ahead of requests: it takes a seat
 * several times, and briefly. */
pipeline_status_t seats_run_load(seats_t *seats, pool_account_t *account, seat_work_t *work,
                                 void *context, pipeline_error_t *error);

/* Whether so many requests are seated that a thread should sleep, not spin, while it waits. */
bool seats_are_busy(const seats_t *seats);
/* Waits until the work on the request's main stream has finished. */
pipeline_status_t seat_wait(seat_t *seat, pipeline_error_t *error);
/* The same for a request that holds a lane. Others would wait for that while the thread woke, so it
 * does not sleep unless cores are few. */
pipeline_status_t seat_wait_in_lane(seat_t *seat, pipeline_error_t *error);
/* Copies device memory to the host after the main stream's earlier work, and waits for it. `*out`
 * lasts as long as both `arena` and the request do. */
pipeline_status_t seat_download(seat_t *seat, const void *from, size_t bytes, arena_t *arena,
                                char **out, pipeline_error_t *error);

/* ---- Branches -------------------------------------------------------------------------------- */

/* Marks the main stream: branches that begin from now on start after the work that is on it now. */
void seat_fork(seat_t *seat);
/* Gives the stream of a branch other than 0, put after the last fork. False if it cannot be had. */
bool seat_begin_branch(seat_t *seat, int branch, device_stream_t **out);
/* Marks the end of the work that was queued since seat_begin_branch. */
void seat_end_branch(seat_t *seat, int branch);
/* Puts later work on the main stream after what is queued on `branches`. */
void seat_join(seat_t *seat, branch_set_t branches);
/* Puts later work on another stream after what is queued on `branches`. */
void seat_join_stream(const seat_t *seat, device_stream_t *stream, branch_set_t branches);

#endif
