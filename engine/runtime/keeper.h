/* The thread that does a pool's slow chores: pinning host copies, and giving back memory that has
 * been idle too long. It starts when there is first one to do. */
#ifndef TARN_ENGINE_RUNTIME_KEEPER_H
#define TARN_ENGINE_RUNTIME_KEEPER_H

#include "engine/runtime/host_cache.h"
#include "pool/pool.h"

typedef struct keeper {
  pool_t *pool;
  host_cache_t *cache;
  pthread_mutex_t lock;
  pthread_cond_t wake;
  pthread_t thread;
  bool started;
  bool called;
  bool stopping;
  double idle_seconds; /* 0 for never. */
} keeper_t;

void keeper_init(keeper_t *keeper, pool_t *pool, host_cache_t *cache);
void keeper_clear(keeper_t *keeper);

/* Both return false if the thread cannot be started. */
bool keeper_call(keeper_t *keeper);
bool keeper_set_idle_timeout(keeper_t *keeper, double seconds);

#endif
