/* Mapping and unmapping pieces. A call to the driver takes tens of microseconds, and a fence may
 * take far longer, so each piece is taken off or put on the books under the lock, and is *in
 * transit* while the call is made without it. A region gives up one piece at a time. */
#include <math.h>

#include "pool/internal.h"

static bool has_idle_piece(const pool_region_t *region) {
  return region->mapped_bytes > budgeted_bytes(region);
}

static size_t last_piece_bytes(const pool_region_t *region) {
  return (region->mapped_bytes - 1) % region->piece_bytes + 1;
}

static void await_transit(pool_region_t *region) {
  while (region->in_transit) pthread_cond_wait(&region->pool->settled, &region->pool->lock);
}

static void add_held(pool_t *pool, int64_t change) {
  pool->held_bytes += change;
  pool->peak_held_bytes = max_int(pool->peak_held_bytes, pool->held_bytes);
  trace_pool(pool);
}

/* Takes the donor's last piece, which must be idle, once no work uses it. With a `to` address it is
 * moved there and stays held; otherwise it is freed. */
static pipeline_status_t take_last_piece(pool_region_t *donor, char *to, pipeline_error_t *error) {
  pool_t *pool = donor->pool;
  device_t *device = pool->device;
  const size_t piece = last_piece_bytes(donor);
  char *from = donor->address + (donor->mapped_bytes -= piece);
  pipeline_status_t status = PIPELINE_OK;
  donor->intact_bytes = min_int(donor->intact_bytes, donor->mapped_bytes);
  donor->in_transit = true;
  pool->transits++;
  pthread_mutex_unlock(&pool->lock);
  device->ops->event_wait(device, donor->fence);
  if (to) {
    status = device->ops->move(device, from, to, piece, error);
  } else {
    device->ops->unmap(device, from, piece);
  }
  pthread_mutex_lock(&pool->lock);
  donor->in_transit = false;
  pool->transits--;
  if (!to || status) add_held(pool, -(int64_t)piece);
  pthread_cond_broadcast(&pool->settled);
  return status;
}

/* The least recently used region with an idle piece to give, of `piece_bytes` unless that is 0. */
static pool_region_t *find_donor(pool_t *pool, size_t piece_bytes, double used_before) {
  pool_region_t *region;
  TAILQ_FOREACH(region, &pool->regions, link) {
    if (region->mapped_bytes && !region->in_transit && has_idle_piece(region) &&
        region->last_used < used_before && (!piece_bytes || region->piece_bytes == piece_bytes)) {
      break;
    }
  }
  return region;
}

void shed_idle_pieces(pool_region_t *region) {
  for (await_transit(region); has_idle_piece(region); await_transit(region)) {
    take_last_piece(region, NULL, NULL);
  }
}

bool shed_idle_memory(pool_t *pool, size_t target) {
  bool shed = false;
  while (pool->held_bytes > target) {
    pool_region_t *donor = find_donor(pool, 0, INFINITY);
    if (!donor && !pool->transits) break;
    if (donor) take_last_piece(donor, NULL, NULL);
    if (!donor) pthread_cond_wait(&pool->settled, &pool->lock);
    shed = true;
  }
  return shed;
}

void shed_unused_memory(pool_t *pool, double used_before) {
  for (pool_region_t *donor; (donor = find_donor(pool, 0, used_before));) {
    take_last_piece(donor, NULL, NULL);
  }
}

static pipeline_status_t map_new_piece(pool_t *pool, char *to, size_t piece,
                                       pipeline_error_t *error) {
  if (!to) {
    add_held(pool, (int64_t)piece);
    return PIPELINE_OK;
  }
  pool->held_bytes += piece;
  pthread_mutex_unlock(&pool->lock);
  const pipeline_status_t status = pool->device->ops->map(pool->device, to, piece, error);
  pthread_mutex_lock(&pool->lock);
  add_held(pool, status ? -(int64_t)piece : 0);
  return status;
}

/* Backs the region's next piece. Where the budget is used up, idle pieces make way, from regions of
 * the same kind first; one of the right size is moved, not freed and made anew. The promises all
 * fit in the budget, so what is over it is idle or is in transit. */
static pipeline_status_t map_piece(const pool_region_t *region, size_t piece,
                                   pipeline_error_t *error) {
  pool_t *pool = region->pool;
  char *to = region->address ? region->address + region->mapped_bytes : NULL;
  while (pool->held_bytes + piece > pool->budget_bytes) {
    pool_region_t *donor = find_donor(pool, region->piece_bytes, INFINITY);
    if (to && donor && last_piece_bytes(donor) == piece) return take_last_piece(donor, to, error);
    if (!donor) donor = find_donor(pool, 0, INFINITY);
    if (donor) take_last_piece(donor, NULL, NULL);
    if (!donor) pthread_cond_wait(&pool->settled, &pool->lock);
  }
  return map_new_piece(pool, to, piece, error);
}

pipeline_status_t map_pieces(pool_region_t *region, size_t bytes, pipeline_error_t *error) {
  if (region->mapped_bytes >= bytes) return PIPELINE_OK;
  await_transit(region);
  pipeline_status_t status = PIPELINE_OK;
  while (region->mapped_bytes < bytes && !status) {
    const size_t piece = min_int(region->piece_bytes, region->capacity - region->mapped_bytes);
    status = map_piece(region, piece, error);
    if (!status) region->mapped_bytes += piece;
  }
  return status;
}
