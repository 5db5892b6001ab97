/* The process's own record of the events that trace.h is given, so that a trace can be taken with
 * no profiler. It keeps the latest events in a ring of fixed size, so recording allocates nothing
 * and may go on for any length of time. */
#ifndef TARN_BASE_TIMELINE_H
#define TARN_BASE_TIMELINE_H

#include <sys/types.h>

#include "base/trace.h"

enum { TIMELINE_EVENT_LIMIT = 100000, TIMELINE_NAME_BYTES = 96 };

typedef enum timeline_kind { TIMELINE_RANGE, TIMELINE_SPAN, TIMELINE_BYTES } timeline_kind_t;

typedef struct timeline_event {
  timeline_kind_t kind;
  trace_category_t category;
  uint64_t value; /* The request's id, or for TIMELINE_BYTES the counter's value. */
  double start;   /* In monotonic_seconds. */
  char name[TIMELINE_NAME_BYTES];

  /* timeline_add fills in the members from here on. */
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

/* Starts recording. Fails with PIPELINE_BUSY if the timeline is recording already. */
pipeline_status_t timeline_start(pipeline_error_t *error);
/* Stops recording, and hands the events to the caller in the order of their starts. Fails with
 * PIPELINE_BAD_INPUT if the timeline was not recording. */
pipeline_status_t timeline_stop(timeline_t *out, pipeline_error_t *error);

bool timeline_is_recording(void);
/* Records a copy of `event` as ending now, on this thread. An event that began before the recording
 * did is left out. */
void timeline_add(const timeline_event_t *event);
/* A number that grows when a recording starts, and many times in each turn of the ring. Counters
 * are sampled afresh when it changes, so that the ring does not lose a steady counter's value. */
uint64_t timeline_era(void);

#endif
