/* The process's record of what trace.h is told. It keeps the latest events, in a fixed space. */
#ifndef TARN_BASE_TIMELINE_H
#define TARN_BASE_TIMELINE_H

#include <sys/types.h>

#include "base/trace.h"

enum { TIMELINE_EVENT_LIMIT = 100000, TIMELINE_NAME_BYTES = 96 };

typedef enum timeline_kind { TIMELINE_RANGE, TIMELINE_SPAN, TIMELINE_BYTES } timeline_kind_t;

typedef struct timeline_event {
  timeline_kind_t kind;
  trace_category_t category;
  uint64_t value; /* The request, or the bytes. */
  double start;   /* In monotonic_seconds. */
  char name[TIMELINE_NAME_BYTES];

  /* timeline_add fills these in. */
  double end;
  pid_t thread;
  char thread_name[16];
} timeline_event_t;

typedef struct timeline {
  timeline_event_t *events; /* Free it with memory_free. */
  size_t count;
  uint64_t dropped;
  double start;
} timeline_t;

/* Fails with PIPELINE_BUSY if it is recording already. */
pipeline_status_t timeline_start(pipeline_error_t *error);
/* Gives the events in the order of their starts. */
pipeline_status_t timeline_stop(timeline_t *out, pipeline_error_t *error);

bool timeline_is_recording(void);
/* The event ends now. It is left out unless the timeline has been recording since it started. */
void timeline_add(const timeline_event_t *event);
/* Grows with each start, and several times before the events of that moment are dropped. */
uint64_t timeline_era(void);

#endif
