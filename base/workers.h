/* A pool of threads for parallel loops on the host, such as kernels and large copies. Several lanes
 * may hand it work at once. Each caller works on its own loop too, so it makes progress even when
 * all the workers are busy. */
#ifndef TARN_BASE_WORKERS_H
#define TARN_BASE_WORKERS_H

#include "base/error.h"

typedef struct workers workers_t;
typedef void task_t(const void *context, int64_t index);

/* Starts up to `threads` - 1 workers, since the caller of workers_run takes part as well. */
pipeline_status_t workers_create(int threads, workers_t **out, pipeline_error_t *error);
void workers_destroy(workers_t *workers);
/* The threads that may share a loop, counting the caller. `workers` may be NULL. */
int workers_count(const workers_t *workers);

/* Runs `task` for each index under `count`, and returns when all are done. The calling thread
 * takes part; with NULL `workers` it does them all. */
void workers_run(workers_t *workers, task_t *task, const void *context, int64_t count);
/* Runs tasks as workers_run does, but on x86 they treat denormal floats as zero. Use it for
 * products with trained weights, which are often that small, and which x86 then multiplies many
 * times more slowly. The tasks must hand no work to a library's threads, which would not flush. */
void workers_run_flushing(workers_t *workers, task_t *task, const void *context, int64_t count);

/* Defines the task `name` from the inline function `body`, compiled both for any processor and for
 * one with AVX2. */
#ifdef __x86_64__
#define VECTORISED_TASK(name, body)                                                \
  __attribute__((target("avx2,fma"))) static void name##_avx2(const void *context, \
                                                              int64_t index) {     \
    body(context, index);                                                          \
  }                                                                                \
  static void name(const void *context, int64_t index) {                           \
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {         \
      name##_avx2(context, index);                                                 \
    } else {                                                                       \
      body(context, index);                                                        \
    }                                                                              \
  }
#define AVX512_TARGET __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,fma")))
static inline bool has_avx512(void) {
  return __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512bw");
}
/* The same, and for AVX-512 too. That pays for long loops of arithmetic. */
#define WIDELY_VECTORISED_TASK(name, body)                                      \
  VECTORISED_TASK(name##_narrow, body)                                          \
  AVX512_TARGET static void name##_avx512(const void *context, int64_t index) { \
    body(context, index);                                                       \
  }                                                                             \
  static void name(const void *context, int64_t index) {                        \
    (has_avx512() ? name##_avx512 : name##_narrow)(context, index);             \
  }
#else
#define WIDELY_VECTORISED_TASK VECTORISED_TASK
#define VECTORISED_TASK(name, body)                      \
  static void name(const void *context, int64_t index) { \
    body(context, index);                                \
  }
#endif

#endif
