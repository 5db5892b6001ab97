#include "engine/runtime/seats.h"

#include <math.h>
#include <stdio.h>

#include "base/float_mode.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "engine/runtime/memory_wait.h"
#include "engine/runtime/succession.h"

enum {
  CORES_FOR_EACH_SPINNER = 4,
  /* Seated requests' edges are expected to fill a quarter of the budget at most. */
  BUDGET_FOR_EACH_EDGE_BYTE = 4,
  SMALL_STAGING_BYTES = 1 << 20, /* The area keeps room for requests that want no more. */
  FIRST_EXPECTED_EDGE_BYTES = 8 << 20,
};

void seats_init(seats_t *seats, device_t *device, backend_t *backend, pool_t *pool) {
  *seats = (seats_t){device, backend, pool};
  seats->most_spinning = (int)max_int(thread_core_count() / CORES_FOR_EACH_SPINNER, 1);
  lanes_init(&seats->lanes, backend, device, pool);
  staging_area_init(&seats->staging, device);
  pthread_mutex_init(&seats->lock, NULL);
  timed_condition_init(&seats->memory_changed);
  TAILQ_INIT(&seats->waiting);
  TAILQ_INIT(&seats->taken);
  for (int i = 0; i < DEVICE_URGENCIES; i++) TAILQ_INIT(&seats->spare[i]);
}

static void destroy_seat(seat_t *seat) {
  const device_ops_t *ops = seat->device->ops;
  seat->launcher.backend->ops->close_launcher(&seat->launcher);
  for (int i = 0; i < BRANCH_COUNT; i++) {
    ops->stream_destroy(seat->streams[i]);
    ops->event_destroy(seat->device, seat->marks[i]);
  }
  ops->event_destroy(seat->device, seat->ready);
  memory_free(seat);
}

void seats_trim(seats_t *seats) {
  struct seat_list spare = TAILQ_HEAD_INITIALIZER(spare);
  pthread_mutex_lock(&seats->lock);
  for (int i = 0; i < DEVICE_URGENCIES; i++) TAILQ_CONCAT(&spare, &seats->spare[i], link);
  pthread_mutex_unlock(&seats->lock);
  for (seat_t *next, *seat = TAILQ_FIRST(&spare); seat; seat = next) {
    next = TAILQ_NEXT(seat, link);
    destroy_seat(seat);
  }
}

void seats_clear(seats_t *seats) {
  if (!seats->device) return;
  seats_trim(seats);
  staging_area_clear(&seats->staging);
  lanes_clear(&seats->lanes);
  pthread_cond_destroy(&seats->memory_changed);
  pthread_mutex_destroy(&seats->lock);
}

/* ---- Stopping -------------------------------------------------------------------------------- */

pipeline_status_t seats_check(const seats_t *seats, const ticket_t *ticket, const char *when,
                              pipeline_error_t *error) {
  if (__atomic_load_n(&seats->lost, __ATOMIC_ACQUIRE)) {
    if (error) *error = seats->loss;
    return PIPELINE_DEVICE_LOST;
  }
  return ticket ? ticket_check(ticket, when, error) : PIPELINE_OK;
}

pipeline_status_t seat_check(const seat_t *seat, pipeline_error_t *error) {
  return seats_check(seat->seats, seat->ticket, "while it ran", error);
}

void seats_wake(seats_t *seats) {
  pthread_mutex_lock(&seats->lock);
  waiter_t *waiter;
  TAILQ_FOREACH(waiter, &seats->waiting, link) pthread_cond_signal(&waiter->wake);
  pthread_cond_broadcast(&seats->memory_changed);
  successions_wake(seats);
  pthread_mutex_unlock(&seats->lock);
  lanes_wake(&seats->lanes);
}

static void note_loss(seats_t *seats, const pipeline_error_t *cause) {
  pthread_mutex_lock(&seats->lock);
  if (!seats->lost) {
    error_format(&seats->loss, PIPELINE_DEVICE_LOST, "%s is lost, and needs a new process: %s",
                 seats->device->name, cause->message);
    log_note(PIPELINE_LOG_ERROR, "%s", seats->loss.message);
    __atomic_store_n(&seats->lost, true, __ATOMIC_RELEASE);
  }
  pthread_mutex_unlock(&seats->lock);
  seats_wake(seats);
}

