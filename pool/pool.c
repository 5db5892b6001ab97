#include "pool/pool.h"

#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "pool/internal.h"

enum { LEAST_RECYCLED_LIMIT = 16 };

/* ---- Bookkeeping. The caller holds the lock. ------------------------------------------------- */

static void drop_account_reference(pool_account_t *account) {
  if (--account->references) return;
  TAILQ_REMOVE(&account->pool->accounts, account, link);
  memory_free(account);
}

void set_claim(pool_region_t *region, pool_account_t *account, pool_use_t use, size_t bytes) {
  pool_t *pool = region->pool;
  pool_account_t *before = region->account;
  if (account) account->references++;
  if (before) {
    before->balance.bytes[region->use] -= region->claimed_bytes;
    pool->bytes[region->use] -= region->claimed_bytes;
    pool->committed_bytes -= whole_pieces(region, region->claimed_bytes);
  }
  region->account = account;
  region->use = use;
  region->claimed_bytes = bytes;
  if (account) {
    pool_balance_t *balance = &account->balance;
    balance->bytes[use] += bytes;
    balance->peak_bytes = max_int(balance->peak_bytes, sum_of_uses(balance->bytes));
    pool->bytes[use] += bytes;
    pool->committed_bytes += whole_pieces(region, bytes);
  }
  if (!region->address) {
    pool->held_bytes -= region->mapped_bytes - whole_pieces(region, bytes);
    region->mapped_bytes = whole_pieces(region, bytes);
  }
  trace_pool(pool);
  if (before) drop_account_reference(before);
}

void append_holders(pool_t *pool, pipeline_error_t *error) {
  const char *separator = "; held by ";
  pool_account_t *account;
  TAILQ_FOREACH(account, &pool->accounts, link) {
    size_t bytes = sum_of_uses(account->balance.bytes);
    if (!bytes) continue;
    error_append(error, "%s%s (%s)", separator, account->label, size_text(bytes).text);
    separator = ", ";
  }
}

static const char *const use_names[] = {"weights", "scratch", "edges"};

static pipeline_status_t check_quota(const pool_region_t *region, const pool_account_t *account,
                                     pool_use_t use, size_t bytes, pipeline_error_t *error) {
  size_t charged = sum_of_uses(account->balance.bytes);
  if (region->account == account) charged -= region->claimed_bytes;
  if (!account->quota_bytes || bytes <= account->quota_bytes - charged) return PIPELINE_OK;
  return error_set(error, PIPELINE_OVER_QUOTA, "%s needs %s of %s, but its quota leaves %s",
                   account->label, size_text(bytes).text, use_names[use],
                   size_text(account->quota_bytes - charged).text);
}

static pipeline_status_t make_room(const pool_region_t *region, const pool_account_t *account,
                                   pool_use_t use, size_t bytes, pipeline_error_t *error) {
  pool_t *pool = region->pool;
  const size_t rounded = whole_pieces(region, bytes);
  const size_t budget = pool->budget_bytes;
  if (rounded > budget || rounded > region->capacity ||
      !evict_down_to(pool, budget - rounded, region) || budget > pool->budget_bytes) {
    size_t left =
        clamp_int(pool->budget_bytes - immovable_bytes(pool, region), 0, region->capacity);
    error_format(error, PIPELINE_OVER_BUDGET, "%s needs %s of %s, but the budget of %s leaves %s",
                 account->label, size_text(rounded).text, use_names[use],
                 size_text(pool->budget_bytes).text, size_text(left).text);
    append_holders(pool, error);
    return PIPELINE_OVER_BUDGET;
  }
  return check_quota(region, account, use, bytes, error);
}

/* For when the budget allows a claim but something else has the device's memory. Frees idle memory,
 * or if there is none evicts one region. Returns false when there is nothing left to give. */
static bool give_way(pool_t *pool, const pool_region_t *claimant) {
  log_note(PIPELINE_LOG_WARNING, "%s refused memory while the pool held %s of its budget of %s",
           pool->device->name, size_text(pool->held_bytes).text,
           size_text(pool->budget_bytes).text);
  return shed_idle_memory(pool, 0) || evict_one(pool, claimant);
}

