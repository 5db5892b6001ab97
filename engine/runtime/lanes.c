#include "engine/runtime/lanes.h"

#include <math.h>

#include "base/numbers.h"
#include "base/thread.h"

/* How device time is divided between priorities that all have work waiting. */
static const double WEIGHTS[PRIORITY_COUNT] = {1, 8, 64};
/* Virtual seconds by which each level of priority goes ahead, so that after a pause a higher one is
 * served first whatever it had before. */
static const double HEAD_START = 1e-3;

void lanes_init(lanes_t *lanes, backend_t *backend, device_t *device, pool_t *pool) {
  *lanes = (lanes_t){device, pool};
  pthread_mutex_init(&lanes->lock, NULL);
  TAILQ_INIT(&lanes->waiting);
  for (int i = 0; i < LANE_COUNT; i++) lanes->at[i] = (lane_t){i, {backend}};
}

void lanes_clear(lanes_t *lanes) {
  for (lane_t *lane = lanes->at; lane < lanes->at + LANE_COUNT; lane++) {
    pool_region_destroy(lane->scratch);
    lanes->device->ops->event_destroy(lanes->device, lane->done);
    lane->launcher.backend->ops->close_launcher(&lane->launcher);
  }
  pthread_mutex_destroy(&lanes->lock);
}

void lanes_wake(lanes_t *lanes) {
  pthread_mutex_lock(&lanes->lock);
  lease_t *lease;
  TAILQ_FOREACH(lease, &lanes->waiting, link) pthread_cond_signal(&lease->wake);
  pthread_mutex_unlock(&lanes->lock);
}

/* ---- Charging for time. From here on, static functions need the lock. ------------------------ */

/* Runs that overlap share the device, so each is charged an equal part of the time. */
static void meter(lanes_t *lanes) {
  const double now = monotonic_seconds();
  int busy = 0;
  for (int i = 0; i < LANE_COUNT; i++) busy += lanes->at[i].share != NULL;
  for (int i = 0; i < LANE_COUNT; i++) {
    if (lanes->at[i].share) lanes->at[i].seconds += (now - lanes->metered_until) / busy;
  }
  lanes->metered_until = now;
}

static double *virtual_time_of(const lease_t *lease) {
  return &lease->ticket->share->by_priority[lease->ticket->priority].virtual_time;
}

static void charge(share_t *share, priority_t priority, double seconds) {
  share->by_priority[priority].virtual_time += seconds / WEIGHTS[priority];
}

/* Makes the lane idle, and divides its run's time between the lease's share and its riders'. */
static void vacate(lanes_t *lanes, lane_t *lane) {
  meter(lanes);
  const lease_t *riders = lane->lease ? lane->lease->next_rider : NULL;
  int parts = 1;
  for (const lease_t *rider = riders; rider; rider = rider->next_rider) parts++;
  const double each = lane->seconds / parts;
  for (const lease_t *rider = riders; rider; rider = rider->next_rider) {
    charge(rider->ticket->share, rider->ticket->priority, each);
    share_add(&rider->ticket->share->device_nanoseconds, each);
  }
  share_t *share = lane->share;
  charge(share, lane->priority, each - lane->charged_seconds);
  share_add(&share->device_nanoseconds, each);
  share->typical_seconds += (each - share->typical_seconds) / 4;
  share->lanes_held--;
  trace_span_end(&lane->span);
  lane->share = NULL;
  lane->lease = NULL;
}

/* The share is charged a typical run at once, so that it does not take every lane before the first
 * of its runs has been timed. */
static void grant(lanes_t *lanes, lease_t *lease, lane_t *lane) {
  const bool continues = lane->owner == lease->owner && lane->branch == lease->branch;
  lease->must_follow = lane->share && !continues;
  lease->crowded |= lease->must_follow || lane->index == COMMON_LANES;
  if (lane->share) vacate(lanes, lane);
  meter(lanes);
  share_t *share = lease->ticket->share;
  lane->lease = lease;
  lane->share = share;
  lane->priority = lease->ticket->priority;
  lane->owner = lease->owner;
  lane->branch = lease->branch;
  lane->seconds = 0;
  lane->charged_seconds = share->typical_seconds;
  if (share->name) lane->span = trace_span_start(TRACE_DEVICE, share->name, lease->ticket->id);
  share->lanes_held++;
  lanes->virtual_now = fmax(lanes->virtual_now, *virtual_time_of(lease));
  charge(share, lane->priority, lane->charged_seconds);
  lease->lane = lane;
  lease->state = LEASE_GRANTED;
}

/* ---- Choosing -------------------------------------------------------------------------------- */

/* A lane on which the run can start at once: the one that its own stream is draining, or an idle
 * one. */
