/* The thread that does a pool's slow chores, so that no request waits for them: preparing the
 * host cache's copies, and giving back memory that has been idle too long. The thread starts only
 * when there is first a chore to do. */
#ifndef TARN_ENGINE_RUNTIME_HOUSEKEEPER_H
#define TARN_ENGINE_RUNTIME_HOUSEKEEPER_H

#include "engine/runtime/host_cache.h"
#include "pool/pool.h"

typedef struct housekeeper {
  pool_t *pool;
  host_cache_t *cache;
  pthread_mutex_t lock;
  pthread_cond_t wake;
  pthread_t thread;
  bool started;
  bool called; /* Whether a round of chores has been asked for since the last one began. */
  bool stopping;
  double idle_seconds; /* How long memory may go unused before it is given back; 0 for no limit. */
} housekeeper_t;

void housekeeper_init(housekeeper_t *housekeeper, pool_t *pool, host_cache_t *cache);
void housekeeper_clear(housekeeper_t *housekeeper);

/* Asks for a round of chores, without waiting for it. Returns false if the thread cannot be
 * started. */
bool housekeeper_call(housekeeper_t *housekeeper);
/* Sets `idle_seconds`. Returns false if the thread is needed and cannot be started. */
bool housekeeper_set_idle_timeout(housekeeper_t *housekeeper, double seconds);

#endif
