#include "server/repository/record.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

record_t *record_create(void) {
  record_t *record = calloc(1, sizeof *record);
  if (!record) return NULL;
  pthread_mutex_init(&record->lock, NULL);
  return record_retain(record);
}

record_t *record_retain(record_t *record) {
  record->references++;
  return record;
}

void record_release(record_t *record) {
  if (!record || --record->references) return;
  pthread_mutex_destroy(&record->lock);
  free(record);
}

void record_note(record_t *record, bool answered, uint64_t rows,
                 const double seconds[PHASE_COUNT]) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  double whole = 0;
  for (phase_t phase = 0; phase < PHASE_COUNT; phase++) whole += seconds[phase];
  pthread_mutex_lock(&record->lock);
  totals_t *totals = &record->totals;
  totals->last_unix_milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1000000;
  if (answered) {
    record->recent_seconds[totals->answered++ % RECENT_REQUESTS] = (float)whole;
    totals->rows += rows;
    totals->answered_seconds += whole;
    for (phase_t phase = 0; phase < PHASE_COUNT; phase++) {
      totals->phase_seconds[phase] += seconds[phase];
    }
  } else {
    totals->failed++;
    totals->failed_seconds += whole;
  }
  pthread_mutex_unlock(&record->lock);
}

totals_t record_totals(record_t *record) {
  pthread_mutex_lock(&record->lock);
  const totals_t totals = record->totals;
  pthread_mutex_unlock(&record->lock);
  return totals;
}

static int ascending(const void *left, const void *right) {
  const float a = *(const float *)left;
  const float b = *(const float *)right;
  return (a > b) - (a < b);
}

double record_latency(record_t *record, double share) {
  float seconds[RECENT_REQUESTS];
  pthread_mutex_lock(&record->lock);
  const size_t count = MIN(record->totals.answered, RECENT_REQUESTS);
  memcpy(seconds, record->recent_seconds, sizeof seconds);
  pthread_mutex_unlock(&record->lock);
  qsort(seconds, count, sizeof *seconds, ascending);
  return count ? seconds[(size_t)ceil(share * (double)count) - 1] : 0;
}
