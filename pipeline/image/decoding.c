#include "pipeline/image/decoding.h"

#include <sys/resource.h>

#include "base/numbers.h"
#include "base/trace.h"
#include "device/device.h"
#include "engine/runtime/turns.h"

static struct {
  pthread_mutex_t lock;
  struct turns waiting;
  size_t limit_bytes; /* 0 until the default has been worked out. */
  size_t used_bytes;
} budget = {PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(budget.waiting)};

/* This thread's decodings that have begun and not ended. */
static _Thread_local int depth;

/* A forked child may decode, and has none of the threads that held or awaited room. */
static void forget_other_threads(void) {
  pthread_mutex_init(&budget.lock, NULL);
  TAILQ_INIT(&budget.waiting);
  budget.used_bytes = 0;
}

static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_other_threads);
}

static size_t default_limit(void) {
  static const int resources[] = {RLIMIT_AS, RLIMIT_DATA};
  size_t bytes = host_physical_bytes();
  for (size_t i = 0; i < COUNT_OF(resources); i++) {
    struct rlimit limit;
    if (getrlimit(resources[i], &limit) == 0 && limit.rlim_cur < bytes) bytes = limit.rlim_cur;
  }
  return bytes / 2;
}

static void lock_budget(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  pthread_mutex_lock(&budget.lock);
  if (!budget.limit_bytes) budget.limit_bytes = default_limit();
}

/* Whatever was done under the lock may have let the first waiter in. */
static void unlock_budget(void) {
  turns_call_first(&budget.waiting);
  pthread_mutex_unlock(&budget.lock);
}

decode_usage_t decode_budget_usage(void) {
  lock_budget();
  const decode_usage_t usage = {budget.limit_bytes, budget.used_bytes};
  unlock_budget();
  return usage;
}

void decode_budget_set(size_t bytes) {
  lock_budget();
  budget.limit_bytes = bytes;
  unlock_budget();
}

/* ---- The static functions here need the lock. ------------------------------------------------ */

static void reserve(decoding_t *decoding, size_t bytes) {
  budget.used_bytes += bytes - min_int(decoding->reserved_bytes, budget.used_bytes);
  decoding->reserved_bytes = bytes;
}

static bool has_room(const decoding_t *decoding, size_t bytes) {
  return budget.used_bytes + (bytes - decoding->reserved_bytes) <= budget.limit_bytes;
}

static pipeline_status_t check_fits_alone(size_t bytes, pipeline_error_t *error) {
  if (bytes <= budget.limit_bytes) return PIPELINE_OK;
  return error_set(error, PIPELINE_OVER_BUDGET,
                   "decoding needs %s of host memory, but the decode budget is %s; raise that, or "
                   "use a smaller image",
                   size_text(bytes).text, size_text(budget.limit_bytes).text);
}

/* Exchanges the decoding's room for `bytes`, in its turn. */
static pipeline_status_t await_room(decoding_t *decoding, size_t bytes, pipeline_error_t *error) {
  waiter_t waiter;
  reserve(decoding, 0);
  turns_join(&budget.waiting, &waiter, decoding->ticket);
  turns_call_first(&budget.waiting);
  pipeline_status_t status = PIPELINE_OK;
  while (!status && !(TAILQ_FIRST(&budget.waiting) == &waiter && has_room(decoding, bytes))) {
    turns_wait(&waiter, &budget.lock);
    status = ticket_check(decoding->ticket, "while it waited for room to decode", error);
    if (status == PIPELINE_OK) status = check_fits_alone(bytes, error);
  }
  turns_leave(&budget.waiting, &waiter);
  if (status == PIPELINE_OK) reserve(decoding, bytes);
  return status;
}

/* ---- One caller ------------------------------------------------------------------------------ */

static void keep_room_for(decoding_t *decoding, size_t bytes) {
  decoding->held_bytes = bytes;
  if (bytes == decoding->reserved_bytes) return;
  lock_budget();
  reserve(decoding, bytes);
  unlock_budget();
}

void decoding_begin(decoding_t *decoding, const ticket_t *ticket) {
  *decoding = (decoding_t){ticket, .is_nested = depth++ > 0};
}

void decoding_end(decoding_t *decoding) {
  keep_room_for(decoding, 0);
  depth--;
}

pipeline_status_t decoding_need(decoding_t *decoding, size_t bytes, pipeline_error_t *error) {
  bytes += decoding->held_bytes;
  if (bytes <= decoding->reserved_bytes) return PIPELINE_OK;
  lock_budget();
  pipeline_status_t status = check_fits_alone(bytes, error);
  const waiter_t *first = TAILQ_FIRST(&budget.waiting);
  const bool is_next = !first || ticket_turn(decoding->ticket) < ticket_turn(first->ticket);
  if (!status && (decoding->is_nested || (is_next && has_room(decoding, bytes)))) {
    reserve(decoding, bytes);
  } else if (!status) {
    decoding->wanted_bytes = bytes;
    status = error_set(error, PIPELINE_BUSY, "there is no room to decode yet");
  }
  unlock_budget();
  return status;
}

pipeline_status_t decoding_check(const decoding_t *decoding, pipeline_error_t *error) {
  return ticket_check(decoding->ticket, "while it decoded an image", error);
}

static pipeline_status_t wait_for_wanted(decoding_t *decoding, pipeline_error_t *error) {
  const double start = monotonic_seconds();
  trace_begin(TRACE_WAIT, "wait for room to decode");
  lock_budget();
  const pipeline_status_t status = await_room(decoding, decoding->wanted_bytes, error);
  unlock_budget();
  trace_end();
  ticket_note_queued(decoding->ticket, monotonic_seconds() - start);
  return status;
}

pipeline_status_t decoding_run(decoding_t *decoding, decoding_attempt_t *attempt, void *context,
                               pipeline_error_t *error) {
  pipeline_status_t status;
  do {
    decoding->held_bytes = decoding->wanted_bytes = 0;
    status = attempt(context, decoding, error);
  } while (decoding->wanted_bytes && !(status = wait_for_wanted(decoding, error)));
  keep_room_for(decoding, status ? 0 : decoding->held_bytes);
  return status;
}
