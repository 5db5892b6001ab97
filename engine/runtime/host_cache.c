#include "engine/runtime/host_cache.h"

#include "base/memory.h"

struct host_copy {
  TAILQ_ENTRY(host_copy) link;
  const void *owner;
  char *data;
  size_t bytes;
  int users;  /* Threads that are using the copy without holding the lock. */
  bool whole; /* False until it has been filled, and again once it is being dropped. */
  bool lock_tried;
  bool page_locked;
};

void host_cache_init(host_cache_t *cache, device_t *device, device_stream_t *transfers) {
  *cache = (host_cache_t){device, transfers, .budget_bytes = host_physical_bytes() / 8};
  pthread_mutex_init(&cache->lock, NULL);
  pthread_cond_init(&cache->freed, NULL);
  TAILQ_INIT(&cache->copies);
}

void host_cache_clear(host_cache_t *cache) {
  if (!cache->device) return;
  host_cache_drop(cache, NULL);
  pthread_cond_destroy(&cache->freed);
  pthread_mutex_destroy(&cache->lock);
}

static host_copy_t *find(host_cache_t *cache, const void *owner) {
  host_copy_t *copy;
  TAILQ_FOREACH(copy, &cache->copies, link) {
    if (copy->whole && (!owner || copy->owner == owner)) break;
  }
  return copy;
}

/* Unlocks the cache until end_use. The copy cannot be freed meanwhile. */
static void begin_use(host_cache_t *cache, host_copy_t *copy) {
  copy->users++;
  pthread_mutex_unlock(&cache->lock);
}

static void end_use(host_cache_t *cache, host_copy_t *copy) {
  pthread_mutex_lock(&cache->lock);
  copy->users--;
  pthread_cond_broadcast(&cache->freed);
}

static void destroy_copy(host_cache_t *cache, host_copy_t *copy) {
  copy->whole = false;
  while (copy->users) pthread_cond_wait(&cache->freed, &cache->lock);
  begin_use(cache, copy);
  cache->device->ops->stream_wait(cache->transfers, NULL);
  if (copy->page_locked) cache->device->ops->unlock_pages(cache->device, copy->data);
  memory_free_pages(copy->data, copy->bytes);
  end_use(cache, copy);
  cache->bytes -= copy->bytes;
  TAILQ_REMOVE(&cache->copies, copy, link);
  memory_free(copy);
}

static bool fill(host_cache_t *cache, host_copy_t *copy, const char *weights) {
  copy->data = memory_take_pages(copy->bytes);
  if (!copy->data) return false;
  return cache->device->ops->download(cache->transfers, copy->data, weights, copy->bytes, NULL) ==
         PIPELINE_OK;
}

bool host_cache_save(host_cache_t *cache, const void *owner, const char *weights, size_t bytes) {
  pthread_mutex_lock(&cache->lock);
  bool wanted = !find(cache, owner) && cache->bytes + bytes <= cache->budget_bytes;
  host_copy_t *copy = wanted ? memory_take(sizeof *copy) : NULL;
  bool saved = false;
  if (copy) {
    *copy = (host_copy_t){.owner = owner, .bytes = bytes};
    TAILQ_INSERT_TAIL(&cache->copies, copy, link);
    cache->bytes += bytes;
    begin_use(cache, copy);
    saved = fill(cache, copy, weights);
    end_use(cache, copy);
    copy->whole = saved = saved && cache->bytes <= cache->budget_bytes;
    if (!saved) destroy_copy(cache, copy);
  }
  pthread_mutex_unlock(&cache->lock);
  return saved;
}

pipeline_status_t host_cache_restore(host_cache_t *cache, const void *owner, char *weights,
                                     size_t first, size_t bytes, bool *found,
                                     pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  pthread_mutex_lock(&cache->lock);
  host_copy_t *copy = find(cache, owner);
  *found = copy != NULL;
  if (copy) {
    begin_use(cache, copy);
    status = cache->device->ops->upload(cache->transfers, weights + first, copy->data + first,
                                        bytes, error);
    end_use(cache, copy);
  }
  pthread_mutex_unlock(&cache->lock);
  return status;
}

void host_cache_drop(host_cache_t *cache, const void *owner) {
  pthread_mutex_lock(&cache->lock);
  for (host_copy_t *copy; (copy = find(cache, owner));) destroy_copy(cache, copy);
  pthread_mutex_unlock(&cache->lock);
}

host_cache_usage_t host_cache_usage(host_cache_t *cache, const void *owner) {
  pthread_mutex_lock(&cache->lock);
  host_cache_usage_t usage = {cache->budget_bytes};
  const host_copy_t *copy;
  TAILQ_FOREACH(copy, &cache->copies, link) {
    if (owner && (copy->owner != owner || !copy->whole)) continue;
    usage.bytes += copy->bytes;
    usage.page_locked_bytes += copy->page_locked ? copy->bytes : 0;
  }
  pthread_mutex_unlock(&cache->lock);
  return usage;
}

void host_cache_set_budget(host_cache_t *cache, size_t bytes) {
  pthread_mutex_lock(&cache->lock);
  cache->budget_bytes = bytes;
  for (host_copy_t *copy; cache->bytes > bytes && (copy = find(cache, NULL));) {
    destroy_copy(cache, copy);
  }
  pthread_mutex_unlock(&cache->lock);
}

void host_cache_lock_pages(host_cache_t *cache) {
  pthread_mutex_lock(&cache->lock);
  host_copy_t *copy;
  TAILQ_FOREACH(copy, &cache->copies, link) {
    if (!copy->whole || copy->lock_tried) continue;
    copy->lock_tried = true;
    begin_use(cache, copy);
    bool page_locked = cache->device->ops->lock_pages(cache->device, copy->data, copy->bytes);
    end_use(cache, copy);
    copy->page_locked = page_locked;
  }
  pthread_mutex_unlock(&cache->lock);
}
