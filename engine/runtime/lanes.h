/* A lane is the right to have one run of a model on the device, with the scratch and the library
 * handles that a run needs. There are few, so that work waits here, where it can be ordered and
 * batched, and not in the device's own queues. A request leases one for each run.
 *
 * Waiting requests get lanes by weighted fair queueing: the share that has had least device time
 * goes first, where time at a higher priority counts for less. So no priority starves. The last
 * lane is only for a share that has no other, so that a few long runs cannot hold up a short one.
 *
 * While nobody waits, a request gives its lane back as soon as its run is queued, and the lane is
 * *draining*: whoever takes it next follows its `done` event. Once the lanes are crowded, a request
 * keeps its lane until the run has finished. */
#ifndef TARN_ENGINE_RUNTIME_LANES_H
#define TARN_ENGINE_RUNTIME_LANES_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/trace.h"
#include "engine/runtime/ticket.h"
#include "kernels/backend.h"
#include "pool/pool.h"

enum { COMMON_LANES = 4, LANE_COUNT = COMMON_LANES + 1 };

/* A model's batches use no more lanes than this while rows of it wait, since a few large batches
 * are quicker than many small ones. The second covers the host's time between them. */
enum { BATCHING_LANES = 2 };

/* A set of lanes, with a bit for each index. */
typedef unsigned lane_set_t;

typedef struct lane {
  int index;
  /* For whoever has the lease. The launcher's stream is that request's. */
  launcher_t launcher;
  pool_region_t *scratch; /* NULL until the lane is first leased. */
  device_event_t *done;   /* Marks the end of the lane's latest run. */

  /* Guarded by the lock. */
  struct lease *lease; /* NULL if the lane is idle or draining. */
  share_t *share;      /* Whose run occupies it; NULL if it is idle. */
  priority_t priority;
  const void *owner; /* The `owner` and `branch` of that run's lease. */
  int branch;
  double charged_seconds; /* What the share was charged beforehand. */
  double seconds;         /* The run's part of the device's time so far. */
  trace_span_t span;
} lane_t;

typedef enum lease_state {
  LEASE_WAITING,
  LEASE_GRANTED, /* It has `lane`, and must be ended. */
  LEASE_RIDING,  /* Another lease has taken its work into a batch. */
  LEASE_CARRIED, /* That batch has finished, with its work done. */
  LEASE_DROPPED, /* That batch failed. The work is still to do. */
} lease_state_t;

typedef struct lease {
  /* Set by the caller. */
  const ticket_t *ticket;
  const void *owner; /* Any address that stands for the request. */
  int branch;        /* Which of the request's streams the run goes on. */
  int preferred;     /* The lane to try first. */
  /* Leases with the same key, unless it is NULL, may share a batch. A lease waits for company until
   * `not_before`, in monotonic seconds, or until `enough_rows` are waiting. */
  const void *batch_key;
  double not_before;
  int64_t rows;
  int64_t enough_rows;
  void *work; /* For lease_gather's `admit`. */

  /* Set by the lanes. */
  lease_state_t state;
  lane_t *lane;
  bool must_follow;   /* The lane is draining another stream's work, so follow its `done`. */
  bool crowded;       /* No lane was idle, so wait for the run before ending the lease. */
  double waits_since; /* When it began to wait, until that wait has been counted. */
  TAILQ_ENTRY(lease) link;
  struct lease *next_rider;
  pthread_cond_t wake;
} lease_t;

typedef struct lanes {
  device_t *device;
  pool_t *pool;
  pthread_mutex_t lock;
  TAILQ_HEAD(, lease) waiting; /* In order of arrival. */
  double virtual_now;          /* The latest virtual time at which a lane was granted. */
  double metered_until;        /* The time up to which the lanes' `seconds` are counted. */
  lane_t at[LANE_COUNT];
} lanes_t;

void lanes_init(lanes_t *lanes, backend_t *backend, device_t *device, pool_t *pool);
void lanes_clear(lanes_t *lanes);
/* Has all who wait for a lane look at their tickets. */
void lanes_wake(lanes_t *lanes);
/* Tells the lanes that all of this owner's runs on these branches, a bit each, have finished. */
void lanes_drained(lanes_t *lanes, const void *owner, unsigned branches);

/* Waits until the lease is granted, carried or dropped. It fails if its ticket ends while it is
 * still waiting, or if the lane cannot be set up. */
pipeline_status_t lease_begin(lanes_t *lanes, lease_t *lease, pipeline_error_t *error);
/* Grants the lease only if nobody waits, and a lane is idle or is draining the same branch. */
bool lease_begin_if_idle(lanes_t *lanes, lease_t *lease);

/* Offers `admit` the `work` of each waiting lease with the same batch key, by priority and then
 * by arrival. Those that it takes become riders of `lease`. It is called under the lock. */
void lease_gather(lanes_t *lanes, lease_t *lease, bool (*admit)(void *context, void *work),
                  void *context);
/* Sends the lease's riders away, to do their own work. */
void lease_drop_riders(lanes_t *lanes, lease_t *lease);

/* Ends a granted lease whose run has finished, and with it the work of its riders. */
void lease_end_finished(lanes_t *lanes, lease_t *lease);
/* Ends a lease from lease_begin_if_idle on which nothing was queued. The owner must call
 * lanes_drained as after lease_end_queued, since the lane may still have its earlier run. */
void lease_end_unused(lanes_t *lanes, lease_t *lease);
/* Ends a granted lease that has no riders, after recording the lane's `done` on the launcher's
 * stream. The owner must call lanes_drained once that stream has been waited for. */
void lease_end_queued(lanes_t *lanes, lease_t *lease);

#endif
