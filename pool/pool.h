/* All of a device's memory: a budget, the accounts that it is charged to, and regions. A region is
 * a reserved address range, and a claim maps memory at its start. Addresses never move and physical
 * memory need not be adjacent, so the pool cannot fragment: a claim succeeds whenever all claims,
 * each rounded up to its region's unit of mapping, fit in the budget. Memory that is mapped but not
 * claimed is idle. When the budget or the device runs short, a claim takes idle memory first, and
 * then that of evictable regions, beginning with the one that should be missed least. No thread
 * holds the pool's lock while it maps memory or waits for the device, so a slow claim delays no
 * other. */
#ifndef TARN_POOL_POOL_H
#define TARN_POOL_POOL_H

#include "device/device.h"

typedef struct pool pool_t;
typedef struct pool_account pool_account_t;
typedef struct pool_region pool_region_t;

typedef enum pool_use { POOL_WEIGHTS, POOL_SCRATCH, POOL_EDGES, POOL_USE_COUNT } pool_use_t;

typedef struct pool_balance {
  size_t bytes[POOL_USE_COUNT];
  size_t peak_bytes; /* The highest that the sum of `bytes` has been. */
} pool_balance_t;

typedef struct {
  size_t budget_bytes;
  size_t held_bytes; /* The sum of `bytes`, `slack_bytes` and `idle_bytes`. */
  size_t peak_held_bytes;
  size_t bytes[POOL_USE_COUNT];
  /* Lost to rounding claims up to whole pieces of mapping. */
  size_t slack_bytes;
  size_t idle_bytes;
  /* The part of the budget that pinned regions and kept blocks reserve, whether mapped or not. */
  size_t pinned_bytes;
} pool_totals_t;

/* Creates an empty pool, which borrows `device`. A pool may be used from any thread. */
pipeline_status_t pool_create(device_t *device, size_t budget_bytes, pool_t **out,
                              pipeline_error_t *error);
/* Frees the pool, whose accounts must be closed and whose regions must be destroyed or recycled. */
void pool_destroy(pool_t *pool);
/* Evicts what a lower budget needs. If more than `budget_bytes` is pinned or in use, it fails with
 * PIPELINE_OVER_BUDGET and keeps the old budget. */
pipeline_status_t pool_set_budget(pool_t *pool, size_t budget_bytes, pipeline_error_t *error);
/* Gives all idle memory back to the driver. It evicts nothing. */
void pool_trim(pool_t *pool);
pool_totals_t pool_totals(pool_t *pool);
/* The budget alone, which takes no lock. */
size_t pool_budget(const pool_t *pool);

/* The account appears in messages as KIND 'NAME'. A claim on it may not take it past
 * `quota_bytes`, unless that is 0. */
pipeline_status_t pool_account_open(pool_t *pool, const char *kind, const char *name,
                                    size_t quota_bytes, pool_account_t **out,
                                    pipeline_error_t *error);
pool_account_t *pool_account_retain(pool_account_t *account);
/* Drops one reference, from opening or retaining. The account lasts while anything is charged to
 * it. */
void pool_account_close(pool_account_t *account);
pool_balance_t pool_account_balance(pool_account_t *account);

/* The unit in which fixed regions are mapped. It is large because mapping costs the same for a
 * piece of any size, and far less than copying this much. */
#define POOL_FIXED_PIECE ((size_t)32 << 20)

/* Reserves addresses for `bytes`. Claims map them in pieces of POOL_FIXED_PIECE. */
pipeline_status_t pool_region_fixed(pool_t *pool, size_t bytes, pool_region_t **out,
                                    pipeline_error_t *error);
/* Gives a region whose claim grows and shrinks by the granule, up to the device's `region_limit`.
 * It may be one that was recycled. */
pipeline_status_t pool_region_growing(pool_t *pool, pool_region_t **out, pipeline_error_t *error);
/* Gives a region that stands for memory which the driver allocates for a library, and which Tarn
 * cannot supply. It has no address. A claim on it makes room and is counted like any other, so make
 * it before the library allocates, and lower it after the library frees. It is never idle. */
