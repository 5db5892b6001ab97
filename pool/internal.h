/* What the pool's files share. The caller of each function here holds the lock. */
#ifndef TARN_POOL_INTERNAL_H
#define TARN_POOL_INTERNAL_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/numbers.h"
#include "pool/pool.h"

/* The sizes of slot, from BLOCK_UNIT to half a granule, whose blocks share shelves. */
enum { SLOT_SIZE_COUNT = 44 };

LIST_HEAD(shelf_list, shelf);

struct pool_account {
  TAILQ_ENTRY(pool_account) link;
  pool_t *pool;
  size_t references; /* Its owner, and each region that is charged to it. */
  size_t quota_bytes;
  pool_balance_t balance;
  size_t traced_bytes;
  struct shelf_list shelves[SLOT_SIZE_COUNT]; /* Those that have a free slot. */
  char label[160];
};

struct pool_region {
  TAILQ_ENTRY(pool_region) link;
  pool_t *pool;
  char *address;
  size_t capacity;
  size_t piece_bytes; /* The last piece ends at the capacity. */
  size_t mapped_bytes;
  device_event_t *fence; /* Passed once the work from before the last parking is done. */
  TAILQ_ENTRY(pool_region) recycled_link;

  pool_account_t *account; /* NULL while the region is parked. */
  pool_use_t use;
  size_t claimed_bytes;

  double last_used;
  pool_saver_t *save; /* NULL unless it is evictable. */
  void *save_context;
  int holds;
  int pins;
  bool evicting;
};

struct pool {
  device_t *device;
  pthread_mutex_t lock;
  pthread_cond_t evicted;
  TAILQ_HEAD(, pool_account) accounts;
  /* Least recently used first. A region that holds a kept block has nothing to give, and there may
   * be thousands, so it is left out of this list and counted in `kept_bytes`. */
  TAILQ_HEAD(, pool_region) regions;
  size_t kept_bytes;
  /* Those of `regions` that wait for a new owner, newest first. */
  TAILQ_HEAD(region_list, pool_region) recycled;
  size_t recycled_count;
  size_t budget_bytes;
  size_t held_bytes;
  size_t peak_held_bytes;
  size_t committed_bytes; /* The claims, each rounded up to its region's pieces. */
  size_t bytes[POOL_USE_COUNT];
  struct {
    uint64_t era;
    size_t held_bytes;
    size_t bytes[POOL_USE_COUNT];
  } traced; /* What trace_pool last told. */
};

static inline size_t sum_of_uses(const size_t bytes[POOL_USE_COUNT]) {
  return bytes[POOL_WEIGHTS] + bytes[POOL_SCRATCH] + bytes[POOL_EDGES];
}

static inline size_t whole_pieces(const pool_region_t *region, size_t bytes) {
  size_t rounded = round_up(bytes, region->piece_bytes);
  return bytes <= region->capacity && rounded > region->capacity ? region->capacity : rounded;
}

/* The one place where charges change. A NULL account ends the claim. */
void set_claim(pool_region_t *region, pool_account_t *account, pool_use_t use, size_t bytes);
/* Unmaps the region's idle pieces, last first, until the pool holds no more than `target`. */
void shed_idle_pieces(pool_region_t *region, size_t target);
/* pool_region_recycle, for a region that is in the list. */
void recycle_region(pool_region_t *region);
/* Tells a profiler or the timeline of the figures that have changed. */
void trace_pool(pool_t *pool);
void mark_used(pool_region_t *region);
void append_holders(pool_t *pool, pipeline_error_t *error);
size_t pinned_bytes(pool_t *pool);

/* Evicts until the claims of all regions but `spared`, which may be NULL, come to `target` or less.
 * If that cannot be done, it evicts no more and returns false. It lets go of the lock meanwhile. */
bool evict_down_to(pool_t *pool, size_t target, const pool_region_t *spared);
/* Evicts one region, or waits for an eviction that is under way; false if there is neither. It too
 * lets go of the lock. */
bool evict_one(pool_t *pool, const pool_region_t *spared);
/* What is claimed and cannot be evicted, again without `spared`. */
size_t immovable_bytes(pool_t *pool, const pool_region_t *spared);

/* pool_region_growing, for a region that can grow to `capacity`. This one takes the lock itself. */
pipeline_status_t region_growing_to(pool_t *pool, size_t capacity, pool_region_t **out,
                                    pipeline_error_t *error);

#endif
