/* The thread that does a pool's slow chores: page-locking host copies, and giving back memory that
 * has been idle too long. It starts when there is first one to do. */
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
  bool called;
  bool stopping;
  double idle_seconds; /* 0 for never. */
} housekeeper_t;

void housekeeper_init(housekeeper_t *housekeeper, pool_t *pool, host_cache_t *cache);
void housekeeper_clear(housekeeper_t *housekeeper);

/* Both return false if the thread cannot be started. */
bool housekeeper_call(housekeeper_t *housekeeper);
bool housekeeper_set_idle_timeout(housekeeper_t *housekeeper, double seconds);

#endif
