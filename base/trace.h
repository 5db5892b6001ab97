/* What the library tells a profiler, through NVTX in the domain "tarn", and its own timeline. While
 * neither listens, each function here returns after a branch. All may be called under any lock. */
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
  TRACE_CATEGORY_END,
} trace_category_t;

extern const char *const trace_category_names[TRACE_CATEGORY_END];

/* For sparing the work of making a name or a sample. */
bool trace_is_on(void);
/* True if TARN_TRACE_OPERATORS asks for a range for each operator, and something listens. */
bool trace_wants_operators(void);

/* This thread's ranges carry `request` from now on, or with 0 none. Returns what they carried. */
uint64_t trace_serve(uint64_t request);
uint64_t trace_served(void);

/* Ranges nest, and end on the thread that began them. One of TRACE_MODEL is named after a model,
 * and has its colour, as do the batches, captures and operators within it. */
void trace_begin(trace_category_t category, const char *name);
PRINTF_LIKE(2) void trace_begin_format(trace_category_t category, const char *format, ...);
/* Named "ACTION MODEL", in the model's colour. */
void trace_begin_for_model(trace_category_t category, const char *action, const char *model);
void trace_end(void);

/* A part of a request that may end on another thread. */
typedef struct trace_span {
  trace_category_t category; /* 0 unless it is open and something listens. */
  const char *name;          /* Borrowed until it ends. */
  uint64_t request;
  uint64_t range;
  double start;
} trace_span_t;

trace_span_t trace_span_start(trace_category_t category, const char *name, uint64_t request);
/* Does nothing for a span that is zeroed or has ended. */
void trace_span_end(trace_span_t *span);

/* A sample of the counter "DEVICE NAME". */
void trace_bytes(const char *device, const char *name, uint64_t bytes);
/* Never 0. When it has changed, the listener lacks the values of counters that have not. */
uint64_t trace_era(void);

/* Names one of the library's own threads, for the system and for the profiler. */
void trace_name_thread(const char *name);

#endif
