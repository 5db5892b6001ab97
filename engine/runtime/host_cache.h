/* Host copies of weights that have been evicted, within a budget of their own. Weights never
 * change, so a copy is kept after they return, and evicting them again costs nothing. */
#ifndef TARN_ENGINE_RUNTIME_HOST_CACHE_H
#define TARN_ENGINE_RUNTIME_HOST_CACHE_H

#include <pthread.h>
#include <sys/queue.h>

#include "device/device.h"

typedef struct host_copy host_copy_t;

typedef struct host_cache {
  device_t *device;
  device_stream_t *transfers;
  pthread_mutex_t lock;
  pthread_cond_t freed;           /* Broadcast when a thread stops using a copy. */
  TAILQ_HEAD(, host_copy) copies; /* Oldest first. */
  size_t budget_bytes;
  size_t bytes;
} host_cache_t;

/* The whole cache's budget, and the memory that some of its copies take. */
typedef struct host_cache_usage {
  size_t budget_bytes;
  size_t bytes;
  size_t page_locked_bytes;
} host_cache_usage_t;

void host_cache_init(host_cache_t *cache, device_t *device, device_stream_t *transfers);
void host_cache_clear(host_cache_t *cache);

/* The functions below may be called from any thread. Their `owner` is the key of a copy: any
 * address that stands for one set of weights until their copy is dropped. */

/* Copies `weights` from the device and waits for that, unless there is a copy already or no room
 * for one. Returns whether it made a copy. */
bool host_cache_save(host_cache_t *cache, const void *owner, const char *weights, size_t bytes);
/* Starts copying `bytes` from offset `first` of the owner's copy to the same offset of `weights`,
 * on the transfer stream. If there is no copy, it succeeds with `*found` false. */
pipeline_status_t host_cache_restore(host_cache_t *cache, const void *owner, char *weights,
                                     size_t first, size_t bytes, bool *found,
                                     pipeline_error_t *error);
/* Frees the owner's copy, or every copy if `owner` is NULL, after waiting for transfers to end. */
void host_cache_drop(host_cache_t *cache, const void *owner);
/* The memory that the owner's copy takes, or that all copies take if `owner` is NULL. */
host_cache_usage_t host_cache_usage(host_cache_t *cache, const void *owner);

/* Sets the budget, and drops the oldest copies until the rest fit in it. */
void host_cache_set_budget(host_cache_t *cache, size_t bytes);
/* Page-locks the copies that are new, so that they return to the device faster. That is slow, so
 * the housekeeper does it and no request waits for it. */
void host_cache_lock_pages(host_cache_t *cache);

#endif
