/* The calls into NVTX behind trace.h. They are kept apart so that trace.c needs no CUDA headers: in
 * a build without CUDA they do nothing, and no profiler ever attaches. */
#ifndef TARN_BASE_NVTX_H
#define TARN_BASE_NVTX_H

#include "base/trace.h"

/* Creates the domain "tarn", and returns whether a profiler is listening. Call it once, and use the
 * other functions here only if it returned true. */
bool nvtx_attach(void);

/* A category's colour as ARGB, or 0 if its ranges take the colour of the range around them. */
uint32_t nvtx_category_color(trace_category_t category);
/* Models take the palette's colours in the order in which they are first seen. */
uint32_t nvtx_model_color(const char *model);

typedef struct nvtx_range {
  trace_category_t category;
  const char *name;
  uint32_t color;
  uint64_t request; /* The request's id, shown as the range's payload; 0 for none. */
} nvtx_range_t;

/* Pushed ranges nest, and are popped on the thread that pushed them. */
void nvtx_push(const nvtx_range_t *range);
void nvtx_pop(void);
/* Starts a range that any thread may end, and returns the id to give to nvtx_end. */
uint64_t nvtx_start(const nvtx_range_t *range);
void nvtx_end(uint64_t range);

/* Where NVTX or the profiler has no counters, a sample is a mark with the bytes as its payload. */
void nvtx_sample_bytes(const char *counter, uint64_t bytes);
void nvtx_name_thread(const char *name);

#endif
