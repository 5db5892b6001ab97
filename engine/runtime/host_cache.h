/* Host copies of weights, within a budget of their own. Weights never change, so a copy is kept
 * after they return to the device, and evicting them again costs nothing.
 *
 * A full cache turns weights away the first time. If they come back and are turned away again, they
 * replace copies that nothing has used in between. So stale copies make way, but models that take
 * turns do not drive each other out. */
#ifndef TARN_ENGINE_RUNTIME_HOST_CACHE_H
#define TARN_ENGINE_RUNTIME_HOST_CACHE_H

#include <pthread.h>
#include <sys/queue.h>

#include "pool/pool.h"

/* One model's place in the cache. Its owner sets the first three members and zeroes the rest. */
typedef struct host_entry {
  pool_region_t *region;
  size_t bytes;
  const bool *resident; /* Read atomically: whether the region holds the weights, or their copy is
 queued. It must be cleared before host_cache_save. */

  /* Guarded by the lock. */
  TAILQ_ENTRY(host_entry) link;
  char *copy;
  bool whole;    /* False until the copy has been filled, and again once it is being dropped. */
  bool changing; /* Whether a thread is making or freeing the copy. */
  bool removed;
  int users; /* Threads that work on the entry without the lock. */
  bool lock_tried;
  bool page_locked;
  bool saving_tried;   /* Whether host_cache_prepare has had its try since the last trim. */
  uint64_t used_at;    /* Times are counts of the cache's `events`. */
  uint64_t refused_at; /* 0 if the cache has never turned it away. */
} host_entry_t;

typedef struct host_cache {
  device_t *device;
  device_stream_t *transfers; /* For copies to the device. */
  device_stream_t *saves;     /* For copies from it, which are slow and must not hold those up. */
  pthread_mutex_t lock;
  pthread_cond_t freed; /* Broadcast when a thread stops using an entry. */
  TAILQ_HEAD(, host_entry) entries;
  size_t budget_bytes;
  size_t bytes;
  uint64_t events;
  bool pool_is_full; /* Whether weights have been evicted for room since the last trim. */
} host_cache_t;

/* The whole cache's budget, and the memory that some of its copies take. */
typedef struct host_cache_usage {
  size_t budget_bytes;
  size_t bytes;
  size_t page_locked_bytes;
} host_cache_usage_t;

void host_cache_init(host_cache_t *cache, device_t *device, device_stream_t *transfers,
                     device_stream_t *saves);
/* The cache must have no entries. Accepts one that is zeroed and was never initialised. */
void host_cache_clear(host_cache_t *cache);

/* The functions below may be called from any thread. */

void host_cache_add(host_cache_t *cache, host_entry_t *entry);
/* Frees the entry's copy, after waiting for transfers to end, and forgets the entry. */
void host_cache_remove(host_cache_t *cache, host_entry_t *entry);

/* For weights that are being evicted, and whose own copy to the device has finished. Copies them
 * and waits for that, unless there is a copy already or no room for one. Returns whether there is a
 * copy. */
bool host_cache_save(host_cache_t *cache, host_entry_t *entry, bool for_room);
/* Starts copying `bytes` from offset `first` of the entry's copy to the same offset of its region,
 * on the transfer stream. If there is no copy, it succeeds with `*found` false. */
pipeline_status_t host_cache_restore(host_cache_t *cache, host_entry_t *entry, size_t first,
                                     size_t bytes, bool *found, pipeline_error_t *error);
/* Frees every copy. */
void host_cache_trim(host_cache_t *cache);
/* The memory that the entry's copy takes, or that all copies take if `entry` is NULL. */
host_cache_usage_t host_cache_usage(host_cache_t *cache, const host_entry_t *entry);

/* Sets the budget, and drops the least recently used copies until the rest fit in it. */
void host_cache_set_budget(host_cache_t *cache, size_t bytes);
/* Does one piece of the slow work that would otherwise fall to a request, and returns false if
 * there is none. It page-locks a new copy, so that it returns to the device faster. On a GPU whose
 * pool is full, it also copies resident weights ahead of their eviction, as far as the cache has
 * room. */
bool host_cache_prepare(host_cache_t *cache);

#endif
