#include "engine/keeper.h"

#include "base/numbers.h"
#include "base/thread.h"
#include "base/trace.h"

void keeper_init(keeper_t *keeper, pool_t *pool, host_cache_t *cache) {
  *keeper = (keeper_t){pool, cache};
  pthread_mutex_init(&keeper->lock, NULL);
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&keeper->wake, &monotonic);
  pthread_condattr_destroy(&monotonic);
}

void keeper_clear(keeper_t *keeper) {
  if (!keeper->pool) return;
  pthread_mutex_lock(&keeper->lock);
  keeper->stopping = true;
  const bool started = keeper->started;
  pthread_cond_signal(&keeper->wake);
  pthread_mutex_unlock(&keeper->lock);
  if (started) pthread_join(keeper->thread, NULL);
  pthread_cond_destroy(&keeper->wake);
  pthread_mutex_destroy(&keeper->lock);
}

/* Memory goes back between one and one and a quarter timeouts after its last use. */
static void rest(keeper_t *keeper) {
  if (keeper->idle_seconds == 0) {
    pthread_cond_wait(&keeper->wake, &keeper->lock);
    return;
  }
  const double until = monotonic_seconds() + keeper->idle_seconds / 4;
  const struct timespec deadline = {(time_t)until, (long)((until - (double)(time_t)until) * 1e9)};
  pthread_cond_timedwait(&keeper->wake, &keeper->lock, &deadline);
}

static void *keeper_main(void *argument) {
  keeper_t *keeper = argument;
  trace_name_thread("tarn keeper");
  pthread_mutex_lock(&keeper->lock);
  while (!keeper->stopping) {
    const double idle_seconds = keeper->idle_seconds;
    keeper->called = false;
    pthread_mutex_unlock(&keeper->lock);
    if (idle_seconds > 0) pool_expire(keeper->pool, monotonic_seconds() - idle_seconds);
    host_cache_pin(keeper->cache);
    pthread_mutex_lock(&keeper->lock);
    if (!keeper->called && !keeper->stopping) rest(keeper);
  }
  pthread_mutex_unlock(&keeper->lock);
  return NULL;
}

bool keeper_call(keeper_t *keeper) {
  pthread_mutex_lock(&keeper->lock);
  if (!keeper->started) keeper->started = thread_start(&keeper->thread, keeper_main, keeper);
  keeper->called = true;
  const bool started = keeper->started;
  pthread_cond_signal(&keeper->wake);
  pthread_mutex_unlock(&keeper->lock);
  return started;
}

bool keeper_set_idle_timeout(keeper_t *keeper, double seconds) {
  pthread_mutex_lock(&keeper->lock);
  keeper->idle_seconds = seconds;
  pthread_mutex_unlock(&keeper->lock);
  return seconds == 0 || keeper_call(keeper);
}
