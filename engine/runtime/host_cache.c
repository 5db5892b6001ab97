#include "engine/runtime/host_cache.h"

#include "base/memory.h"

void host_cache_init(host_cache_t *cache, device_t *device, device_stream_t *transfers,
                     device_stream_t *saves) {
  *cache = (host_cache_t){device, transfers, saves, .budget_bytes = host_physical_bytes() / 8};
  pthread_mutex_init(&cache->lock, NULL);
  pthread_cond_init(&cache->freed, NULL);
  TAILQ_INIT(&cache->entries);
}

void host_cache_clear(host_cache_t *cache) {
  if (!cache->device) return;
  pthread_cond_destroy(&cache->freed);
  pthread_mutex_destroy(&cache->lock);
}

/* ---- Copies. The static functions need the lock, and most let go of it for a time. ----------- */

/* Lets go of the lock, and keeps the entry and its copy as they are until end_use. */
static void begin_use(host_cache_t *cache, host_entry_t *entry) {
  entry->users++;
  pthread_mutex_unlock(&cache->lock);
}

static void end_use(host_cache_t *cache, host_entry_t *entry) {
  pthread_mutex_lock(&cache->lock);
  entry->users--;
  pthread_cond_broadcast(&cache->freed);
}

/* The caller must have cleared `whole`, so that no other thread begins to use the copy. */
static void free_copy(host_cache_t *cache, host_entry_t *entry) {
  while (entry->users) pthread_cond_wait(&cache->freed, &cache->lock);
  begin_use(cache, entry);
  cache->device->ops->stream_wait(cache->transfers, NULL);
  if (entry->page_locked) cache->device->ops->unlock_pages(cache->device, entry->copy);
  memory_free_pages(entry->copy, entry->bytes);
  end_use(cache, entry);
  cache->bytes -= entry->bytes;
  entry->copy = NULL;
  entry->page_locked = entry->lock_tried = entry->changing = false;
}

static void drop(host_cache_t *cache, host_entry_t *entry) {
  entry->whole = false;
  entry->changing = true;
  free_copy(cache, entry);
}

static host_entry_t *least_recently_used(const host_cache_t *cache) {
  host_entry_t *oldest = NULL;
  host_entry_t *entry;
  TAILQ_FOREACH(entry, &cache->entries, link) {
    if (entry->whole && (!oldest || entry->used_at < oldest->used_at)) oldest = entry;
  }
  return oldest;
}

static bool has_room_for(const host_cache_t *cache, const host_entry_t *entry) {
  return cache->bytes + entry->bytes <= cache->budget_bytes;
}

/* Drops copies that were last used before `entry` was last turned away, if that makes room for it.
 */
static void drop_stale_copies(host_cache_t *cache, const host_entry_t *entry) {
  size_t stale = 0;
  const host_entry_t *other;
  TAILQ_FOREACH(other, &cache->entries, link) {
    if (other->whole && other->used_at < entry->refused_at) stale += other->bytes;
  }
  if (cache->bytes - stale + entry->bytes > cache->budget_bytes) return;
  while (!has_room_for(cache, entry)) {
    host_entry_t *oldest = least_recently_used(cache);
    if (!oldest || oldest->used_at >= entry->refused_at) return;
    drop(cache, oldest);
  }
}

static bool download(const host_cache_t *cache, const host_entry_t *entry, char *to, bool locked) {
  const device_ops_t *ops = cache->device->ops;
  const pipeline_status_t status =
      device_copy_in_slices(locked ? ops->download_locked : ops->download, cache->saves, to,
                            pool_region_address(entry->region), entry->bytes, NULL);
  return ops->stream_wait(cache->saves, NULL) == PIPELINE_OK && !status;
}

/* Makes the copy of an entry that has none, from weights that stay on the device meanwhile.
 * Page-locking it first disturbs other threads less, but takes longer. */
static void make_copy(host_cache_t *cache, host_entry_t *entry, bool lock_first) {
  cache->bytes += entry->bytes;
  entry->changing = true;
  begin_use(cache, entry);
  char *copy = memory_take_pages(entry->bytes);
  if (copy) memory_touch_pages(copy, entry->bytes);
  const bool locked =
      copy && lock_first && cache->device->ops->lock_pages(cache->device, copy, entry->bytes);
  const bool filled = copy && download(cache, entry, copy, locked);
  end_use(cache, entry);
  entry->copy = copy;
  entry->lock_tried = lock_first;
  entry->page_locked = locked;
  entry->whole = filled && cache->bytes <= cache->budget_bytes;
  entry->changing = !entry->whole;
  if (!entry->whole) free_copy(cache, entry);
}

static void await_change(host_cache_t *cache, const host_entry_t *entry) {
  while (entry->changing) pthread_cond_wait(&cache->freed, &cache->lock);
}

/* ---- The cache ------------------------------------------------------------------------------- */

void host_cache_add(host_cache_t *cache, host_entry_t *entry) {
  pthread_mutex_lock(&cache->lock);
  TAILQ_INSERT_TAIL(&cache->entries, entry, link);
  pthread_mutex_unlock(&cache->lock);
}