/* ---- Getting a seat. The static functions here need the lock, up to take_seat. --------------- */

static footprint_t expected_of(const share_t *share) {
  return share->expected.edge_bytes ? share->expected : (footprint_t){FIRST_EXPECTED_EDGE_BYTES};
}

/* As many requests as there are lanes may always try, since the rules for memory sort them out. */
static bool has_room_for(const seats_t *seats, const ticket_t *ticket) {
  const int ample = seats->device->ample_regions;
  if (seats->taken_count < COMMON_LANES) return true;
  if (!ticket->share->seated || ticket->priority == PRIORITY_HIGH) {
    if (seats->taken_count < 2 * ample && (!ticket->share->seated || !seats->short_count)) {
      return true;
    }
  }
  const footprint_t more = expected_of(ticket->share);
  const bool overflows =
      more.staging_bytes > SMALL_STAGING_BYTES &&
      seats->expected.staging_bytes + more.staging_bytes > staging_area_capacity(&seats->staging);
  return seats->taken_count < ample && !seats->short_count && !overflows &&
         seats->expected.edge_bytes + more.edge_bytes <=
             pool_budget(seats->pool) / BUDGET_FOR_EACH_EDGE_BYTE;
}

/* The waiter to be seated next, if there is room. Only a share with no seat may pass the first. */
static waiter_t *next_to_sit(const seats_t *seats) {
  waiter_t *waiter = TAILQ_FIRST(&seats->waiting);
  if (!waiter || has_room_for(seats, waiter->ticket)) return waiter;
  while (waiter && waiter->ticket->share->seated) waiter = TAILQ_NEXT(waiter, link);
  return waiter && has_room_for(seats, waiter->ticket) ? waiter : NULL;
}

static void call_next(seats_t *seats) {
  waiter_t *next = next_to_sit(seats);
  if (next) pthread_cond_signal(&next->wake);
}

static pipeline_status_t await_room(seats_t *seats, waiter_t *waiter, pipeline_error_t *error) {
  const ticket_t *ticket = waiter->ticket;
  pipeline_status_t status = seats_check(seats, ticket, "before it started", error);
  if (status || next_to_sit(seats) == waiter) return status;
  const double start = monotonic_seconds();
  trace_begin(TRACE_WAIT, "wait for a seat");
  while (!status && next_to_sit(seats) != waiter) {
    call_next(seats);
    timed_condition_wait(&waiter->wake, &seats->lock, ticket->deadline);
    status = seats_check(seats, ticket, "while it waited for a seat", error);
  }
  trace_end();
  ticket_note_queued(ticket, monotonic_seconds() - start);
  return status;
}

/* A share with under a third of the seats is light, and its kernels should not queue behind theirs.
 */
static device_urgency_t urgency_for(const seats_t *seats, const ticket_t *ticket) {
  if (ticket->priority == PRIORITY_HIGH) return DEVICE_URGENT;
  const bool light = (ticket->share->seated + 1) * 3 <= seats->taken_count;
  return ticket->priority == PRIORITY_NORMAL && light ? DEVICE_FAVOURED : DEVICE_ROUTINE;
}

static seat_t *sit_down(seats_t *seats, const ticket_t *ticket) {
  const device_urgency_t urgency = urgency_for(seats, ticket);
  seat_t *seat = TAILQ_FIRST(&seats->spare[urgency]);
  if (seat) {
    TAILQ_REMOVE(&seats->spare[urgency], seat, link);
  } else {
    seat = memory_take(sizeof *seat);
    if (!seat) return NULL;
    *seat = (seat_t){seats,
                     seats->device,
                     {seats->backend},
                     {&seats->staging},
                     .number = seats->created_count++,
                     .urgency = urgency};
  }
  seat->ticket = ticket;
  seat->sitting = ++seats->sittings;
  seat->home_lane = 0;
  seat->staging.peak_wanted_bytes = 0;
  seat->expected = expected_of(ticket->share);
  seats->expected.edge_bytes += seat->expected.edge_bytes;
  seats->expected.staging_bytes += seat->expected.staging_bytes;
  ticket->share->seated++;
  __atomic_add_fetch(&seats->taken_count, 1, __ATOMIC_RELAXED);
  TAILQ_INSERT_TAIL(&seats->taken, seat, link);
  return seat;
}

