/* Which weights leave. The best choice is those that will be needed last. That is predicted from
 * the gaps between a region's recent uses, so one that is used often stays though it has paused,
 * and regions that are used in a cycle are not always evicted just before their turn. */
#include <math.h>

#include "pool/internal.h"

enum { REMEMBERED_GAPS = 16 };

static bool is_evictable(const pool_region_t *region) {
  return region->save && region->account && !region->holds && !region->pins && !region->evicting;
}

size_t pinned_bytes(pool_t *pool) {
  return pool->kept_bytes + pool->pinned_capacity;
}

size_t immovable_bytes(pool_t *pool, const pool_region_t *spared) {
  size_t bytes = pool->kept_bytes;
  const pool_region_t *region;
  TAILQ_FOREACH(region, &pool->regions, link) {
    if (region != spared && !is_evictable(region) && !region->evicting) {
      bytes += budgeted_bytes(region);
    }
  }
  return bytes;
}

/* Saving copies the whole region, so other work goes on meanwhile. Its memory is left idle. */
static void evict(pool_region_t *region, bool for_room) {
  pool_t *pool = region->pool;
  region->evicting = true;
  pthread_mutex_unlock(&pool->lock);
  region->save(region->save_context, for_room);
  pthread_mutex_lock(&pool->lock);
  set_claim(region, NULL, region->use, 0);
  region->evicting = false;
  pthread_cond_broadcast(&pool->settled);
}

/* For each byte that evicting the region frees. A return of any size has fixed costs, in mapping
 * and waiting, which are counted as one more piece to copy. */
static double cost_of_return(const pool_region_t *region) {
  return region->cost * (1 + (double)POOL_FIXED_PIECE / (double)max_int(region->claimed_bytes, 1));
}

/* How little the region would be missed: the expected wait until its next use, over its cost. If
 * uses come at random, the time since the last says nothing, and in a cycle it says all, so a
 * little of it is taken off. A region that is well overdue has probably gone out of use. One that
 * has no gaps yet is taken to be used once in the pool's life. */
static double dispensability(const pool_region_t *region) {
  const double uses = (double)region->pool->uses;
  const double since = uses - (double)region->last_use;
  const double wait = region->gap_count ? fmax(region->mean_gap - since / 8, since / 2) : uses;
  return wait / cost_of_return(region);
}

/* Among equals, the least recently used goes. */
static pool_region_t *choose_victim(pool_t *pool, const pool_region_t *spared) {
  pool_region_t *victim = NULL;
  pool_region_t *region;
  TAILQ_FOREACH(region, &pool->regions, link) {
    if (region == spared || !is_evictable(region)) continue;
    if (!victim || dispensability(region) > dispensability(victim)) victim = region;
  }
  return victim;
}

static size_t budgeted_by_others(const pool_t *pool, const pool_region_t *spared) {
  return pool->committed_bytes + pool->promised_bytes - budgeted_bytes(spared);
}

bool evict_one(pool_t *pool, const pool_region_t *spared) {
  if (budgeted_by_others(pool, spared) == immovable_bytes(pool, spared)) return false;
  pool_region_t *victim = choose_victim(pool, spared);
  if (victim) {
    evict(victim, true);
  } else {
    pthread_cond_wait(&pool->settled, &pool->lock);
  }
  return true;
}

bool evict_down_to(pool_t *pool, size_t target, const pool_region_t *spared) {
  while (budgeted_by_others(pool, spared) > target) {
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

void pool_note_filled(pool_region_t *region) {
  pthread_mutex_lock(&region->pool->lock);
  region->intact_bytes = region->claimed_bytes;
  pthread_mutex_unlock(&region->pool->lock);
}

size_t pool_intact_bytes(pool_region_t *region) {
  pthread_mutex_lock(&region->pool->lock);
  const size_t bytes = region->intact_bytes;
  pthread_mutex_unlock(&region->pool->lock);
  return bytes;
}

void pool_hold(pool_region_t *region) {
  pool_t *pool = region->pool;
  pthread_mutex_lock(&pool->lock);
  while (region->evicting) pthread_cond_wait(&pool->settled, &pool->lock);
  region->holds++;
  pthread_mutex_unlock(&pool->lock);
}

void pool_let_go(pool_region_t *region) {
  pthread_mutex_lock(&region->pool->lock);
  region->holds--;
  mark_used(region);
  pthread_mutex_unlock(&region->pool->lock);
}

/* Uses with no other region's between them count as one. */
void pool_note_use(pool_region_t *region) {
  pool_t *pool = region->pool;
  pthread_mutex_lock(&pool->lock);
  if (!region->last_use || region->last_use != pool->uses) {
    const double gap = (double)(++pool->uses - region->last_use);
    region->gap_count += region->last_use && region->gap_count < REMEMBERED_GAPS;
    if (region->gap_count) region->mean_gap += (gap - region->mean_gap) / region->gap_count;
    region->last_use = pool->uses;
  }
  pthread_mutex_unlock(&pool->lock);
}

void pool_set_cost(pool_region_t *region, double cost) {
  pthread_mutex_lock(&region->pool->lock);
  region->cost = cost;
  pthread_mutex_unlock(&region->pool->lock);
}

void pool_pin(pool_region_t *region, int change) {
  pthread_mutex_lock(&region->pool->lock);
  region->pool->pinned_capacity -= region->pins ? region->capacity : 0;
  region->pins += change;
  region->pool->pinned_capacity += region->pins ? region->capacity : 0;
  pthread_mutex_unlock(&region->pool->lock);
}

void pool_evict(pool_region_t *region) {
  pool_t *pool = region->pool;
  pthread_mutex_lock(&pool->lock);
  while (region->evicting) pthread_cond_wait(&pool->settled, &pool->lock);
  if (!region->holds && !region->pins) evict(region, false);
  pthread_mutex_unlock(&pool->lock);
}

static pool_region_t *find_unused(pool_t *pool, double used_before) {
  pool_region_t *region;
  TAILQ_FOREACH(region, &pool->regions, link) {
    if (is_evictable(region) && region->last_used < used_before) break;
  }
  return region;
}

void pool_expire(pool_t *pool, double used_before) {
  pthread_mutex_lock(&pool->lock);
  for (pool_region_t *region; (region = find_unused(pool, used_before));) evict(region, false);
  shed_unused_memory(pool, used_before);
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
