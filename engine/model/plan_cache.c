#include "engine/model/plan_cache.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/trace.h"
#include "engine/plan/ragged_batch.h"

void plan_cache_init(plan_cache_t *cache, const program_t *program, const char *name,
                     device_t *device, bool use_graphs) {
  *cache = (plan_cache_t){program, name, device, use_graphs && device->ops->graph_begin};
  pthread_mutex_init(&cache->lock, NULL);
  TAILQ_INIT(&cache->plans);
}

static void destroy_plan(plan_cache_t *cache, cached_plan_t *plan) {
  for (int lane = 0; lane < LANE_COUNT; lane++) {
    if (!plan->on_lane[lane].graph) continue;
    cache->device->ops->graph_destroy(cache->device, plan->on_lane[lane].graph);
    cache->graph_count--;
  }
  plan_clear(&plan->plan);
  memory_free(plan);
}

static void keep_at_most(plan_cache_t *cache, size_t limit) {
  cached_plan_t *plan = TAILQ_LAST(&cache->plans, plan_list);
  while (plan && cache->plan_count > limit) {
    cached_plan_t *newer = TAILQ_PREV(plan, plan_list, link);
    if (!plan->users) {
      TAILQ_REMOVE(&cache->plans, plan, link);
      cache->plan_count--;
      destroy_plan(cache, plan);
    }
    plan = newer;
  }
}

void plan_cache_clear(plan_cache_t *cache) {
  keep_at_most(cache, 0);
  pthread_mutex_destroy(&cache->lock);
}

/* Takes the cached plan with this key. If there is none, adds and takes `fresh`, unless that is
 * NULL. */
static cached_plan_t *find_or_add(plan_cache_t *cache, const plan_key_t *key,
                                  cached_plan_t *fresh) {
  pthread_mutex_lock(&cache->lock);
  cached_plan_t *plan;
  TAILQ_FOREACH(plan, &cache->plans, link) {
    if (plan_keys_equal(cache->program->graph, &plan->plan.key, key)) break;
  }
  if (plan) {
    TAILQ_REMOVE(&cache->plans, plan, link);
  } else if (fresh) {
    keep_at_most(cache, PLAN_LIMIT - 1);
    cache->plan_count++;
    plan = fresh;
  }
  if (plan) {
    TAILQ_INSERT_HEAD(&cache->plans, plan, link);
    plan->users++;
  }
  pthread_mutex_unlock(&cache->lock);
  return plan;
}

pipeline_status_t plan_cache_take(plan_cache_t *cache, lane_t *lane, const plan_key_t *key,
                                  cached_plan_t **out, pipeline_error_t *error) {
  *out = find_or_add(cache, key, NULL);
  if (*out) return PIPELINE_OK;
  cached_plan_t *fresh = memory_zeroed(1, sizeof *fresh);
  if (!fresh) return error_no_memory(error);
  trace_begin_for_model(TRACE_LOAD, "plan", cache->name);
  pipeline_status_t status = plan_build(cache->program, &lane->launcher, key, &fresh->plan, error);
  trace_end();
  fresh->suits_ragged_batches = !status && ragged_batch_suits(&fresh->plan);
  if (status == PIPELINE_OK) *out = find_or_add(cache, key, fresh);
  if (*out != fresh) destroy_plan(cache, fresh);
  return status;
}

void plan_cache_give_back(plan_cache_t *cache, cached_plan_t *plan) {
  pthread_mutex_lock(&cache->lock);
  plan->users--;
  pthread_mutex_unlock(&cache->lock);
}

static device_graph_t *record_graph(plan_cache_t *cache, const plan_t *plan, lane_t *lane) {
  const device_ops_t *ops = cache->device->ops;
  device_stream_t *stream = lane->launcher.stream;
  if (!ops->graph_begin(stream)) return NULL;
  pipeline_status_t status =
      plan_launch(plan, &lane->launcher, pool_region_address(lane->scratch), NULL);
  device_graph_t *graph = ops->graph_end(stream);
  if (status == PIPELINE_OK || !graph) return graph;
  ops->graph_destroy(cache->device, graph);
  return NULL;
}

/* At the limit no graph is dropped for a new one, since building one costs more than it saves in a
 * run or two. Graphs go when their plans fall out of use. */
pipeline_status_t plan_cache_launch(plan_cache_t *cache, cached_plan_t *plan, lane_t *lane,
                                    pipeline_error_t *error) {
  lane_graph_t *here = &plan->on_lane[lane->index];
  const bool use_graphs = cache->use_graphs && !trace_wants_operators();
  if (use_graphs && here->has_run && !here->graph && !here->cannot_record) {
    if (cache->graph_count++ < GRAPH_LIMIT) {
      trace_begin(TRACE_CAPTURE, "capture");
      here->graph = record_graph(cache, &plan->plan, lane);
      trace_end();
      if (!here->graph) {
        log_note(PIPELINE_LOG_WARNING,
                 "model '%s': a CUDA graph could not be captured, so one shape runs without it on "
                 "lane %d",
                 cache->name, lane->index);
      }
      here->cannot_record = !here->graph;
      cache->graphs_built += here->graph != NULL;
    }
    if (!here->graph) cache->graph_count--;
  }
  here->has_run = true;
  if (use_graphs && here->graph) {
    return cache->device->ops->graph_launch(lane->launcher.stream, here->graph, error);
  }
  return plan_launch(&plan->plan, &lane->launcher, pool_region_address(lane->scratch), error);
}
