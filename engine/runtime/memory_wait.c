#include "engine/runtime/memory_wait.h"

#include "base/numbers.h"
#include "base/thread.h"
#include "engine/runtime/succession.h"

bool memory_is_awaited(const seats_t *seats) {
  return __atomic_load_n(&seats->short_count, __ATOMIC_RELAXED);
}

void memory_note_release(seats_t *seats) {
  seats->releases++;
  pthread_cond_broadcast(&seats->memory_changed);
}

void memory_released(seat_t *seat) {
  pthread_mutex_lock(&seat->seats->lock);
  memory_note_release(seat->seats);
  pthread_mutex_unlock(&seat->seats->lock);
}

/* ---- The static functions from here on need the lock. ---------------------------------------- */

static void set_short(seat_t *seat, bool is_short) {
  __atomic_add_fetch(&seat->seats->short_count, is_short - seat->short_of_memory, __ATOMIC_RELAXED);
  seat->short_of_memory = is_short;
}

static bool an_older_one_waits(const seat_t *seat) {
  if (!seat->seats->short_count) return false;
  const seat_t *other = TAILQ_FIRST(&seat->seats->taken);
  while (other != seat && !other->short_of_memory) other = TAILQ_NEXT(other, link);
  return other != seat;
}

/* Called for the oldest waiting request. If every other request is waiting too, it has the youngest
 * that holds edges start again. Returns false if no other request can ever free anything. */
static bool ask_for_memory(const seat_t *seat) {
  seat_t *youngest = NULL;
  seat_t *other;
  TAILQ_FOREACH(other, &seat->seats->taken, link) {
    if (other == seat) continue;
    if (!other->blocked || other->must_restart) return true;
    if (other->edges.claimed || other->results.claimed) youngest = other;
  }
  if (!youngest) return false;
  youngest->must_restart = true;
  successions_wake(seat->seats);
  pthread_cond_broadcast(&seat->seats->memory_changed);
  return true;
}

static void begin_blocking(seat_t *seat) {
  trace_begin(TRACE_WAIT, "wait for memory");
  seat->waited_seconds -= monotonic_seconds();
  seat->blocked = true;
  set_short(seat, true);
  pthread_cond_broadcast(&seat->seats->memory_changed);
}

static void end_blocking(seat_t *seat) {
  seat->blocked = false;
  seat->waited_seconds += monotonic_seconds();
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
static pipeline_status_t await_turn(seat_t *seat, attempt_t last, pipeline_error_t *error) {
  seats_t *seats = seat->seats;
  pipeline_status_t status = PIPELINE_OK;
  while (!status) {
    if (seat->must_restart) {
      status = error_set(error, PIPELINE_BUSY, "an older request needs the memory");
      break;
    }
    const bool behind = an_older_one_waits(seat);
    if (!behind && (!last.status || last.releases != seats->releases)) break;
    status = seats_check(seats, seat->ticket, "while it waited for memory", error);
    if (!status && !behind && !ask_for_memory(seat)) status = last.status;
    if (status != PIPELINE_OK) break;
    if (!seat->blocked) begin_blocking(seat);
    timed_condition_wait(&seats->memory_changed, &seats->lock, seat->ticket->deadline);
  }
  if (seat->blocked) end_blocking(seat);
  return status;
}

static pipeline_status_t call_unlocked(seat_work_t *work, void *context, seat_t *seat,
                                       pipeline_error_t *error) {
  pthread_mutex_unlock(&seat->seats->lock);
  const pipeline_status_t status = work(context, seat, error);
  pthread_mutex_lock(&seat->seats->lock);
  return status;
}

pipeline_status_t memory_claim(seat_t *seat, seat_work_t *check, seat_work_t *take, void *context,
                               pipeline_error_t *error) {
  seats_t *seats = seat->seats;
  pipeline_status_t status = seat_check(seat, error);
  if (status == PIPELINE_OK) status = check(context, seat, error);
  if (status != PIPELINE_OK) return status;
  pthread_mutex_lock(&seats->lock);
  status = await_turn(seat, (attempt_t){PIPELINE_OK}, error);
  while (!status) {
    attempt_t attempt = {.releases = seats->releases};
    status = attempt.status = call_unlocked(take, context, seat, error);
    if (!is_memory_shortage(status)) break;
    /* Another claim may have failed over memory that this attempt held for a moment, so count a
     * release. This claim must not retry because of its own release. */
    set_short(seat, true);
    memory_note_release(seats);
    attempt.releases++;
    status = await_turn(seat, attempt, error);
    if (!status) status = call_unlocked(check, context, seat, error);
  }
  if (seat->short_of_memory) pthread_cond_broadcast(&seats->memory_changed);
  set_short(seat, false);
  pthread_mutex_unlock(&seats->lock);
  return status;
}