/* Keeps room in the budget for the region's claim to grow to `bytes`, or with 0 stops doing so. */
static void promise(pool_region_t *region, size_t bytes) {
  const int64_t more =
      (int64_t)whole_pieces(region, bytes) - (int64_t)whole_pieces(region, region->claimed_bytes);
  region->pool->promised_bytes += max_int(more, 0) - region->promised_bytes;
  region->promised_bytes = max_int(more, 0);
}

/* Evicting and mapping let go of the lock, so each try checks the budget again, and the quota is
 * checked once more at the end. */
static pipeline_status_t claim(pool_region_t *region, pool_account_t *account, pool_use_t use,
                               size_t bytes, pipeline_error_t *error) {
  pool_t *pool = region->pool;
  pipeline_status_t status;
  do {
    status = make_room(region, account, use, bytes, error);
    if (status == PIPELINE_OK) promise(region, bytes);
    if (status == PIPELINE_OK) status = map_pieces(region, bytes, error);
  } while (status == PIPELINE_OUT_OF_MEMORY && give_way(pool, region));
  promise(region, 0);
  if (status == PIPELINE_OK) status = check_quota(region, account, use, bytes, error);
  if (status == PIPELINE_OK) set_claim(region, account, use, bytes);
  if (status != PIPELINE_OUT_OF_MEMORY) return status;
  shed_idle_pieces(region);
  error_append(error,
               "; %s needs %s, and the pool is down to %s of its budget of %s, so something else "
               "has the memory",
               account->label, size_text(bytes).text, size_text(pool->held_bytes).text,
               size_text(pool->budget_bytes).text);
  return status;
}

static void destroy_region(pool_region_t *region) {
  pool_t *pool = region->pool;
  device_t *device = pool->device;
  while (region->evicting) pthread_cond_wait(&pool->settled, &pool->lock);
  set_claim(region, NULL, POOL_EDGES, 0);
  shed_idle_pieces(region);
  if (region->address) device->ops->unreserve(device, region->address, region->capacity);
  device->ops->event_destroy(device, region->fence);
  if (region->pins) pool->pinned_capacity -= region->capacity;
  TAILQ_REMOVE(&pool->regions, region, link);
  memory_free(region);
}

void mark_used(pool_region_t *region) {
  region->last_used = monotonic_seconds();
  TAILQ_REMOVE(&region->pool->regions, region, link);
  TAILQ_INSERT_TAIL(&region->pool->regions, region, link);
}

static pool_region_t *take_recycled(pool_t *pool, pool_region_t *region) {
  TAILQ_REMOVE(&pool->recycled, region, recycled_link);
  pool->recycled_count--;
  return region;
}

static void destroy_recycled_down_to(pool_t *pool, size_t count) {
  while (pool->recycled_count > count) {
    destroy_region(take_recycled(pool, TAILQ_LAST(&pool->recycled, region_list)));
  }
}

void recycle_region(pool_region_t *region) {
  pool_t *pool = region->pool;
  set_claim(region, NULL, region->use, 0);
  mark_used(region);
  TAILQ_INSERT_HEAD(&pool->recycled, region, recycled_link);
  pool->recycled_count++;
  destroy_recycled_down_to(pool, max_int(LEAST_RECYCLED_LIMIT, pool->device->ample_regions));
}

/* ---- The pool -------------------------------------------------------------------------------- */

pipeline_status_t pool_create(device_t *device, size_t budget_bytes, pool_t **out,
                              pipeline_error_t *error) {
  pool_t *pool = *out = memory_zeroed(1, sizeof *pool);
  if (!pool) return error_no_memory(error);
  pool->device = device;
  pool->budget_bytes = budget_bytes;
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->settled, NULL);
  TAILQ_INIT(&pool->accounts);
  TAILQ_INIT(&pool->regions);
  TAILQ_INIT(&pool->recycled);
  return PIPELINE_OK;
}

void pool_destroy(pool_t *pool) {
  if (!pool) return;
  pool_trim(pool);
  pthread_cond_destroy(&pool->settled);
  pthread_mutex_destroy(&pool->lock);
  memory_free(pool);
}

