/* How the library reports what it is doing. One set of calls feeds two listeners: a profiler,
 * through NVTX in the domain "tarn", and the library's own timeline. While neither listens, a range
 * or a sample costs only a few tests. All functions may be called under any lock. */
#ifndef TARN_BASE_TRACE_H
#define TARN_BASE_TRACE_H

#include "base/error.h"

typedef enum trace_category {
  TRACE_LOAD = 1,
  TRACE_REQUEST,
  TRACE_STEP,
  TRACE_MODEL,
  TRACE_WAIT,
  TRACE_BATCH,
  TRACE_RESIDENCY,
  TRACE_CAPTURE,
  TRACE_OPERATOR,
  TRACE_DEVICE, /* A pipeline's time on a lane. */
  TRACE_CATEGORY_END,
} trace_category_t;

extern const char *const trace_category_names[TRACE_CATEGORY_END];

/* Whether a profiler or the timeline is listening. Test it to skip making a name or a sample. */
bool trace_is_on(void);
/* True if TARN_TRACE_OPERATORS asks for a range for each operator, and something listens. */
bool trace_wants_operators(void);

/* Marks this thread's later ranges with the id `request`, or with none if that is 0. Returns the
 * previous id, for the caller to restore. */
uint64_t trace_serve(uint64_t request);
/* The request id that trace_serve last set on this thread, or 0. */
uint64_t trace_served(void);

/* Begins a range. Ranges nest, and each needs a trace_end on the thread that began it. For
 * TRACE_MODEL, `name` is the model's, and gives its colour to the range and to the batches,
 * captures and operators within it. */
void trace_begin(trace_category_t category, const char *name);
PRINTF_LIKE(2) void trace_begin_format(trace_category_t category, const char *format, ...);
/* Begins a range named "ACTION MODEL", in the model's colour. */
void trace_begin_for_model(trace_category_t category, const char *action, const char *model);
void trace_end(void);

/* A part of a request that may end on another thread. */
typedef struct trace_span {
  trace_category_t category; /* 0 unless the span is open and something listens. */
  const char *name;          /* Borrowed until the span ends. */
  uint64_t request;
  uint64_t range;
  double start;
} trace_span_t;

trace_span_t trace_span_start(trace_category_t category, const char *name, uint64_t request);
/* Does nothing for a span that is zeroed or has ended. */
void trace_span_end(trace_span_t *span);

/* Records `bytes` as the present value of the counter named "DEVICE NAME". */
void trace_bytes(const char *device, const char *name, uint64_t bytes);
/* A number, never 0, that changes when the listener may lack earlier samples. When it changes, send
 * every counter again, even those whose values have not changed. */
uint64_t trace_era(void);

/* Names one of the library's own threads, for the system and for the profiler. */
void trace_name_thread(const char *name);

#endif
