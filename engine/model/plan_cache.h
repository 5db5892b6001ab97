/* A compiled model's recent plans, with the CUDA graphs of those that recur, so that a shape that
 * comes again is not planned again. Both are limited in number, since requests may bring any number
 * of shapes. */
#ifndef TARN_ENGINE_MODEL_PLAN_CACHE_H
#define TARN_ENGINE_MODEL_PLAN_CACHE_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "engine/plan/plan.h"
#include "engine/runtime/lanes.h"

enum { PLAN_LIMIT = 256, GRAPH_LIMIT = 192 };

/* A plan's CUDA graph for one lane, whose scratch addresses are built into it. Only the thread that
 * holds that lane uses this, so it needs no lock. */
typedef struct lane_graph {
  device_graph_t *graph;
  bool has_run;
  bool cannot_record;
} lane_graph_t;

typedef struct cached_plan {
  plan_t plan;
  bool suits_ragged_batches;
  TAILQ_ENTRY(cached_plan) link;
  int users; /* How many have taken the plan. It is not dropped while any has. */
  lane_graph_t on_lane[LANE_COUNT];
} cached_plan_t;

typedef struct plan_cache {
  const program_t *program;
  const char *name; /* The model's name, for NVTX ranges and the log. */
  device_t *device;
  bool use_graphs;
  pthread_mutex_t lock; /* Guards `plans`, `plan_count` and each plan's `users`. */
  TAILQ_HEAD(plan_list, cached_plan) plans; /* Most recently used first. */
  size_t plan_count;
  atomic_size_t graph_count;
  atomic_size_t graphs_built;
} plan_cache_t;

/* The cache borrows `program`, `name` and `device` until plan_cache_clear. */
void plan_cache_init(plan_cache_t *cache, const program_t *program, const char *name,
                     device_t *device, bool use_graphs);
void plan_cache_clear(plan_cache_t *cache);

/* Finds or builds the plan for `key`, from any thread. On success `*out` lasts until the caller
 * passes it to plan_cache_give_back. */
pipeline_status_t plan_cache_take(plan_cache_t *cache, lane_t *lane, const plan_key_t *key,
                                  cached_plan_t **out, pipeline_error_t *error);
void plan_cache_give_back(plan_cache_t *cache, cached_plan_t *plan);

/* Launches the plan on the lane's scratch: kernel by kernel the first time on that lane, and after
 * that as a CUDA graph if one can be had. */
pipeline_status_t plan_cache_launch(plan_cache_t *cache, cached_plan_t *plan, lane_t *lane,
                                    pipeline_error_t *error);

#endif
