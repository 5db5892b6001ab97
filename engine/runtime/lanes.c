#include "engine/runtime/lanes.h"

#include <math.h>
#include <stdio.h>

#include "base/float_mode.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "base/trace.h"

typedef struct lane_waiter {
  TAILQ_ENTRY(lane_waiter) link;
  pthread_cond_t wake;
  const ticket_t *ticket; /* NULL for a load. */
} lane_waiter_t;

void lanes_init(lanes_t *lanes, device_t *device, backend_t *backend, pool_t *pool) {
  *lanes = (lanes_t){.device = device, .backend = backend, .pool = pool};
  pthread_mutex_init(&lanes->lock, NULL);
  timed_condition_init(&lanes->changed);
  TAILQ_INIT(&lanes->waiters);
  for (int i = 0; i < LANE_COUNT; i++) {
    lanes->at[i] = (lane_t){lanes, i, device, {.backend = backend}, .staging = {device}};
  }
}

void lanes_clear(lanes_t *lanes) {
  if (!lanes->device) return;
  lanes_set_staging(lanes, 0);
  for (int i = 0; i < LANE_COUNT; i++) {
    lane_t *lane = &lanes->at[i];
    pool_region_destroy(lane->scratch);
    for (int k = 0; k < LANE_COUNT; k++) {
      lanes->device->ops->event_destroy(lanes->device, lane->marks[k]);
    }
    lanes->backend->ops->close_launcher(&lane->launcher);
    lanes->device->ops->stream_destroy(lane->launcher.stream);
  }
  pthread_cond_destroy(&lanes->changed);
  pthread_mutex_destroy(&lanes->lock);
}

void lanes_set_staging(lanes_t *lanes, size_t bytes) {
  pthread_mutex_lock(&lanes->lock);
  workers_destroy(lanes->copiers);
  lanes->copiers = bytes ? staging_start_copiers() : NULL;
  for (lane_t *lane = lanes->at; lane < lanes->at + LANE_COUNT; lane++) {
    staging_close(&lane->staging);
    if (bytes) lane->staging = staging_open(lanes->device, bytes, lanes->copiers);
  }
  pthread_mutex_unlock(&lanes->lock);
}

size_t lanes_staging_bytes(lanes_t *lanes) {
  size_t bytes = 0;
  pthread_mutex_lock(&lanes->lock);
  for (int i = 0; i < LANE_COUNT; i++) bytes += lanes->at[i].staging.bytes;
  pthread_mutex_unlock(&lanes->lock);
  return bytes;
}

/* ---- Stopping -------------------------------------------------------------------------------- */

pipeline_status_t lanes_check(const lanes_t *lanes, const ticket_t *ticket, const char *when,
                              pipeline_error_t *error) {
  if (__atomic_load_n(&lanes->lost, __ATOMIC_ACQUIRE)) {
    if (error) *error = lanes->loss;
    return PIPELINE_DEVICE_LOST;
  }
  return ticket ? ticket_check(ticket, when, error) : PIPELINE_OK;
}

pipeline_status_t lane_check(const lane_t *lane, pipeline_error_t *error) {
  return lanes_check(lane->lanes, lane->ticket, "while it ran", error);
}

static double deadline_of(const ticket_t *ticket) {
  return ticket ? ticket->deadline : INFINITY;
}

void lanes_wake(lanes_t *lanes) {
  pthread_mutex_lock(&lanes->lock);
  lane_waiter_t *waiter;
  TAILQ_FOREACH(waiter, &lanes->waiters, link) pthread_cond_signal(&waiter->wake);
  pthread_cond_broadcast(&lanes->changed);
  pthread_mutex_unlock(&lanes->lock);
}

static void note_loss(lanes_t *lanes, const pipeline_error_t *cause) {
  pthread_mutex_lock(&lanes->lock);
  if (!lanes->lost) {
    error_format(&lanes->loss, PIPELINE_DEVICE_LOST, "%s is lost, and needs a new process: %s",
                 lanes->device->name, cause->message);
    log_note(PIPELINE_LOG_ERROR, "%s", lanes->loss.message);
    __atomic_store_n(&lanes->lost, true, __ATOMIC_RELEASE);
  }
  pthread_mutex_unlock(&lanes->lock);
  lanes_wake(lanes);
}

/* ---- Running --------------------------------------------------------------------------------- */