pipeline_status_t pool_set_budget(pool_t *pool, size_t budget_bytes, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  pthread_mutex_lock(&pool->lock);
  if (pinned_bytes(pool) > budget_bytes || !evict_down_to(pool, budget_bytes, NULL)) {
    size_t in_use = max_int(pinned_bytes(pool), immovable_bytes(pool, NULL));
    status = error_set(error, PIPELINE_OVER_BUDGET, "a budget of %s is under the %s in use",
                       size_text(budget_bytes).text, size_text(in_use).text);
    append_holders(pool, error);
  } else {
    __atomic_store_n(&pool->budget_bytes, budget_bytes, __ATOMIC_RELAXED);
    shed_idle_memory(pool, budget_bytes);
  }
  pthread_mutex_unlock(&pool->lock);
  return status;
}

void pool_trim(pool_t *pool) {
  pthread_mutex_lock(&pool->lock);
  shed_idle_memory(pool, 0);
  destroy_recycled_down_to(pool, 0);
  pthread_mutex_unlock(&pool->lock);
}

size_t pool_budget(const pool_t *pool) {
  return __atomic_load_n(&pool->budget_bytes, __ATOMIC_RELAXED);
}

pool_totals_t pool_totals(pool_t *pool) {
  pthread_mutex_lock(&pool->lock);
  pool_totals_t totals = {
      .budget_bytes = pool->budget_bytes,
      .held_bytes = pool->held_bytes,
      .peak_held_bytes = pool->peak_held_bytes,
      .slack_bytes = pool->committed_bytes - sum_of_uses(pool->bytes),
      .idle_bytes = pool->held_bytes - pool->committed_bytes,
      .pinned_bytes = pinned_bytes(pool),
  };
  for (int use = 0; use < POOL_USE_COUNT; use++) totals.bytes[use] = pool->bytes[use];
  pthread_mutex_unlock(&pool->lock);
  return totals;
}

/* ---- Accounts -------------------------------------------------------------------------------- */

pipeline_status_t pool_account_open(pool_t *pool, const char *kind, const char *name,
                                    size_t quota_bytes, pool_account_t **out,
                                    pipeline_error_t *error) {
  pool_account_t *account = *out = memory_zeroed(1, sizeof *account);
  if (!account) return error_no_memory(error);
  account->pool = pool;
  account->references = 1;
  account->quota_bytes = quota_bytes;
  snprintf(account->label, sizeof account->label, "%s '%.128s'", kind, name);
  pthread_mutex_lock(&pool->lock);
  TAILQ_INSERT_TAIL(&pool->accounts, account, link);
  pthread_mutex_unlock(&pool->lock);
  return PIPELINE_OK;
}

pool_account_t *pool_account_retain(pool_account_t *account) {
  pthread_mutex_lock(&account->pool->lock);
  account->references++;
  pthread_mutex_unlock(&account->pool->lock);
  return account;
}

void pool_account_close(pool_account_t *account) {
  if (!account) return;
  pool_t *pool = account->pool;
  pthread_mutex_lock(&pool->lock);
  drop_account_reference(account);
  pthread_mutex_unlock(&pool->lock);
}

pool_balance_t pool_account_balance(pool_account_t *account) {
  pthread_mutex_lock(&account->pool->lock);
  pool_balance_t balance = account->balance;
  pthread_mutex_unlock(&account->pool->lock);
  return balance;
}

/* ---- Regions --------------------------------------------------------------------------------- */

static pool_region_t *new_region(pool_t *pool, size_t capacity, size_t piece_bytes) {
  pool_region_t *region = memory_take(sizeof *region);
  if (!region) return NULL;
  *region =
      (pool_region_t){.pool = pool, .capacity = capacity, .piece_bytes = piece_bytes, .cost = 1};
  return region;
}

