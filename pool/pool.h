/* All of a device's memory: a budget, the accounts that it is charged to, and regions.
 *
 * A region is a reserved address range with physical memory mapped at its start. Addresses never
 * move, and physical memory need not be adjacent, so the pool cannot fragment: a claim succeeds
 * whenever all claims, each rounded up to DEVICE_GRANULE, fit in the budget. Memory that is mapped
 * but not claimed is idle, and goes back to the driver on a trim or when another claim needs it.
 * After that, a claim takes the memory of evictable regions, least recently used first. The same
 * two give way when the device has less to give than the budget allows. */
#ifndef TARN_POOL_POOL_H
#define TARN_POOL_POOL_H

#include "device/device.h"

typedef struct pool pool_t;
typedef struct pool_account pool_account_t;
typedef struct pool_region pool_region_t;

typedef enum pool_use { POOL_WEIGHTS, POOL_SCRATCH, POOL_EDGES, POOL_USE_COUNT } pool_use_t;

typedef struct pool_balance {
  size_t bytes[POOL_USE_COUNT];
  size_t peak_bytes; /* Of their sum. */
} pool_balance_t;

typedef struct {
  size_t budget_bytes;
  size_t held_bytes; /* The sum of `bytes`, `slack_bytes` and `idle_bytes`. */
  size_t peak_held_bytes;
  size_t bytes[POOL_USE_COUNT];
  size_t slack_bytes;
  size_t idle_bytes;
  size_t pinned_bytes; /* Of the budget, whether mapped or not. */
} pool_totals_t;

/* Borrows `device`. */
pipeline_status_t pool_create(device_t *device, size_t budget_bytes, pool_t **out,
                              pipeline_error_t *error);
/* Its accounts must be closed and its regions destroyed. */
void pool_destroy(pool_t *pool);
pipeline_status_t pool_set_budget(pool_t *pool, size_t budget_bytes, pipeline_error_t *error);
void pool_trim(pool_t *pool);
pool_totals_t pool_totals(pool_t *pool);

/* The account appears in messages as KIND 'NAME'. A claim on it may not take it past
 * `quota_bytes`, unless that is 0. */
pipeline_status_t pool_account_open(pool_t *pool, const char *kind, const char *name,
                                    size_t quota_bytes, pool_account_t **out,
                                    pipeline_error_t *error);
pool_account_t *pool_account_retain(pool_account_t *account);
/* The account lasts until nothing is charged to it. */
void pool_account_close(pool_account_t *account);
pool_balance_t pool_account_balance(pool_account_t *account);

/* Mapping costs the same for a piece of any size, and far less than copying this much. */
#define POOL_FIXED_PIECE ((size_t)32 << 20)

/* A region of `bytes`, which is mapped in pieces of POOL_FIXED_PIECE. */
pipeline_status_t pool_region_fixed(pool_t *pool, size_t bytes, pool_region_t **out,
                                    pipeline_error_t *error);
/* A region that grows and shrinks by the granule. It may be one that was recycled. */
pipeline_status_t pool_region_growing(pool_t *pool, pool_region_t **out, pipeline_error_t *error);
/* No work on the device may still use the region. Recycling keeps its memory, idle, for the next
 * pool_region_growing. Both accept NULL. */
void pool_region_destroy(pool_region_t *region);
void pool_region_recycle(pool_region_t *region);

char *pool_region_address(const pool_region_t *region);

/* Makes the region's first `bytes` usable and charges them to `account`, in place of any claim
 * that it has, whose content is kept. No work may still use what a smaller claim gives up. On
 * failure nothing is charged, and the earlier claim stands. */
pipeline_status_t pool_claim(pool_region_t *region, pool_account_t *account, pool_use_t use,
                             size_t bytes, pipeline_error_t *error);
/* Evicts what such a claim would, or fails as it would, but takes nothing. */
pipeline_status_t pool_make_room(pool_region_t *region, pool_account_t *account, pool_use_t use,
                                 size_t bytes, pipeline_error_t *error);
/* True if such a claim, and `more_bytes` elsewhere, would take nothing from any other region. */
bool pool_has_spare(pool_region_t *region, size_t bytes, size_t more_bytes);
/* Ends the claim. The memory is idle, but stays mapped until `stream` has passed this point. */
void pool_park(pool_region_t *region, device_stream_t *stream);

/* ---- Eviction -------------------------------------------------------------------------------- */

/* Called, with no lock held, before a region loses its claim and content. When it returns, no work
 * on the device may still use the region. */
typedef void pool_saver_t(void *context);

/* From now on the region may be evicted whenever it is neither held nor pinned. */
void pool_make_evictable(pool_region_t *region, pool_saver_t *save, void *context);
/* Waits for any eviction that is under way. Holds are counted. */
void pool_hold(pool_region_t *region);
void pool_let_go(pool_region_t *region);
/* For a fixed region, whose size is then never counted on for other work. Pins are counted. */
void pool_pin(pool_region_t *region, int change);

/* Evicts, or unmaps the idle memory of, each region that was last used before this
 * monotonic_seconds(). */
void pool_expire(pool_t *pool, double used_before);

/* What one piece of work needs at once. */
typedef struct pool_demand {
  pool_account_t *account; /* Of the scratch; it also names the work in a message. */
  size_t scratch_bytes;
  size_t edge_bytes;            /* Rounded up already, since they may lie in several regions. */
  const pool_region_t *weights; /* May be NULL. */
} pool_demand_t;

/* Fails if the demand could not be met even if all other work ended. */
pipeline_status_t pool_check_demand(const pool_demand_t *demand, pipeline_error_t *error);

#endif
