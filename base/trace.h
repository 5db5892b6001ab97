/* NVTX ranges in the domain "tarn". They cost a branch unless a profiler is attached, and nothing
 * in a build without CUDA. */
#ifndef TARN_BASE_TRACE_H
#define TARN_BASE_TRACE_H

typedef enum trace_category {
  TRACE_LOAD = 1,
  TRACE_REQUEST,
  TRACE_STEP,
  TRACE_MODEL,
} trace_category_t;

/* Ranges nest, and end on the thread that began them. */
void trace_begin(trace_category_t category, const char *name);
void trace_end(void);

/* Names one of the library's own threads, for the system and for the profiler. */
void trace_name_thread(const char *name);

#endif
