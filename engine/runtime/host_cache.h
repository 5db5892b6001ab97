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
  pthread_cond_t freed;
  TAILQ_HEAD(, host_copy) copies; /* Oldest first. */
  size_t budget_bytes;
  size_t bytes;
} host_cache_t;

typedef struct host_share {
  size_t budget_bytes;
  size_t bytes;
  size_t page_locked_bytes;
} host_share_t;

void host_cache_init(host_cache_t *cache, device_t *device, device_stream_t *transfers);
void host_cache_clear(host_cache_t *cache);

/* `owner` is any address that stands for the weights until their copy is dropped. */

/* Copies the weights, unless there is a copy already or no room for one. Returns whether it did. */
bool host_cache_save(host_cache_t *cache, const void *owner, const char *weights, size_t bytes);
/* Starts copying some of them back, on the transfer stream. Without a copy, `*found` is false. */
pipeline_status_t host_cache_restore(host_cache_t *cache, const void *owner, char *weights,
                                     size_t first, size_t bytes, bool *found,
                                     pipeline_error_t *error);
/* Drops one copy, or with NULL all of them. */
void host_cache_drop(host_cache_t *cache, const void *owner);
/* Of one copy, or with NULL of all of them. */
host_share_t host_cache_share(host_cache_t *cache, const void *owner);

void host_cache_set_budget(host_cache_t *cache, size_t bytes);
/* Page-locks the copies that are new. It is slow, so it is never called for a request. */
void host_cache_lock_pages(host_cache_t *cache);

#endif
