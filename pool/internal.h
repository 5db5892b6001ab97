/* The pool's structures, shared by its files and hidden from its users. One lock guards the pool
 * with all its accounts and regions, because a claim may take memory from any of them. The caller
 * of each function here holds that lock, unless its comment says otherwise. */
#ifndef TARN_POOL_INTERNAL_H
#define TARN_POOL_INTERNAL_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/numbers.h"
#include "pool/pool.h"

/* The number of slot sizes, from BLOCK_UNIT to half a granule, whose blocks share shelves. A shelf
 * is a region that is cut into equal slots; see blocks.c. */
enum { SLOT_SIZE_COUNT = 44 };

LIST_HEAD(shelf_list, shelf);

struct pool_account {
  TAILQ_ENTRY(pool_account) link;
  pool_t *pool;
  size_t references; /* Its owner, and each region that is charged to it. */
  size_t quota_bytes;
  pool_balance_t balance;
  size_t traced_bytes;
  struct shelf_list shelves[SLOT_SIZE_COUNT]; /* By slot size: the shelves that have a free slot. */
  char label[160];
};

struct pool_region {
  TAILQ_ENTRY(pool_region) link;
  pool_t *pool;
  char *address; /* NULL for a foreign region, whose pieces are counted but never mapped. */
  size_t capacity;
  size_t piece_bytes; /* The unit of mapping. The last piece is cut short at `capacity`. */
  size_t mapped_bytes;
  size_t intact_bytes; /* See pool_intact_bytes. */
  /* Recorded by pool_park. Unmapping waits for it, since earlier work may still use the memory. */
  device_event_t *fence;
  TAILQ_ENTRY(pool_region) recycled_link;

  pool_account_t *account; /* NULL while the region has no claim. */
  pool_use_t use;
  size_t claimed_bytes;
  /* While a claim maps memory, the pieces that the budget keeps for it beyond the present claim. */
  size_t promised_bytes;
  bool in_transit; /* Whether the piece just past `mapped_bytes` is being unmapped or moved away. */

  double last_used;
  /* Times here are counts of the pool's `uses`. */
  uint64_t last_use;
  double mean_gap; /* Between its recent uses. */
  int gap_count;
  double cost;
  pool_saver_t *save; /* NULL unless the region is evictable. */
  void *save_context;
  int holds;
  int pins;
  bool evicting;
};

struct pool {
  device_t *device;
  pthread_mutex_t lock;
  pthread_cond_t settled; /* Broadcast when an eviction or a piece's transit ends. */
  TAILQ_HEAD(, pool_account) accounts;
  /* Least recently used first. A region that holds a kept block has nothing to give, and there may
   * be thousands, so it is left out of this list and counted in `kept_bytes`. */
  TAILQ_HEAD(, pool_region) regions;
  size_t kept_bytes;
  size_t pinned_capacity; /* Of the regions that have pins. */
  uint64_t uses;          /* Counts the calls of pool_note_use. */
  /* The members of `regions` that wait for a new owner, newest first. */
  TAILQ_HEAD(region_list, pool_region) recycled;
  size_t recycled_count;
  size_t budget_bytes; /* Written atomically, for pool_budget. */
  size_t held_bytes;   /* With the pieces that are in transit. */
  size_t promised_bytes;
  int transits; /* How many regions are `in_transit`. */
  size_t peak_held_bytes;
  size_t committed_bytes; /* The claims, each rounded up to its region's pieces. */
  size_t bytes[POOL_USE_COUNT];
  struct {
    uint64_t era;
    size_t held_bytes;
    size_t bytes[POOL_USE_COUNT];
  } traced; /* The values that trace_pool last sent. */
};

static inline size_t sum_of_uses(const size_t bytes[POOL_USE_COUNT]) {
  return bytes[POOL_WEIGHTS] + bytes[POOL_SCRATCH] + bytes[POOL_EDGES];
}

/* The memory that must be mapped for a claim of `bytes` on this region. */
static inline size_t whole_pieces(const pool_region_t *region, size_t bytes) {
  size_t rounded = round_up(bytes, region->piece_bytes);
  return bytes <= region->capacity && rounded > region->capacity ? region->capacity : rounded;
}

/* The part of the budget that the region has or is promised. Accepts NULL. */
static inline size_t budgeted_bytes(const pool_region_t *region) {
  return region ? whole_pieces(region, region->claimed_bytes) + region->promised_bytes : 0;
}

/* The one place where charges change. A NULL account ends the claim. */
void set_claim(pool_region_t *region, pool_account_t *account, pool_use_t use, size_t bytes);

/* The next four functions, in mapping.c, let go of the lock around each call to the device. */

/* Maps the region's first `bytes`, which the budget must have promised it. */
pipeline_status_t map_pieces(pool_region_t *region, size_t bytes, pipeline_error_t *error);
/* Unmaps all the region's idle pieces, and waits for any that another thread is taking. */
void shed_idle_pieces(pool_region_t *region);
/* Unmaps idle pieces until the pool holds no more than `target`, or has none. Returns whether it
 * unmapped any. */
bool shed_idle_memory(pool_t *pool, size_t target);
/* Unmaps the idle pieces of regions that were last used before `used_before`. */
void shed_unused_memory(pool_t *pool, double used_before);

/* Does the work of pool_region_recycle. The region must be in the pool's `regions`. */
void recycle_region(pool_region_t *region);
/* Sends the counters that have changed to the profiler or the timeline. */
void trace_pool(pool_t *pool);
/* Makes the region the most recently used, and so the last to lose its idle memory. */
void mark_used(pool_region_t *region);
/* Appends "; held by ..." to the message, with each account that holds memory and how much. */
void append_holders(pool_t *pool, pipeline_error_t *error);
/* The capacity of all pinned regions, plus the memory under kept blocks. */
size_t pinned_bytes(pool_t *pool);

/* Evicts until the claims of all regions but `spared`, which may be NULL, come to `target` or less.
 * If that cannot be done, it evicts no more and returns false. It lets go of the lock meanwhile. */
bool evict_down_to(pool_t *pool, size_t target, const pool_region_t *spared);
/* Evicts the region that should be missed least, other than `spared`, or waits for an eviction that
 * is under way, and lets go of the lock meanwhile. Returns false if there is neither. */
bool evict_one(pool_t *pool, const pool_region_t *spared);
/* The bytes that are claimed and cannot be evicted, in all regions but `spared`, which may be
 * NULL. */
size_t immovable_bytes(pool_t *pool, const pool_region_t *spared);

/* Gives a region that can grow to `capacity`, recycled if there is one. The caller must not hold
 * the lock. */
pipeline_status_t region_growing_to(pool_t *pool, size_t capacity, pool_region_t **out,
                                    pipeline_error_t *error);

#endif