static lane_t *ready_lane(lanes_t *lanes, const lease_t *lease) {
  lane_t *idle = NULL;
  for (int i = 0; i < COMMON_LANES; i++) {
    lane_t *lane = &lanes->at[(lease->preferred + i) % COMMON_LANES];
    if (!lane->share && !idle) idle = lane;
    if (lane->share && !lane->lease && lane->owner == lease->owner &&
        lane->branch == lease->branch) {
      return lane;
    }
  }
  return idle;
}

static lane_t *available_lane(lanes_t *lanes, const lease_t *lease) {
  lane_t *lane = ready_lane(lanes, lease);
  lane_t *last = &lanes->at[COMMON_LANES];
  const share_t *share = lease->ticket->share;
  /* A light share's own run on the last lane will end sooner than another's on any other. */
  if (!lane && last->share == share && share->lanes_held == 1) return last->lease ? NULL : last;
  if (!lane && !last->lease && !share->lanes_held) lane = last;
  for (int i = 0; i < COMMON_LANES && !lane; i++) {
    if (!lanes->at[i].lease) lane = &lanes->at[i];
  }
  return lane;
}

/* Whether the lease should leave a free lane alone, for the sake of a larger batch. */
static bool holds_back(const lanes_t *lanes, const lease_t *lease, double now) {
  if (!lease->batch_key) return false;
  int running = 0;
  for (const lane_t *lane = lanes->at; lane < lanes->at + LANE_COUNT; lane++) {
    running += lane->lease && lane->lease->crowded && lane->lease->batch_key == lease->batch_key;
  }
  if (running >= BATCHING_LANES && lease->ticket->priority != PRIORITY_HIGH) return true;
  if (now >= lease->not_before) return false;
  int64_t rows = 0;
  const lease_t *other;
  TAILQ_FOREACH(other, &lanes->waiting, link) {
    if (other->batch_key == lease->batch_key) rows += other->rows;
  }
  return rows < lease->enough_rows;
}

static double place_of(const lease_t *lease) {
  return *virtual_time_of(lease) - lease->ticket->priority * HEAD_START;
}

static void stop_waiting(lanes_t *lanes, lease_t *lease) {
  TAILQ_REMOVE(&lanes->waiting, lease, link);
  lease->ticket->share->by_priority[lease->ticket->priority].waiting--;
}

/* Grants lanes to waiting leases for as long as any can have one. */
static void dispatch(lanes_t *lanes) {
  while (!TAILQ_EMPTY(&lanes->waiting)) {
    const double now = monotonic_seconds();
    lease_t *first = NULL;
    lease_t *lease;
    TAILQ_FOREACH(lease, &lanes->waiting, link) {
      if (first && place_of(lease) >= place_of(first)) continue;
      if (available_lane(lanes, lease) && !holds_back(lanes, lease, now)) first = lease;
    }
    if (!first) return;
    stop_waiting(lanes, first);
    first->crowded |= !TAILQ_EMPTY(&lanes->waiting);
    grant(lanes, first, available_lane(lanes, first));
    pthread_cond_signal(&first->wake);
  }
}

/* ---- Leases ---------------------------------------------------------------------------------- */

/* A share earns nothing while it asks for nothing. */
static void catch_up(const lanes_t *lanes, const lease_t *lease) {
  if (lease->ticket->share->by_priority[lease->ticket->priority].waiting) return;
  *virtual_time_of(lease) = fmax(*virtual_time_of(lease), lanes->virtual_now);
}

static pipeline_status_t await_outcome(lanes_t *lanes, lease_t *lease, pipeline_error_t *error) {
  const ticket_t *ticket = lease->ticket;
  while (lease->state == LEASE_WAITING) {
    const pipeline_status_t status = ticket_check(ticket, "while it waited for a lane", error);
    if (status != PIPELINE_OK) {
      stop_waiting(lanes, lease);
      return status;
    }
    const bool lingers = monotonic_seconds() < lease->not_before;
    if (!lingers && lease->not_before) dispatch(lanes);
    if (lease->state != LEASE_WAITING) break;
    timed_condition_wait(&lease->wake, &lanes->lock,
                         lingers ? fmin(lease->not_before, ticket->deadline) : ticket->deadline);
  }
  while (lease->state == LEASE_RIDING) pthread_cond_wait(&lease->wake, &lanes->lock);
  return PIPELINE_OK;
}

static pipeline_status_t equip(lanes_t *lanes, lease_t *lease, pipeline_error_t *error) {
  lane_t *lane = lease->lane;
  if (lane->scratch) return PIPELINE_OK;
  pipeline_status_t status =
      lane->done ? PIPELINE_OK
                 : lanes->device->ops->event_create(lanes->device, &lane->done, error);
  if (!status) status = pool_region_growing(lanes->pool, &lane->scratch, error);
  if (status) lease_end_finished(lanes, lease);
  return status;
}

