/* A block lies on a shelf: a region of one account that is cut into equal slots. Blocks of up to
 * half a granule share shelves of one granule; a larger block has a shelf to itself. The region's
 * claim is the sum of its blocks, so the rest of it shows as slack. */
#include "pool/blocks.h"

#include "base/memory.h"
#include "pool/internal.h"

typedef struct shelf {
  LIST_ENTRY(shelf) link;
  struct shelf_list *list; /* The shelf is in this list whenever it has a free slot. */
  pool_region_t *region;
  size_t slot_bytes;
  size_t slot_count;
  size_t taken_count;
  size_t kept_count;
  size_t hole_count;
  /* The slots that were given back. If there are none, the first `taken_count` slots are taken. */
  uint16_t holes[];
} shelf_t;

typedef struct slot_size {
  size_t bytes;
  size_t index; /* Under SLOT_SIZE_COUNT, for a size that shares shelves. */
} slot_size_t;

/* Four sizes to each doubling, so that rounding up to one wastes less than a fifth. */
static slot_size_t slot_size_for(size_t bytes) {
  size_t step = BLOCK_UNIT;
  size_t doublings = 0;
  for (; 8 * step < bytes; step *= 2) doublings++;
  const size_t steps = divide_up(bytes, step);
  return (slot_size_t){steps * step, 4 * doublings + steps - 1};
}

/* A power of two, so that a recycled region is likely to suit the next block. */
static size_t capacity_for(const device_t *device, size_t bytes) {
  size_t capacity = DEVICE_GRANULE;
  while (capacity < bytes && capacity < device->region_limit) capacity *= 2;
  return min_int(capacity, device->region_limit);
}

/* The caller holds the lock, and has claimed the bytes. */
static pool_block_t take_slot(shelf_t *shelf, size_t bytes) {
  const size_t slot = shelf->hole_count ? shelf->holes[--shelf->hole_count] : shelf->taken_count;
  if (++shelf->taken_count == shelf->slot_count && shelf->list) LIST_REMOVE(shelf, link);
  return (pool_block_t){shelf, shelf->region->address + slot * shelf->slot_bytes, bytes};
}

static bool take_free_slot(pool_account_t *account, struct shelf_list *list, size_t bytes,
                           pool_block_t *out) {
  pthread_mutex_lock(&account->pool->lock);
  shelf_t *shelf = LIST_FIRST(list);
  if (shelf) {
    set_claim(shelf->region, account, POOL_EDGES, shelf->region->claimed_bytes + bytes);
    *out = take_slot(shelf, bytes);
  }
  pthread_mutex_unlock(&account->pool->lock);
  return shelf != NULL;
}

pipeline_status_t pool_block_take(pool_account_t *account, size_t bytes, pool_block_t *out,
                                  pipeline_error_t *error) {
  pool_t *pool = account->pool;
  const slot_size_t size = slot_size_for(bytes);
  struct shelf_list *list = size.index < SLOT_SIZE_COUNT ? &account->shelves[size.index] : NULL;
  if (list && take_free_slot(account, list, bytes, out)) return PIPELINE_OK;

  const size_t slot_count = list ? DEVICE_GRANULE / size.bytes : 1;
  shelf_t *shelf = memory_take(sizeof *shelf + slot_count * sizeof *shelf->holes);
  if (!shelf) return error_no_memory(error);
  *shelf = (shelf_t){.list = list, .slot_bytes = size.bytes, .slot_count = slot_count};
  pipeline_status_t status =
      region_growing_to(pool, capacity_for(pool->device, bytes), &shelf->region, error);
  if (!status) status = pool_claim(shelf->region, account, POOL_EDGES, bytes, error);
  if (status != PIPELINE_OK) {
    pool_region_recycle(shelf->region);
    memory_free(shelf);
    return status;
  }
  pthread_mutex_lock(&pool->lock);
  if (list) LIST_INSERT_HEAD(list, shelf, link);
  *out = take_slot(shelf, bytes);
  pthread_mutex_unlock(&pool->lock);
  return PIPELINE_OK;
}

void pool_block_keep(pool_block_t *block) {
  pool_region_t *region = block->shelf->region;
  pool_t *pool = region->pool;
  pthread_mutex_lock(&pool->lock);
  block->kept = true;
  if (!block->shelf->kept_count++) {
    shed_idle_pieces(region);
    TAILQ_REMOVE(&pool->regions, region, link);
    pool->kept_bytes += region->mapped_bytes;
  }
  pthread_mutex_unlock(&pool->lock);
}

void pool_block_release(pool_block_t *block) {
  shelf_t *shelf = block->shelf;
  if (!shelf) return;
  pool_region_t *region = shelf->region;
  pool_t *pool = region->pool;
  pthread_mutex_lock(&pool->lock);
  if (block->kept && !--shelf->kept_count) {
    pool->kept_bytes -= region->mapped_bytes;
    TAILQ_INSERT_TAIL(&pool->regions, region, link);
  }
  const bool was_full = shelf->taken_count-- == shelf->slot_count;
  if (was_full && shelf->list) LIST_INSERT_HEAD(shelf->list, shelf, link);
  if (shelf->taken_count) {
    shelf->holes[shelf->hole_count++] =
        (size_t)(block->address - region->address) / shelf->slot_bytes;
    set_claim(region, region->account, POOL_EDGES, region->claimed_bytes - block->bytes);
  } else {
    if (shelf->list) LIST_REMOVE(shelf, link);
    memory_free(shelf);
    recycle_region(region);
  }
  pthread_mutex_unlock(&pool->lock);
  *block = (pool_block_t){0};
}
