/* A compiled model's recent plans, with the CUDA graphs of those that recur, so that a shape that
 * comes again is not planned again. Requests may bring any number of shapes to any number of
 * models, so the limits are for the whole process, and the least recently used plan of any model
 * goes first. */
#ifndef TARN_ENGINE_MODEL_PLAN_CACHE_H
#define TARN_ENGINE_MODEL_PLAN_CACHE_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "engine/model/kept_memory.h"
#include "engine/runtime/lanes.h"

enum {
  PLAN_BYTE_LIMIT = 128 << 20,
  PLAN_LIMIT = 256, /* For one list, whose plans are searched one by one. */
  PLAN_LISTS = 31,  /* The segments of a model are dealt out to so many, by where they start. */
  /* The launches in all CUDA graphs. The driver takes about 3 KiB of the device's memory for each,
   * outside the pool, and 6 KiB of the host's. */
  GRAPH_LAUNCH_LIMIT = 40000,
  KEPT_BYTE_LIMIT = 256 << 20, /* The regions in which all plans keep their shape-only results. */
};

/* A CUDA graph of a plan, into which one lane's addresses are built. */
typedef struct lane_graph {
  device_graph_t *graph;
  bool has_run;
  bool cannot_record;
} lane_graph_t;

/* Only the thread that has the lane's lease uses this, so it needs no lock. */
typedef struct plan_on_lane {
  lane_graph_t graphs[2][2]; /* By whether the launcher is `crowded`, and whether memory is kept. */
  kept_memory_t kept;
  bool has_run;
} plan_on_lane_t;

/* What plans hold outside their own memory, and what is limited for the whole process. */
typedef enum holding { HOLDING_GRAPH_LAUNCHES, HOLDING_KEPT_BYTES, HOLDINGS } holding_t;

typedef struct cached_plan {
  plan_t plan;
  bool suits_ragged_batches;
  plan_on_lane_t on_lane[LANE_COUNT];

  /* Guarded by the lock that all caches share. */
  struct plan_cache *cache;
  TAILQ_ENTRY(cached_plan) link;
  TAILQ_ENTRY(cached_plan) process_link;
  int users; /* How many have taken the plan. It is not dropped while any has. */
  double last_used;
  size_t holdings[HOLDINGS];
} cached_plan_t;

TAILQ_HEAD(plan_list, cached_plan);

typedef struct counted_plans {
  struct plan_list plans; /* Most recently used first. */
  size_t count;
} counted_plans_t;

typedef struct plan_cache {
  const program_t *program;
  const char *name; /* The model's name, for NVTX ranges and the log. */
  device_t *device;
  pool_t *pool;
  bool use_graphs;
  counted_plans_t lists[PLAN_LISTS];
  atomic_size_t bytes; /* The host memory that its plans take. */
  atomic_size_t graphs_built;
} plan_cache_t;

/* The cache borrows `program`, `name`, `device` and `pool` until plan_cache_clear. */
void plan_cache_init(plan_cache_t *cache, const program_t *program, const char *name,
                     device_t *device, pool_t *pool, bool use_graphs);
void plan_cache_clear(plan_cache_t *cache);

/* Drops all the plans for this device that are not in use. */
void plan_caches_trim(const device_t *device);
/* The host memory that all the plans for this device take. */
size_t plan_caches_bytes(const device_t *device);

/* Finds or builds the plan for `key`, from any thread. On success `*out` lasts until the caller
 * passes it to plan_cache_give_back. */
pipeline_status_t plan_cache_take(plan_cache_t *cache, launcher_t *launcher, const plan_key_t *key,
                                  cached_plan_t **out, pipeline_error_t *error);
/* Accepts NULL. */
void plan_cache_give_back(cached_plan_t *plan);

/* Launches the plan on the lane's scratch: kernel by kernel the first time on that lane, and after
 * that as a CUDA graph if one can be had. A plan that recurs keeps its shape-only results, charged
 * to `account`, and later runs skip that work. */
pipeline_status_t plan_cache_launch(cached_plan_t *plan, lane_t *lane, pool_account_t *account,
                                    pipeline_error_t *error);
/* Makes the plan's next run on the lane do all its work, since the last one found a fault. */
void plan_cache_forget_results(cached_plan_t *plan, const lane_t *lane);

#endif