/* The expectation rises at once and falls slowly, since too low a one costs evictions. */
static void stand_up(seats_t *seats, seat_t *seat, size_t edge_bytes) {
  share_t *share = seat->ticket->share;
  share->expected = (footprint_t){
      max_int(round_up(max_int(edge_bytes, 1), DEVICE_GRANULE), share->expected.edge_bytes / 8 * 7),
      max_int(seat->staging.peak_wanted_bytes, share->expected.staging_bytes / 8 * 7)};
  share->seated--;
  seats->expected.edge_bytes -= seat->expected.edge_bytes;
  seats->expected.staging_bytes -= seat->expected.staging_bytes;
  __atomic_sub_fetch(&seats->taken_count, 1, __ATOMIC_RELAXED);
  TAILQ_REMOVE(&seats->taken, seat, link);
  TAILQ_INSERT_HEAD(&seats->spare[seat->urgency], seat, link);
  call_next(seats);
}

static pipeline_status_t take_seat(seats_t *seats, const ticket_t *ticket, seat_t **out,
                                   pipeline_error_t *error) {
  waiter_t waiter;
  pthread_mutex_lock(&seats->lock);
  turns_join(&seats->waiting, &waiter, ticket);
  pipeline_status_t status = await_room(seats, &waiter, error);
  turns_leave(&seats->waiting, &waiter);
  if (!status && !(*out = sit_down(seats, ticket))) status = error_no_memory(error);
  call_next(seats);
  pthread_mutex_unlock(&seats->lock);
  return status;
}

/* ---- Running --------------------------------------------------------------------------------- */

/* Creates one of the seat's streams with its mark, unless it has them. */
static pipeline_status_t equip(seat_t *seat, int branch, pipeline_error_t *error) {
  if (seat->equipped >> branch & 1) return PIPELINE_OK;
  device_t *device = seat->device;
  const device_ops_t *ops = device->ops;
  char name[48];
  snprintf(name, sizeof name, branch ? "tarn seat %d, branch %d" : "tarn seat %d", seat->number,
           branch);
  pipeline_status_t status =
      seat->ready ? PIPELINE_OK : ops->event_create(device, &seat->ready, error);
  if (!status && !seat->marks[branch]) {
    status = ops->event_create(device, &seat->marks[branch], error);
  }
  if (!status) {
    status = ops->stream_create(device, name, seat->urgency, &seat->streams[branch], error);
  }
  if (!status) seat->equipped |= 1U << branch;
  return status;
}

bool seats_are_busy(const seats_t *seats) {
  return __atomic_load_n(&seats->taken_count, __ATOMIC_RELAXED) > seats->most_spinning;
}

static bool cores_are_few(const seats_t *seats) {
  return seats->most_spinning < BATCHING_LANES;
}

static pipeline_status_t wait_for_stream(seat_t *seat, bool may_sleep, pipeline_error_t *error) {
  /* A small copy ends sooner than a thread could go to sleep and wake. */
  const double awake_seconds = cores_are_few(seat->seats) ? 0 : 20e-6;
  const device_ops_t *ops = seat->device->ops;
  if (may_sleep && seats_are_busy(seat->seats) && seat->urgency != DEVICE_URGENT) {
    ops->stream_rest(seat->launcher.stream, awake_seconds);
  }
  const pipeline_status_t status = ops->stream_wait(seat->launcher.stream, error);
  staging_release(&seat->staging, &seat->staging.uploads);
  if (seat->on_lanes) lanes_drained(&seat->seats->lanes, seat, ~seat->unjoined);
  seat->on_lanes &= seat->unjoined != 0;
  return status;
}

pipeline_status_t seat_wait(seat_t *seat, pipeline_error_t *error) {
  return wait_for_stream(seat, true, error);
}

pipeline_status_t seat_wait_in_lane(seat_t *seat, pipeline_error_t *error) {
  return wait_for_stream(seat, cores_are_few(seat->seats), error);
}

