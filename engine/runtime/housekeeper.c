#include "engine/runtime/housekeeper.h"

#include <math.h>

#include "base/log.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "base/trace.h"

void housekeeper_init(housekeeper_t *housekeeper, pool_t *pool, host_cache_t *cache) {
  *housekeeper = (housekeeper_t){pool, cache};
  pthread_mutex_init(&housekeeper->lock, NULL);
  timed_condition_init(&housekeeper->wake);
}

void housekeeper_clear(housekeeper_t *housekeeper) {
  if (!housekeeper->pool) return;
  pthread_mutex_lock(&housekeeper->lock);
  housekeeper->stopping = true;
  const bool started = housekeeper->started;
  pthread_cond_signal(&housekeeper->wake);
  pthread_mutex_unlock(&housekeeper->lock);
  if (started) pthread_join(housekeeper->thread, NULL);
  pthread_cond_destroy(&housekeeper->wake);
  pthread_mutex_destroy(&housekeeper->lock);
}

void housekeeper_add(housekeeper_t *housekeeper, chore_t *chore) {
  pthread_mutex_lock(&housekeeper->lock);
  LIST_INSERT_HEAD(&housekeeper->chores, chore, link);
  pthread_mutex_unlock(&housekeeper->lock);
}

void housekeeper_remove(housekeeper_t *housekeeper, chore_t *chore) {
  pthread_mutex_lock(&housekeeper->lock);
  LIST_REMOVE(chore, link);
  pthread_mutex_unlock(&housekeeper->lock);
}

/* Gives the time at which the first of them is next due. */
static double do_further_chores(housekeeper_t *housekeeper) {
  double due = INFINITY;
  chore_t *chore;
  LIST_FOREACH(chore, &housekeeper->chores, link) due = fmin(due, chore->run(chore->context));
  return due;
}

/* Memory goes back between one and one and a quarter timeouts after its last use. */
static void rest(housekeeper_t *housekeeper, double due) {
  const double pause = housekeeper->idle_seconds > 0 ? housekeeper->idle_seconds / 4 : INFINITY;
  timed_condition_wait(&housekeeper->wake, &housekeeper->lock,
                       fmin(due, monotonic_seconds() + pause));
}

static void *housekeeper_main(void *argument) {
  housekeeper_t *housekeeper = argument;
  trace_name_thread("tarn keeper");
  pthread_mutex_lock(&housekeeper->lock);
  while (!housekeeper->stopping) {
    const double idle_seconds = housekeeper->idle_seconds;
    housekeeper->called = false;
    pthread_mutex_unlock(&housekeeper->lock);
    if (idle_seconds > 0) pool_expire(housekeeper->pool, monotonic_seconds() - idle_seconds);
    const bool more = host_cache_prepare(housekeeper->cache);
    log_deliver();
    pthread_mutex_lock(&housekeeper->lock);
    const double due = do_further_chores(housekeeper);
    if (!more && !housekeeper->called && !housekeeper->stopping) rest(housekeeper, due);
  }
  pthread_mutex_unlock(&housekeeper->lock);
  return NULL;
}

bool housekeeper_call(housekeeper_t *housekeeper) {
  pthread_mutex_lock(&housekeeper->lock);
  if (!housekeeper->started) {
    housekeeper->started = thread_start(&housekeeper->thread, housekeeper_main, housekeeper);
  }
  housekeeper->called = true;
  const bool started = housekeeper->started;
  pthread_cond_signal(&housekeeper->wake);
  pthread_mutex_unlock(&housekeeper->lock);
  return started;
}

bool housekeeper_set_idle_timeout(housekeeper_t *housekeeper, double seconds) {
  pthread_mutex_lock(&housekeeper->lock);
  housekeeper->idle_seconds = seconds;
  pthread_mutex_unlock(&housekeeper->lock);
  return seconds == 0 || housekeeper_call(housekeeper);
}
