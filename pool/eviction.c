#include "pool/internal.h"

static bool is_evictable(const pool_region_t *region) {
  return region->save && region->account && !region->holds && !region->pins && !region->evicting;
}

static size_t claim_of(const pool_region_t *region) {
  return region ? whole_pieces(region, region->claimed_bytes) : 0;
}

size_t pinned_bytes(pool_t *pool) {
  size_t bytes = pool->kept_bytes;
  const pool_region_t *region;
  TAILQ_FOREACH(region, &pool->regions, link) {
    if (region->pins) bytes += region->capacity;
  }
  return bytes;
}

size_t immovable_bytes(pool_t *pool, const pool_region_t *spared) {
  size_t bytes = pool->kept_bytes;
  const pool_region_t *region;
  TAILQ_FOREACH(region, &pool->regions, link) {
    if (region != spared && !is_evictable(region) && !region->evicting) bytes += claim_of(region);
  }
  return bytes;
}

/* Saving copies the whole region, so other work goes on meanwhile. Its memory is left idle. */
static void evict(pool_region_t *region) {
  pool_t *pool = region->pool;
  region->evicting = true;
  pthread_mutex_unlock(&pool->lock);
  region->save(region->save_context);
  pthread_mutex_lock(&pool->lock);
  set_claim(region, NULL, region->use, 0);
  region->evicting = false;
  pthread_cond_broadcast(&pool->evicted);
}

static pool_region_t *least_recently_used(pool_t *pool, const pool_region_t *spared) {
  pool_region_t *region;
  TAILQ_FOREACH(region, &pool->regions, link) {
    if (region != spared && is_evictable(region)) break;
  }
  return region;
}

bool evict_one(pool_t *pool, const pool_region_t *spared) {
  if (pool->committed_bytes - claim_of(spared) == immovable_bytes(pool, spared)) return false;
  pool_region_t *victim = least_recently_used(pool, spared);
  if (victim) {
    evict(victim);
  } else {
    pthread_cond_wait(&pool->evicted, &pool->lock);
  }
  return true;
}

bool evict_down_to(pool_t *pool, size_t target, const pool_region_t *spared) {
  while (pool->committed_bytes - claim_of(spared) > target) {
    if (immovable_bytes(pool, spared) > target) return false;
    evict_one(pool, spared);
  }
  return true;
}

void pool_make_evictable(pool_region_t *region, pool_saver_t *save, void *context) {
  pthread_mutex_lock(&region->pool->lock);
  region->save = save;
  region->save_context = context;
  pthread_mutex_unlock(&region->pool->lock);
}

void pool_hold(pool_region_t *region) {
  pool_t *pool = region->pool;
  pthread_mutex_lock(&pool->lock);
  while (region->evicting) pthread_cond_wait(&pool->evicted, &pool->lock);
  region->holds++;
  pthread_mutex_unlock(&pool->lock);
}

void pool_let_go(pool_region_t *region) {
  pthread_mutex_lock(&region->pool->lock);
  region->holds--;
  mark_used(region);
  pthread_mutex_unlock(&region->pool->lock);
}

void pool_pin(pool_region_t *region, int change) {
  pthread_mutex_lock(&region->pool->lock);
  region->pins += change;
  pthread_mutex_unlock(&region->pool->lock);
}

void pool_expire(pool_t *pool, double used_before) {
  pthread_mutex_lock(&pool->lock);
  pool_region_t *region;
  while ((region = least_recently_used(pool, NULL)) && region->last_used < used_before) {
    evict(region);
  }
  TAILQ_FOREACH(region, &pool->regions, link) {
    if (region->last_used < used_before) shed_idle_pieces(region, 0);
  }
  pthread_mutex_unlock(&pool->lock);
}

pipeline_status_t pool_check_demand(const pool_demand_t *demand, pipeline_error_t *error) {
  const pool_account_t *account = demand->account;
  pool_t *pool = account->pool;
  if (account->quota_bytes && demand->scratch_bytes > account->quota_bytes) {
    return error_set(error, PIPELINE_OVER_QUOTA, "%s needs %s of scratch, but its quota leaves %s",
                     account->label, size_text(demand->scratch_bytes).text,
                     size_text(account->quota_bytes).text);
  }
  pthread_mutex_lock(&pool->lock);
  const size_t pinned = pinned_bytes(pool);
  const size_t weights = demand->weights && !demand->weights->pins ? demand->weights->capacity : 0;
  const size_t scratch = round_up(demand->scratch_bytes, DEVICE_GRANULE);
  const size_t total = pinned + weights + scratch + demand->edge_bytes;
  const bool fits = total <= pool->budget_bytes;
  if (!fits) {
    error_format(error, PIPELINE_OVER_BUDGET,
                 "%s needs %s in all (%s of weights, %s of scratch, %s of edges, and %s that is "
                 "pinned), but the budget is %s",
                 account->label, size_text(total).text, size_text(weights).text,
                 size_text(scratch).text, size_text(demand->edge_bytes).text,
                 size_text(pinned).text, size_text(pool->budget_bytes).text);
    append_holders(pool, error);
  }
  pthread_mutex_unlock(&pool->lock);
  return fits ? PIPELINE_OK : PIPELINE_OVER_BUDGET;
}