pipeline_status_t seat_download(seat_t *seat, const void *from, size_t bytes, arena_t *arena,
                                char **out, pipeline_error_t *error) {
  const pipeline_status_t status =
      staging_download(&seat->staging, seat->launcher.stream, from, bytes, arena, out, error);
  return status ? status : seat_wait(seat, error);
}

/* Gives the work's `status` or else the device's, except that a loss of the device overrides all.
 */
static pipeline_status_t settle(seat_t *seat, pipeline_status_t status, pipeline_status_t of_device,
                                const pipeline_error_t *cause, pipeline_error_t *error) {
  if (of_device == PIPELINE_DEVICE_LOST) {
    note_loss(seat->seats, cause);
    return seat_check(seat, error);
  }
  if (!status && of_device && error) *error = *cause;
  return status ? status : of_device;
}

/* Waits for all the request's work. A fault on the device shows in whichever call comes next, as
 * any status or none, and only this wait tells for sure. */
static pipeline_status_t finish(seat_t *seat, pipeline_status_t status, pipeline_error_t *error) {
  pipeline_error_t cause;
  seat_join(seat, ALL_BRANCHES);
  return settle(seat, status, seat_wait(seat, &cause), &cause, error);
}

/* Frees what the attempt held, and gives up the seat unless the work must start again. */
static bool end_attempt(seats_t *seats, seat_t *seat) {
  const size_t edge_bytes = seat->edges.claimed;
  staging_release(&seat->staging, &seat->staging.downloads);
  edges_release(&seat->edges);
  edges_release(&seat->results);
  pthread_mutex_lock(&seats->lock);
  const bool again = seat->must_restart;
  seat->must_restart = false;
  if (!again) stand_up(seats, seat, edge_bytes);
  memory_note_release(seats);
  pthread_mutex_unlock(&seats->lock);
  return again;
}

pipeline_status_t seats_run(seats_t *seats, const ticket_t *ticket, pool_account_t *account,
                            seat_work_t *work, void *context, pipeline_error_t *error) {
  seat_t *seat = NULL;
  pipeline_status_t status = take_seat(seats, ticket, &seat, error);
  if (status != PIPELINE_OK) return status;
  pipeline_error_t cause;
  const fenv_t mode = float_mode_reset();
  do {
    seat->edges = (edges_t){seats->pool, account};
    seat->results = (edges_t){seats->pool, account, .keepable = true};
    status = equip(seat, 0, &cause);
    seat->launcher.stream = seat->streams[0];
    status = status ? settle(seat, PIPELINE_OK, status, &cause, error)
                    : finish(seat, work(context, seat, error), error);
  } while (end_attempt(seats, seat));
  float_mode_restore(&mode);
  return status;
}

pipeline_status_t seats_run_load(seats_t *seats, pool_account_t *account, seat_work_t *work,
                                 void *context, pipeline_error_t *error) {
  const ticket_t ticket = {
      .deadline = INFINITY, .priority = PRIORITY_NORMAL, .share = &seats->loads};
  return seats_run(seats, &ticket, account, work, context, error);
}

/* ---- Branches -------------------------------------------------------------------------------- */

void seat_fork(seat_t *seat) {
  seat->device->ops->event_record(seat->launcher.stream, seat->marks[0]);
}

bool seat_begin_branch(seat_t *seat, int branch, device_stream_t **out) {
  if (equip(seat, branch, NULL)) return false;
  *out = seat->streams[branch];
  seat->device->ops->stream_follow(*out, seat->marks[0]);
  return true;
}

void seat_end_branch(seat_t *seat, int branch) {
  seat->device->ops->event_record(seat->streams[branch], seat->marks[branch]);
  seat->unjoined |= 1U << branch;
}

void seat_join_stream(const seat_t *seat, device_stream_t *stream, branch_set_t branches) {
  for (int i = 1; i < BRANCH_COUNT; i++) {
    if (branches >> i & 1) seat->device->ops->stream_follow(stream, seat->marks[i]);
  }
}

void seat_join(seat_t *seat, branch_set_t branches) {
  seat_join_stream(seat, seat->launcher.stream, branches & seat->unjoined);
  seat->unjoined &= ~branches;
}