static pipeline_status_t equip(lanes_t *lanes, lane_t *lane, pipeline_error_t *error) {
  if (lane->scratch) return PIPELINE_OK;
  char name[32];
  snprintf(name, sizeof name, "tarn lane %d", lane->index);
  device_t *device = lanes->device;
  pipeline_status_t status = PIPELINE_OK;
  if (!lane->launcher.stream) {
    status = device->ops->stream_create(device, name, &lane->launcher.stream, error);
  }
  for (int i = 0; i < LANE_COUNT && !status; i++) {
    if (!lane->marks[i]) status = device->ops->event_create(device, &lane->marks[i], error);
  }
  return status == PIPELINE_OK ? pool_region_growing(lanes->pool, &lane->scratch, error) : status;
}

/* Picks the free lane of lowest index, so that a light load keeps one lane's scratch and graphs
 * warm. */
static lane_t *free_lane(lanes_t *lanes, lane_set_t avoided) {
  for (int i = 0; i < LANE_COUNT; i++) {
    if (!lanes->at[i].taken && !(avoided >> i & 1)) return &lanes->at[i];
  }
  return NULL;
}

/* The callers of offer_free_lane, line_up and await_lane hold the lock. */
static void offer_free_lane(lanes_t *lanes) {
  lane_waiter_t *first = TAILQ_FIRST(&lanes->waiters);
  if (first && free_lane(lanes, 0)) pthread_cond_signal(&first->wake);
}

static void line_up(lanes_t *lanes, lane_waiter_t *waiter) {
  lane_waiter_t *next = waiter->ticket ? NULL : TAILQ_FIRST(&lanes->waiters);
  while (next && !next->ticket) next = TAILQ_NEXT(next, link);
  if (next) {
    TAILQ_INSERT_BEFORE(next, waiter, link);
  } else {
    TAILQ_INSERT_TAIL(&lanes->waiters, waiter, link);
  }
}

static pipeline_status_t await_lane(lanes_t *lanes, lane_waiter_t *waiter, lane_t **out,
                                    pipeline_error_t *error) {
  for (;;) {
    pipeline_status_t status =
        lanes_check(lanes, waiter->ticket, "while it waited for a lane", error);
    if (status != PIPELINE_OK) return status;
    *out = free_lane(lanes, 0);
    if (*out && waiter == TAILQ_FIRST(&lanes->waiters)) return PIPELINE_OK;
    timed_condition_wait(&waiter->wake, &lanes->lock, deadline_of(waiter->ticket));
  }
}

static pipeline_status_t take_lane(lanes_t *lanes, const ticket_t *ticket, lane_t **out,
                                   pipeline_error_t *error) {
  lane_waiter_t waiter = {.ticket = ticket};
  timed_condition_init(&waiter.wake);
  pthread_mutex_lock(&lanes->lock);
  line_up(lanes, &waiter);
  const bool waits = !free_lane(lanes, 0) || &waiter != TAILQ_FIRST(&lanes->waiters);
  if (waits) trace_begin(TRACE_WAIT, "wait for a lane");
  pipeline_status_t status = await_lane(lanes, &waiter, out, error);
  if (waits) trace_end();
  TAILQ_REMOVE(&lanes->waiters, &waiter, link);
  if (status == PIPELINE_OK) {
    (*out)->taken = true;
    (*out)->age = lanes->next_age++;
    (*out)->ticket = ticket;
  }
  offer_free_lane(lanes);
  pthread_mutex_unlock(&lanes->lock);
  pthread_cond_destroy(&waiter.wake);
  return status;
}

static void note_release(lanes_t *lanes) {
  lanes->releases++;
  pthread_cond_broadcast(&lanes->changed);
}

void lane_released(lane_t *lane) {
  pthread_mutex_lock(&lane->lanes->lock);
  note_release(lane->lanes);
  pthread_mutex_unlock(&lane->lanes->lock);
}

/* Frees the request's edges. Returns true if its work must start again, and otherwise gives the
 * lane back. */
static bool end_attempt(lanes_t *lanes, lane_t *lane) {
  edges_release(&lane->edges);
  edges_release(&lane->results);
  pthread_mutex_lock(&lanes->lock);
  const bool again = lane->must_restart;
  lane->must_restart = false;
  lane->taken = again;
  if (!again) lane->ticket = NULL;
  note_release(lanes);
  offer_free_lane(lanes);
  pthread_mutex_unlock(&lanes->lock);
  return again;
}

