/* The thread that does a pool's slow chores, so that no request waits for them: preparing the
 * host cache's copies, and giving back memory that has been idle too long. The thread starts only
 * when there is first a chore to do. */
#ifndef TARN_ENGINE_RUNTIME_HOUSEKEEPER_H
#define TARN_ENGINE_RUNTIME_HOUSEKEEPER_H

#include "engine/runtime/host_cache.h"
#include "pool/pool.h"

/* A further chore, which is done in every round. */
typedef struct chore {
  /* Gives the monotonic_seconds() by which it wants another round, or INFINITY. It is called with
   * the housekeeper's lock held, so it must be brief. */
  double (*run)(void *context);
  void *context;
  LIST_ENTRY(chore) link;
} chore_t;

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
  LIST_HEAD(, chore) chores;
} housekeeper_t;

void housekeeper_init(housekeeper_t *housekeeper, pool_t *pool, host_cache_t *cache);
void housekeeper_clear(housekeeper_t *housekeeper);

/* Borrows `chore` until housekeeper_remove, after which it is no longer running. */
void housekeeper_add(housekeeper_t *housekeeper, chore_t *chore);
void housekeeper_remove(housekeeper_t *housekeeper, chore_t *chore);

/* Asks for a round of chores, without waiting for it. Returns false if the thread cannot be
 * started. */
bool housekeeper_call(housekeeper_t *housekeeper);
/* Sets `idle_seconds`. Returns false if the thread is needed and cannot be started. */
bool housekeeper_set_idle_timeout(housekeeper_t *housekeeper, double seconds);

#endif