pipeline_status_t pool_region_foreign(pool_t *pool, pool_region_t **out, pipeline_error_t *error);
/* Ends the region's claim and frees it. No work on the device may still use it. Accepts NULL. */
void pool_region_destroy(pool_region_t *region);
/* Gives up a growing region, and keeps its memory, idle, for the next pool_region_growing. No work
 * on the device may still use it. Accepts NULL. */
void pool_region_recycle(pool_region_t *region);

char *pool_region_address(const pool_region_t *region);

/* Makes the region's first `bytes` usable and charges them to `account`, in place of any claim
 * that it has, whose content is kept. No work may still use what a smaller claim gives up. On
 * failure nothing is charged, and the earlier claim stands. */
pipeline_status_t pool_claim(pool_region_t *region, pool_account_t *account, pool_use_t use,
                             size_t bytes, pipeline_error_t *error);
/* Evicts what pool_claim would for these arguments, or fails on the budget or the quota as it
 * would, but claims nothing. */
pipeline_status_t pool_make_room(pool_region_t *region, pool_account_t *account, pool_use_t use,
                                 size_t bytes, pipeline_error_t *error);
/* True if claiming `bytes` of this region, and `more_bytes` elsewhere, would take nothing from any
 * other region. */
bool pool_has_spare(pool_region_t *region, size_t bytes, size_t more_bytes);
/* Ends the region's claim. Its memory is idle, but stays mapped until the work now on `stream` is
 * done. */
void pool_park(pool_region_t *region, device_stream_t *stream);

/* ---- Eviction -------------------------------------------------------------------------------- */

/* Called, with no lock held, before a region loses its claim, after which its content may be lost
 * at any time. When it returns, no work on the device may still use the region. `for_room` is false
 * if it has only gone unused too long. */
typedef void pool_saver_t(void *context, bool for_room);

/* From now on the region may be evicted whenever it is neither held nor pinned. */
void pool_make_evictable(pool_region_t *region, pool_saver_t *save, void *context);
/* An evicted region loses its pieces from the end, and only as others need them, so it often gets
 * its claim back with most of its content. pool_intact_bytes is the length of the first part that
 * has stayed mapped since pool_note_filled. Only what is claimed is sure to remain so. */
void pool_note_filled(pool_region_t *region);
size_t pool_intact_bytes(pool_region_t *region);
/* Keeps the region from being evicted until pool_let_go. It first waits for any eviction of the
 * region that is under way, so the claim may be gone when it returns. Holds are counted. */
void pool_hold(pool_region_t *region);
void pool_let_go(pool_region_t *region);
/* Counts a use of an evictable region. The gaps between its uses predict how soon it is next
 * needed. */
void pool_note_use(pool_region_t *region);
/* Says how dear the region's content is to bring back, for each byte, where 1 is a copy from the
 * host. */
void pool_set_cost(pool_region_t *region, double cost);
/* Adds `change`, 1 or -1, to a fixed region's count of pins. A pinned region is never evicted, and
 * pool_check_demand takes its whole size off what other work can have. */
void pool_pin(pool_region_t *region, int change);

/* Unless it is held or pinned, evicts an evictable region as if it had gone unused too long. */
void pool_evict(pool_region_t *region);
/* For each region that was last used before `used_before`, a time in monotonic_seconds(), evicts it
 * if that is allowed and unmaps its idle memory. */
void pool_expire(pool_t *pool, double used_before);

/* What one piece of work needs at once. */
typedef struct pool_demand {
  /* The account that the scratch is charged to. It also names the work in a message. */
  pool_account_t *account;
  size_t scratch_bytes;
  /* Already rounded up to granules, since the edges may lie in several regions. */
  size_t edge_bytes;
  const pool_region_t *weights; /* May be NULL. */
} pool_demand_t;

/* Fails if the demand could not be met even if all other work ended. */
pipeline_status_t pool_check_demand(const pool_demand_t *demand, pipeline_error_t *error);

#endif