/* Waits for the lane's work. A fault on the device shows in whichever call comes next, as any
 * status or none. Only the wait tells for sure, so a loss that it finds overrides the work's
 * status. */
static pipeline_status_t finish(lane_t *lane, pipeline_status_t status, pipeline_error_t *error) {
  pipeline_error_t cause;
  lane_join(lane, ALL_LANES);
  const pipeline_status_t waited = lane->device->ops->stream_wait(lane->launcher.stream, &cause);
  if (waited == PIPELINE_DEVICE_LOST) {
    note_loss(lane->lanes, &cause);
    return lane_check(lane, error);
  }
  if (!status && waited && error) *error = cause;
  return status ? status : waited;
}

pipeline_status_t lanes_run(lanes_t *lanes, const ticket_t *ticket, pool_account_t *account,
                            lane_work_t *work, void *context, pipeline_error_t *error) {
  lane_t *lane = NULL;
  pipeline_status_t status = take_lane(lanes, ticket, &lane, error);
  if (status != PIPELINE_OK) return status;
  const fenv_t mode = float_mode_reset();
  do {
    lane->edges = (edges_t){lanes->pool, account};
    lane->results = (edges_t){lanes->pool, account, .keepable = true};
    staging_reset(&lane->staging);
    status = equip(lanes, lane, error);
    if (status == PIPELINE_OK) status = finish(lane, work(context, lane, error), error);
  } while (end_attempt(lanes, lane));
  float_mode_restore(&mode);
  return status;
}

pipeline_status_t lanes_run_load(lanes_t *lanes, pool_account_t *account, lane_work_t *work,
                                 void *context, pipeline_error_t *error) {
  return lanes_run(lanes, NULL, account, work, context, error);
}

pipeline_status_t lane_download(lane_t *lane, const void *from, size_t bytes, arena_t *arena,
                                char **out, pipeline_error_t *error) {
  device_stream_t *stream = lane->launcher.stream;
  const pipeline_status_t status =
      staging_download(&lane->staging, stream, from, bytes, arena, out, error);
  return status ? status : lane->device->ops->stream_wait(stream, error);
}

/* ---- Branches -------------------------------------------------------------------------------- */

void lane_fork(lane_t *lane) {
  lane->device->ops->event_record(lane->launcher.stream, lane->marks[lane->index]);
}

static bool anyone_waits(const lanes_t *lanes) {
  bool waits = !TAILQ_EMPTY(&lanes->waiters);
  for (int i = 0; i < LANE_COUNT; i++) waits |= lanes->at[i].short_of_memory;
  return waits;
}

static void end_loan(lane_t *borrowed) {
  lanes_t *lanes = borrowed->lanes;
  borrowed->borrower = NULL;
  pthread_mutex_lock(&lanes->lock);
  borrowed->taken = false;
  note_release(lanes);
  offer_free_lane(lanes);
  pthread_mutex_unlock(&lanes->lock);
}

lane_t *lane_borrow(lane_t *lane, lane_set_t avoided) {
  lanes_t *lanes = lane->lanes;
  pthread_mutex_lock(&lanes->lock);
  lane_t *borrowed = anyone_waits(lanes) ? NULL : free_lane(lanes, avoided);
  if (borrowed) borrowed->taken = true;
  pthread_mutex_unlock(&lanes->lock);
  if (!borrowed) return NULL;
  if (equip(lanes, borrowed, NULL) != PIPELINE_OK) {
    end_loan(borrowed);
    return NULL;
  }
  borrowed->borrower = lane;
  lane->device->ops->stream_follow(borrowed->launcher.stream, lane->marks[lane->index]);
  return borrowed;
}

void lane_give_back(lane_t *borrowed) {
  lane_t *lane = borrowed->borrower;
  lane->device->ops->event_record(borrowed->launcher.stream, lane->marks[borrowed->index]);
  lane->branches |= 1U << borrowed->index;
  end_loan(borrowed);
}

void lane_join(lane_t *lane, lane_set_t others) {
  const lane_t *own = lane->borrower ? lane->borrower : lane;
  if (lane == own) {
    others &= lane->branches;
    lane->branches &= ~others;
  }
  for (int i = 0; i < LANE_COUNT; i++) {
    if (others >> i & 1) lane->device->ops->stream_follow(lane->launcher.stream, own->marks[i]);
  }
}