void host_cache_remove(host_cache_t *cache, host_entry_t *entry) {
  pthread_mutex_lock(&cache->lock);
  TAILQ_REMOVE(&cache->entries, entry, link);
  entry->removed = true;
  while (entry->changing || entry->users) pthread_cond_wait(&cache->freed, &cache->lock);
  if (entry->whole) drop(cache, entry);
  pthread_mutex_unlock(&cache->lock);
}

bool host_cache_save(host_cache_t *cache, host_entry_t *entry, bool for_room) {
  pthread_mutex_lock(&cache->lock);
  cache->pool_is_full |= for_room;
  await_change(cache, entry);
  if (!entry->whole && !has_room_for(cache, entry)) drop_stale_copies(cache, entry);
  if (!entry->whole && !entry->removed && has_room_for(cache, entry)) {
    make_copy(cache, entry, false);
  }
  const bool saved = entry->whole;
  *(saved ? &entry->used_at : &entry->refused_at) = ++cache->events;
  pthread_mutex_unlock(&cache->lock);
  return saved;
}

pipeline_status_t host_cache_restore(host_cache_t *cache, host_entry_t *entry, size_t first,
                                     size_t bytes, bool *found, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  pthread_mutex_lock(&cache->lock);
  *found = entry->whole;
  if (entry->whole) {
    entry->used_at = ++cache->events;
    begin_use(cache, entry);
    status =
        cache->device->ops->upload(cache->transfers, pool_region_address(entry->region) + first,
                                   entry->copy + first, bytes, error);
    end_use(cache, entry);
  }
  pthread_mutex_unlock(&cache->lock);
  return status;
}

void host_cache_trim(host_cache_t *cache) {
  pthread_mutex_lock(&cache->lock);
  cache->pool_is_full = false;
  host_entry_t *entry;
  TAILQ_FOREACH(entry, &cache->entries, link) entry->saving_tried = false;
  while ((entry = least_recently_used(cache))) drop(cache, entry);
  pthread_mutex_unlock(&cache->lock);
}

static size_t page_locked_bytes(const host_entry_t *entry) {
  return entry->whole && entry->page_locked ? entry->bytes : 0;
}

host_cache_usage_t host_cache_usage(host_cache_t *cache, const host_entry_t *entry) {
  pthread_mutex_lock(&cache->lock);
  host_cache_usage_t usage = {cache->budget_bytes, cache->bytes};
  if (entry) {
    usage.bytes = entry->whole ? entry->bytes : 0;
    usage.page_locked_bytes = page_locked_bytes(entry);
  } else {
    TAILQ_FOREACH(entry, &cache->entries, link) usage.page_locked_bytes += page_locked_bytes(entry);
  }
  pthread_mutex_unlock(&cache->lock);
  return usage;
}

void host_cache_set_budget(host_cache_t *cache, size_t bytes) {
  pthread_mutex_lock(&cache->lock);
  cache->budget_bytes = bytes;
  for (host_entry_t *entry; cache->bytes > bytes && (entry = least_recently_used(cache));) {
    drop(cache, entry);
  }
  pthread_mutex_unlock(&cache->lock);
}

/* ---- Work ahead of need ---------------------------------------------------------------------- */

static void lock_pages(host_cache_t *cache, host_entry_t *entry) {
  entry->lock_tried = true;
  begin_use(cache, entry);
  const bool locked = cache->device->ops->lock_pages(cache->device, entry->copy, entry->bytes);
  end_use(cache, entry);
  entry->page_locked = locked;
}

static bool is_resident(const host_entry_t *entry) {
  return __atomic_load_n(entry->resident, __ATOMIC_SEQ_CST);
}

static bool wants_saving(const host_cache_t *cache, const host_entry_t *entry) {
  return cache->pool_is_full && cache->device->id.kind != DEVICE_HOST && entry->bytes &&
         !entry->whole && !entry->changing && has_room_for(cache, entry) && is_resident(entry);
}

/* Needs no hold on the region, which would make it look used: an eviction calls host_cache_save
 * before it takes the weights, and that waits for this copy. Their own copy to the device may still
 * be under way, so the transfers are waited for first. */
static void save_ahead(host_cache_t *cache, host_entry_t *entry) {
  entry->saving_tried = entry->changing = true;
  cache->bytes += entry->bytes;
  begin_use(cache, entry);
  cache->device->ops->stream_wait(cache->transfers, NULL);
  end_use(cache, entry);
  cache->bytes -= entry->bytes;
  make_copy(cache, entry, true);
}

bool host_cache_prepare(host_cache_t *cache) {
  pthread_mutex_lock(&cache->lock);
  host_entry_t *entry;
  TAILQ_FOREACH(entry, &cache->entries, link) {
    if (entry->whole ? !entry->lock_tried : !entry->saving_tried && wants_saving(cache, entry)) {
      break;
    }
  }
  if (entry) (entry->whole ? lock_pages : save_ahead)(cache, entry);
  pthread_mutex_unlock(&cache->lock);
  return entry != NULL;
}
