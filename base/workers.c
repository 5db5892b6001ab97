#include "base/workers.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/queue.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "base/memory.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "base/trace.h"

/* Kernels follow each other within microseconds, which is less than waking a thread takes. */
static const double SPIN_SECONDS = 200e-6;

typedef struct job {
  LIST_ENTRY(job) link;
  task_t *task;
  const void *context;
  int64_t count;
  int64_t grain;
  bool flushes_denormals;
  atomic_int_least64_t next;
  atomic_int helpers;
} job_t;

struct workers {
  pthread_mutex_t lock;
  pthread_cond_t wake;
  LIST_HEAD(, job) jobs;
  atomic_uint announcements;
  bool stopping;
  int thread_count;
  pthread_t threads[];
};

static void work_on(job_t *job) {
#ifdef __x86_64__
  enum { FLUSH_DENORMALS = 0x8040 };
  const unsigned float_mode = _mm_getcsr();
  if (job->flushes_denormals) _mm_setcsr(float_mode | FLUSH_DENORMALS);
#endif
  for (int64_t first; (first = atomic_fetch_add(&job->next, job->grain)) < job->count;) {
    int64_t end = min_int(first + job->grain, job->count);
    for (int64_t index = first; index < end; index++) job->task(job->context, index);
  }
#ifdef __x86_64__
  if (job->flushes_denormals) _mm_setcsr(float_mode);
#endif
}

static job_t *join_a_job(workers_t *workers) {
  job_t *job;
  LIST_FOREACH(job, &workers->jobs, link) {
    if (atomic_load(&job->next) >= job->count) continue;
    atomic_fetch_add(&job->helpers, 1);
    break;
  }
  return job;
}

/* Called and returns with the lock held. */
static void await_announcement(workers_t *workers) {
  unsigned seen = atomic_load(&workers->announcements);
  pthread_mutex_unlock(&workers->lock);
  double until = monotonic_seconds() + SPIN_SECONDS;
  while (atomic_load(&workers->announcements) == seen && monotonic_seconds() < until) sched_yield();
  pthread_mutex_lock(&workers->lock);
  while (atomic_load(&workers->announcements) == seen) {
    pthread_cond_wait(&workers->wake, &workers->lock);
  }
}

static void *worker_main(void *argument) {
  workers_t *workers = argument;
  trace_name_thread("tarn worker");
  pthread_mutex_lock(&workers->lock);
  while (!workers->stopping) {
    job_t *job = join_a_job(workers);
    if (!job) {
      await_announcement(workers);
      continue;
    }
    pthread_mutex_unlock(&workers->lock);
    work_on(job);
    atomic_fetch_sub(&job->helpers, 1);
    pthread_mutex_lock(&workers->lock);
  }
  pthread_mutex_unlock(&workers->lock);
  return NULL;
}

/* Wakes the workers. The caller holds the lock, and this releases it. */
static void announce(workers_t *workers) {
  atomic_fetch_add(&workers->announcements, 1);
  pthread_mutex_unlock(&workers->lock);
  pthread_cond_broadcast(&workers->wake);
}

pipeline_status_t workers_create(int threads, workers_t **out, pipeline_error_t *error) {
  workers_t *workers = *out = memory_zeroed(1, sizeof *workers + threads * sizeof(pthread_t));
  if (!workers) return error_no_memory(error);
  pthread_mutex_init(&workers->lock, NULL);
  pthread_cond_init(&workers->wake, NULL);
  /* Fewer threads than were asked for still work. */
  for (int i = 1; i < threads; i++) {
    workers->thread_count +=
        thread_start(&workers->threads[workers->thread_count], worker_main, workers);
  }
  return PIPELINE_OK;
}

void workers_destroy(workers_t *workers) {
  if (!workers) return;
  pthread_mutex_lock(&workers->lock);
  workers->stopping = true;
  announce(workers);
  for (int i = 0; i < workers->thread_count; i++) pthread_join(workers->threads[i], NULL);
  pthread_cond_destroy(&workers->wake);
  pthread_mutex_destroy(&workers->lock);
  memory_free(workers);
}

int workers_count(const workers_t *workers) {
  return workers ? workers->thread_count + 1 : 1;
}

static void run_job(workers_t *workers, task_t *task, const void *context, int64_t count,
                    bool flushes_denormals) {
  enum { TURNS_PER_THREAD = 16 };
  job_t job = {.task = task,
               .context = context,
               .count = count,
               .grain = max_int(count, 1),
               .flushes_denormals = flushes_denormals};
  if (workers_count(workers) == 1 || count < 2) {
    work_on(&job);
    return;
  }
  job.grain = divide_up(count, (int64_t)workers_count(workers) * TURNS_PER_THREAD);
  pthread_mutex_lock(&workers->lock);
  LIST_INSERT_HEAD(&workers->jobs, &job, link);
  announce(workers);
  work_on(&job);
  pthread_mutex_lock(&workers->lock);
  LIST_REMOVE(&job, link);
  pthread_mutex_unlock(&workers->lock);
  while (atomic_load(&job.helpers)) sched_yield();
}

void workers_run(workers_t *workers, task_t *task, const void *context, int64_t count) {
  run_job(workers, task, context, count, false);
}

void workers_run_flushing(workers_t *workers, task_t *task, const void *context, int64_t count) {
  run_job(workers, task, context, count, true);
}