pipeline_status_t lease_begin(lanes_t *lanes, lease_t *lease, pipeline_error_t *error) {
  const ticket_t *ticket = lease->ticket;
  const double start = monotonic_seconds();
  pipeline_status_t status = PIPELINE_OK;
  lease->state = LEASE_WAITING;
  lease->next_rider = NULL;
  timed_condition_init(&lease->wake);
  pthread_mutex_lock(&lanes->lock);
  catch_up(lanes, lease);
  ticket->share->by_priority[ticket->priority].waiting++;
  TAILQ_INSERT_TAIL(&lanes->waiting, lease, link);
  dispatch(lanes);
  if (lease->state == LEASE_WAITING) {
    lease->crowded = true;
    lease->waits_since = start;
    trace_begin(TRACE_WAIT, "wait for a lane");
    status = await_outcome(lanes, lease, error);
    trace_end();
    if (lease->waits_since) {
      ticket_note_queued(ticket, monotonic_seconds() - start);
    }
  }
  pthread_mutex_unlock(&lanes->lock);
  pthread_cond_destroy(&lease->wake);
  return lease->state == LEASE_GRANTED ? equip(lanes, lease, error) : status;
}

bool lease_begin_if_idle(lanes_t *lanes, lease_t *lease) {
  pthread_mutex_lock(&lanes->lock);
  lane_t *lane = TAILQ_EMPTY(&lanes->waiting) ? ready_lane(lanes, lease) : NULL;
  if (lane) catch_up(lanes, lease);
  if (lane) grant(lanes, lease, lane);
  pthread_mutex_unlock(&lanes->lock);
  return lane && equip(lanes, lease, NULL) == PIPELINE_OK;
}

void lease_gather(lanes_t *lanes, lease_t *lease, bool (*admit)(void *context, void *work),
                  void *context) {
  pthread_mutex_lock(&lanes->lock);
  const double now = monotonic_seconds();
  for (int priority = PRIORITY_HIGH; priority >= PRIORITY_LOW; priority--) {
    for (lease_t *next, *other = TAILQ_FIRST(&lanes->waiting); other; other = next) {
      next = TAILQ_NEXT(other, link);
      if (other->batch_key != lease->batch_key || (int)other->ticket->priority != priority ||
          ticket_check(other->ticket, "", NULL) != PIPELINE_OK || !admit(context, other->work)) {
        continue;
      }
      stop_waiting(lanes, other);
      ticket_note_queued(other->ticket, now - other->waits_since);
      other->waits_since = 0;
      other->state = LEASE_RIDING;
      other->next_rider = lease->next_rider;
      lease->next_rider = other;
      lease->crowded = true;
    }
  }
  pthread_mutex_unlock(&lanes->lock);
}

static void settle_riders(lease_t *lease, lease_state_t outcome) {
  for (lease_t *rider = lease->next_rider; rider; rider = rider->next_rider) {
    rider->state = outcome;
    rider->lane = lease->lane;
    pthread_cond_signal(&rider->wake);
  }
  lease->next_rider = NULL;
}

void lease_drop_riders(lanes_t *lanes, lease_t *lease) {
  pthread_mutex_lock(&lanes->lock);
  settle_riders(lease, LEASE_DROPPED);
  pthread_mutex_unlock(&lanes->lock);
}

void lease_end_finished(lanes_t *lanes, lease_t *lease) {
  pthread_mutex_lock(&lanes->lock);
  vacate(lanes, lease->lane);
  dispatch(lanes);
  settle_riders(lease, LEASE_CARRIED);
  pthread_mutex_unlock(&lanes->lock);
}

void lease_end_unused(lanes_t *lanes, lease_t *lease) {
  pthread_mutex_lock(&lanes->lock);
  lease->lane->lease = NULL;
  dispatch(lanes);
  pthread_mutex_unlock(&lanes->lock);
}

void lease_end_queued(lanes_t *lanes, lease_t *lease) {
  lanes->device->ops->event_record(lease->lane->launcher.stream, lease->lane->done);
  lease_end_unused(lanes, lease);
}

void lanes_drained(lanes_t *lanes, const void *owner, unsigned branches) {
  pthread_mutex_lock(&lanes->lock);
  for (lane_t *lane = lanes->at; lane < lanes->at + LANE_COUNT; lane++) {
    if (lane->share && !lane->lease && lane->owner == owner && branches >> lane->branch & 1) {
      vacate(lanes, lane);
    }
  }
  dispatch(lanes);
  pthread_mutex_unlock(&lanes->lock);
}