/* ---- Waiting for memory. The helpers' callers hold the lock. --------------------------------- */

static bool an_older_one_waits(const lane_t *lane) {
  for (const lane_t *other = lane->lanes->at; other < lane->lanes->at + LANE_COUNT; other++) {
    if (other->taken && other->short_of_memory && other->age < lane->age) return true;
  }
  return false;
}

/* Called for the oldest waiting request. If every other holder of a lane is blocked too, tells the
 * youngest that has edges to start again. Returns false if no other lane can ever free anything. */
static bool ask_for_memory(const lane_t *lane) {
  lane_t *youngest = NULL;
  for (lane_t *other = lane->lanes->at; other < lane->lanes->at + LANE_COUNT; other++) {
    if (other == lane || !other->taken) continue;
    if (!other->blocked || other->must_restart) return true;
    bool holds = other->edges.claimed || other->results.claimed;
    if (holds && (!youngest || other->age > youngest->age)) youngest = other;
  }
  if (!youngest) return false;
  youngest->must_restart = true;
  pthread_cond_broadcast(&lane->lanes->changed);
  return true;
}

static void begin_blocking(lane_t *lane) {
  trace_begin(TRACE_WAIT, "wait for memory");
  lane->waited_seconds -= monotonic_seconds();
  lane->blocked = lane->short_of_memory = true;
  pthread_cond_broadcast(&lane->lanes->changed);
}

static void end_blocking(lane_t *lane) {
  lane->blocked = false;
  lane->waited_seconds += monotonic_seconds();
  trace_end();
}

/* A claim's last attempt: how it failed, and the count of releases that it had seen. Before the
 * first attempt its status is PIPELINE_OK. */
typedef struct attempt {
  pipeline_status_t status;
  uint64_t releases;
} attempt_t;

/* Waits until no older request is waiting, and some memory has been released since the last
 * attempt. If none ever can be, it gives that attempt's failure. */
static pipeline_status_t await_turn(lane_t *lane, attempt_t last, pipeline_error_t *error) {
  lanes_t *lanes = lane->lanes;
  pipeline_status_t status = PIPELINE_OK;
  while (!status) {
    if (lane->must_restart) {
      status = error_set(error, PIPELINE_BUSY, "an older request needs the memory");
      break;
    }
    const bool behind = an_older_one_waits(lane);
    if (!behind && (!last.status || last.releases != lanes->releases)) break;
    status = lanes_check(lanes, lane->ticket, "while it waited for memory", error);
    if (!status && !behind && !ask_for_memory(lane)) status = last.status;
    if (status != PIPELINE_OK) break;
    if (!lane->blocked) begin_blocking(lane);
    timed_condition_wait(&lanes->changed, &lanes->lock, deadline_of(lane->ticket));
  }
  if (lane->blocked) end_blocking(lane);
  return status;
}

static pipeline_status_t call_unlocked(lane_work_t *work, void *context, lane_t *lane,
                                       pipeline_error_t *error) {
  pthread_mutex_unlock(&lane->lanes->lock);
  const pipeline_status_t status = work(context, lane, error);
  pthread_mutex_lock(&lane->lanes->lock);
  return status;
}

pipeline_status_t lane_claim(lane_t *lane, lane_work_t *check, lane_work_t *take, void *context,
                             pipeline_error_t *error) {
  lanes_t *lanes = lane->lanes;
  pipeline_status_t status = lane_check(lane, error);
  if (status == PIPELINE_OK) status = check(context, lane, error);
  if (status != PIPELINE_OK) return status;
  pthread_mutex_lock(&lanes->lock);
  status = await_turn(lane, (attempt_t){PIPELINE_OK}, error);
  while (!status) {
    attempt_t attempt = {.releases = lanes->releases};
    status = attempt.status = call_unlocked(take, context, lane, error);
    if (!is_memory_shortage(status)) break;
    /* Another claim may have failed over memory that this attempt held for a moment, so count a
     * release. This claim must not retry because of its own release. */
    lane->short_of_memory = true;
    note_release(lanes);
    attempt.releases++;
    status = await_turn(lane, attempt, error);
    if (!status) status = call_unlocked(check, context, lane, error);
  }
  if (lane->short_of_memory) pthread_cond_broadcast(&lanes->changed);
  lane->short_of_memory = false;
  pthread_mutex_unlock(&lanes->lock);
  return status;
}