static pipeline_status_t create_region(pool_t *pool, size_t capacity, size_t piece_bytes,
                                       pool_region_t **out, pipeline_error_t *error) {
  *out = NULL;
  pool_region_t *region = new_region(pool, capacity, piece_bytes);
  if (!region) return error_no_memory(error);
  device_t *device = pool->device;
  pipeline_status_t status = device->ops->reserve(device, capacity, &region->address, error);
  if (status == PIPELINE_OK) status = device->ops->event_create(device, &region->fence, error);
  pthread_mutex_lock(&pool->lock);
  TAILQ_INSERT_TAIL(&pool->regions, region, link);
  if (status != PIPELINE_OK) destroy_region(region);
  pthread_mutex_unlock(&pool->lock);
  if (status == PIPELINE_OK) *out = region;
  return status;
}

pipeline_status_t pool_region_fixed(pool_t *pool, size_t bytes, pool_region_t **out,
                                    pipeline_error_t *error) {
  size_t capacity = round_up(max_int(bytes, 1), DEVICE_GRANULE);
  return create_region(pool, capacity, POOL_FIXED_PIECE, out, error);
}

pipeline_status_t region_growing_to(pool_t *pool, size_t capacity, pool_region_t **out,
                                    pipeline_error_t *error) {
  pthread_mutex_lock(&pool->lock);
  pool_region_t *region = TAILQ_FIRST(&pool->recycled);
  while (region && region->capacity != capacity) region = TAILQ_NEXT(region, recycled_link);
  *out = region ? take_recycled(pool, region) : NULL;
  pthread_mutex_unlock(&pool->lock);
  return region ? PIPELINE_OK : create_region(pool, capacity, DEVICE_GRANULE, out, error);
}

pipeline_status_t pool_region_growing(pool_t *pool, pool_region_t **out, pipeline_error_t *error) {
  return region_growing_to(pool, pool->device->region_limit, out, error);
}

pipeline_status_t pool_region_foreign(pool_t *pool, pool_region_t **out, pipeline_error_t *error) {
  *out = new_region(pool, pool->device->region_limit, DEVICE_GRANULE);
  if (!*out) return error_no_memory(error);
  pthread_mutex_lock(&pool->lock);
  TAILQ_INSERT_TAIL(&pool->regions, *out, link);
  pthread_mutex_unlock(&pool->lock);
  return PIPELINE_OK;
}

void pool_region_destroy(pool_region_t *region) {
  if (!region) return;
  pool_t *pool = region->pool;
  pthread_mutex_lock(&pool->lock);
  destroy_region(region);
  pthread_mutex_unlock(&pool->lock);
}

void pool_region_recycle(pool_region_t *region) {
  if (!region) return;
  pool_t *pool = region->pool;
  pthread_mutex_lock(&pool->lock);
  recycle_region(region);
  pthread_mutex_unlock(&pool->lock);
}

char *pool_region_address(const pool_region_t *region) {
  return region->address;
}

pipeline_status_t pool_claim(pool_region_t *region, pool_account_t *account, pool_use_t use,
                             size_t bytes, pipeline_error_t *error) {
  pthread_mutex_lock(&region->pool->lock);
  pipeline_status_t status = claim(region, account, use, bytes, error);
  pthread_mutex_unlock(&region->pool->lock);
  return status;
}

pipeline_status_t pool_make_room(pool_region_t *region, pool_account_t *account, pool_use_t use,
                                 size_t bytes, pipeline_error_t *error) {
  pthread_mutex_lock(&region->pool->lock);
  pipeline_status_t status = make_room(region, account, use, bytes, error);
  pthread_mutex_unlock(&region->pool->lock);
  return status;
}

bool pool_has_spare(pool_region_t *region, size_t bytes, size_t more_bytes) {
  pool_t *pool = region->pool;
  pthread_mutex_lock(&pool->lock);
  const size_t growth =
      max_int(whole_pieces(region, bytes), region->mapped_bytes) - region->mapped_bytes;
  const bool spare =
      pool->held_bytes + pool->promised_bytes + growth + more_bytes <= pool->budget_bytes;
  pthread_mutex_unlock(&pool->lock);
  return spare;
}

void pool_park(pool_region_t *region, device_stream_t *stream) {
  region->pool->device->ops->event_record(stream, region->fence);
  pthread_mutex_lock(&region->pool->lock);
  set_claim(region, NULL, region->use, 0);
  mark_used(region);
  pthread_mutex_unlock(&region->pool->lock);
}
