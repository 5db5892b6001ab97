/* The calls into NVTX behind trace.h. In a build without CUDA, no profiler ever attaches. */
#ifndef TARN_BASE_NVTX_H
#define TARN_BASE_NVTX_H

#include "base/trace.h"

/* Call it once. The rest is for use only if it found a profiler. */
bool nvtx_attach(void);

/* 0 for a category that takes the colour of the range around it. */
uint32_t nvtx_category_color(trace_category_t category);
/* Models take the palette's colours in the order in which they are first seen. */
uint32_t nvtx_model_color(const char *model);

typedef struct nvtx_range {
  trace_category_t category;
  const char *name;
  uint32_t color;
  uint64_t request; /* Its payload, unless it is 0. */
} nvtx_range_t;

void nvtx_push(const nvtx_range_t *range);
void nvtx_pop(void);
uint64_t nvtx_start(const nvtx_range_t *range);
void nvtx_end(uint64_t range);

/* Where NVTX or the profiler has no counters, a sample is a mark with the bytes as its payload. */
void nvtx_sample_bytes(const char *counter, uint64_t bytes);
void nvtx_name_thread(const char *name);

#endif
