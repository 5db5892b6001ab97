#include "base/timeline.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { EVENTS_IN_AN_ERA = TIMELINE_EVENT_LIMIT / 50 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(timeline_event_t *) ring;
static uint64_t added;
static double started;
static atomic_uint_least64_t era;

bool timeline_is_recording(void) {
  return atomic_load_explicit(&ring, memory_order_relaxed) != NULL;
}

uint64_t timeline_era(void) {
  return era;
}

pipeline_status_t timeline_start(pipeline_error_t *error) {
  timeline_event_t *events = memory_take(TIMELINE_EVENT_LIMIT * sizeof *events);
  if (!events) return error_no_memory(error);
  pthread_mutex_lock(&lock);
  const bool busy = ring != NULL;
  if (!busy) {
    added = 0;
    started = monotonic_seconds();
    ring = events;
    era++;
  }
  pthread_mutex_unlock(&lock);
  if (!busy) return PIPELINE_OK;
  memory_free(events);
  return error_set(error, PIPELINE_BUSY, "a trace is being recorded already; stop it first");
}

void timeline_add(const timeline_event_t *event) {
  if (!timeline_is_recording()) return;
  timeline_event_t ended = *event;
  ended.end = monotonic_seconds();
  ended.thread = gettid();
  pthread_getname_np(pthread_self(), ended.thread_name, sizeof ended.thread_name);
  pthread_mutex_lock(&lock);
  if (ring && ended.start >= started) {
    ring[added++ % TIMELINE_EVENT_LIMIT] = ended;
    era += added % EVENTS_IN_AN_ERA == 0;
  }
  pthread_mutex_unlock(&lock);
}

/* Of two that start together, the outer comes first. */
static int by_start(const void *left, const void *right) {
  const timeline_event_t *a = left;
  const timeline_event_t *b = right;
  if (a->start != b->start) return a->start < b->start ? -1 : 1;
  return (a->end < b->end) - (a->end > b->end);
}

pipeline_status_t timeline_stop(timeline_t *out, pipeline_error_t *error) {
  pthread_mutex_lock(&lock);
  const size_t count = min_int((int64_t)added, TIMELINE_EVENT_LIMIT);
  *out = (timeline_t){atomic_exchange(&ring, NULL), count, added - count, started};
  pthread_mutex_unlock(&lock);
  if (!out->events) return error_set(error, PIPELINE_BAD_INPUT, "no trace is being recorded");
  qsort(out->events, out->count, sizeof *out->events, by_start);
  return PIPELINE_OK;
}
