/* A share is one pipeline's or one session's standing on a device: how much of its time it has had,
 * and what its requests need. The device is divided fairly between shares, not between requests, so
 * that a pipeline gains nothing by having more callers. */
#ifndef TARN_ENGINE_RUNTIME_SHARE_H
#define TARN_ENGINE_RUNTIME_SHARE_H

#include "base/error.h"

typedef enum priority { PRIORITY_LOW, PRIORITY_NORMAL, PRIORITY_HIGH, PRIORITY_COUNT } priority_t;

/* The name of each priority_t, and then NULL. */
extern const char *const priority_names[];

/* The memory that a request needs for as long as it is seated. */
typedef struct footprint {
  size_t edge_bytes;
  size_t staging_bytes;
} footprint_t;

/* A zeroed share is a new one. It must outlast its requests. */
typedef struct share {
  /* The name of the spans that show its time on the lanes. NULL for loads, which have none. */
  const char *name;

  /* Guarded by the lock of the seats. */
  int seated;           /* How many of its requests have a seat. */
  footprint_t expected; /* About the most that its recent requests needed; zero at first. */

  /* Guarded by the lock of the lanes. */
  int lanes_held;
  double typical_seconds; /* The device time of one of its recent runs. */
  struct {
    double virtual_time; /* The device time that it has had, divided by the priority's weight. */
    int waiting;
  } by_priority[PRIORITY_COUNT];

  /* Totals for the metrics. Use share_add and share_read. */
  uint64_t device_nanoseconds;
  uint64_t queue_nanoseconds;
} share_t;

static inline void share_add(uint64_t *total, double seconds) {
  __atomic_fetch_add(total, (uint64_t)(seconds * 1e9), __ATOMIC_RELAXED);
}

/* One of a share's totals, in microseconds. */
static inline uint64_t share_read(const uint64_t *total) {
  return __atomic_load_n(total, __ATOMIC_RELAXED) / 1000;
}

#endif
