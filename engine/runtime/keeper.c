#include "engine/runtime/keeper.h"

#include <math.h>

#include "base/log.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "base/trace.h"

void keeper_init(keeper_t *keeper, pool_t *pool, host_cache_t *cache) {
  *keeper = (keeper_t){pool, cache};
  pthread_mutex_init(&keeper->lock, NULL);
  timed_condition_init(&keeper->wake);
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
  const double pause = keeper->idle_seconds > 0 ? keeper->idle_seconds / 4 : INFINITY;
  timed_condition_wait(&keeper->wake, &keeper->lock, monotonic_seconds() + pause);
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
    log_deliver();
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
