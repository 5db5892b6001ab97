#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>

#include "base/container.h"
#include "base/float_mode.h"
#include "base/numbers.h"

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const fenv_t mode = float_mode_reset();
  bool started = pthread_create(thread, NULL, run, argument) == 0;
  float_mode_restore(&mode);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return started;
}

int thread_core_count(void) {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const int64_t cores = known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
  return (int)min_int(cores, container_cores());
}

void timed_condition_init(pthread_cond_t *condition) {
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(condition, &monotonic);
  pthread_condattr_destroy(&monotonic);
}

void timed_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
  if (deadline > INT32_MAX) {
    pthread_cond_wait(condition, lock);
    return;
  }
  const time_t seconds = deadline > 0 ? (time_t)deadline : 0;
  const long rest = deadline > 0 ? (long)((deadline - (double)seconds) * 1e9) : 0;
  pthread_cond_timedwait(condition, lock, &(struct timespec){seconds, rest});
}
