#include "engine/model/plan_cache.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "engine/plan/ragged_batch.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Most recently used first. */
static struct plan_list all_plans = TAILQ_HEAD_INITIALIZER(all_plans);
static size_t all_bytes;
static size_t all_graph_launches;

void plan_cache_init(plan_cache_t *cache, const program_t *program, const char *name,
                     device_t *device, bool use_graphs) {
  *cache = (plan_cache_t){program, name, device, use_graphs && device->ops->graph_begin};
  for (size_t i = 0; i < PLAN_LISTS; i++) TAILQ_INIT(&cache->lists[i].plans);
}

static counted_plans_t *list_for(plan_cache_t *cache, const plan_key_t *key) {
  return &cache->lists[key->start % PLAN_LISTS];
}

/* ---- Dropping plans. The static functions here need the lock. -------------------------------- */

static size_t bytes_of(const cached_plan_t *plan) {
  return sizeof *plan + plan->plan.arena.bytes;
}

static void free_plan(cached_plan_t *plan) {
  plan_clear(&plan->plan);
  memory_free(plan);
}

static void drop(cached_plan_t *plan) {
  plan_cache_t *cache = plan->cache;
  counted_plans_t *list = list_for(cache, &plan->plan.key);
  TAILQ_REMOVE(&list->plans, plan, link);
  TAILQ_REMOVE(&all_plans, plan, process_link);
  list->count--;
  cache->bytes -= bytes_of(plan);
  all_bytes -= bytes_of(plan);
  all_graph_launches -= plan->graph_launches;
  for (const lane_graph_t *here = plan->on_lane; here < plan->on_lane + COUNT_OF(plan->on_lane);
       here++) {
    if (here->graph) cache->device->ops->graph_destroy(cache->device, here->graph);
  }
  free_plan(plan);
}

static void keep_at_most(counted_plans_t *list, size_t count) {
  for (cached_plan_t *newer, *plan = TAILQ_LAST(&list->plans, plan_list);
       plan && list->count > count; plan = newer) {
    newer = TAILQ_PREV(plan, plan_list, link);
    if (!plan->users) drop(plan);
  }
}

/* Drops unused plans, of `device` unless that is NULL, until all plans take `bytes` or less. */
static void keep_bytes_at_most(const device_t *device, size_t bytes) {
  for (cached_plan_t *newer, *plan = TAILQ_LAST(&all_plans, plan_list); plan && all_bytes > bytes;
       plan = newer) {
    newer = TAILQ_PREV(plan, plan_list, process_link);
    if (!plan->users && (!device || plan->cache->device == device)) drop(plan);
  }
}

void plan_cache_clear(plan_cache_t *cache) {
  pthread_mutex_lock(&lock);
  for (size_t i = 0; i < PLAN_LISTS; i++) keep_at_most(&cache->lists[i], 0);
  pthread_mutex_unlock(&lock);
}

void plan_caches_trim(const device_t *device) {
  pthread_mutex_lock(&lock);
  keep_bytes_at_most(device, 0);
  pthread_mutex_unlock(&lock);
}

size_t plan_caches_bytes(const device_t *device) {
  size_t bytes = 0;
  pthread_mutex_lock(&lock);
  const cached_plan_t *plan;
  TAILQ_FOREACH(plan, &all_plans, process_link) {
    if (plan->cache->device == device) bytes += bytes_of(plan);
  }
  pthread_mutex_unlock(&lock);
  return bytes;
}

/* ---- Taking plans ---------------------------------------------------------------------------- */

/* Takes the cached plan with this key. If there is none, `fresh`, which may be NULL, becomes it. */
static cached_plan_t *find_or_add(plan_cache_t *cache, const plan_key_t *key,
                                  cached_plan_t *fresh) {
  counted_plans_t *list = list_for(cache, key);
  pthread_mutex_lock(&lock);
  cached_plan_t *plan;
  TAILQ_FOREACH(plan, &list->plans, link) {
    if (plan_serves(cache->program->graph, &plan->plan, key)) break;
  }
  if (plan) {
    TAILQ_REMOVE(&list->plans, plan, link);
    TAILQ_REMOVE(&all_plans, plan, process_link);
  } else if (fresh) {
    plan = fresh;
    list->count++;
    cache->bytes += bytes_of(plan);
    all_bytes += bytes_of(plan);
    keep_at_most(list, PLAN_LIMIT);
    keep_bytes_at_most(NULL, PLAN_BYTE_LIMIT);
  }
  if (plan) {
    TAILQ_INSERT_HEAD(&list->plans, plan, link);
    TAILQ_INSERT_HEAD(&all_plans, plan, process_link);
    plan->users++;
    plan->last_used = monotonic_seconds();
  }
  pthread_mutex_unlock(&lock);
  return plan;
}

pipeline_status_t plan_cache_take(plan_cache_t *cache, launcher_t *launcher, const plan_key_t *key,
                                  cached_plan_t **out, pipeline_error_t *error) {
  *out = find_or_add(cache, key, NULL);
  if (*out) return PIPELINE_OK;
  cached_plan_t *fresh = memory_zeroed(1, sizeof *fresh);
  if (!fresh) return error_no_memory(error);
  fresh->cache = cache;
  trace_begin_for_model(TRACE_LOAD, "plan", cache->name);
  pipeline_status_t status = plan_build(cache->program, launcher, key, &fresh->plan, error);
  trace_end();
  fresh->suits_ragged_batches = !status && ragged_batch_suits(&fresh->plan);
  if (status == PIPELINE_OK) *out = find_or_add(cache, key, fresh);
  if (*out != fresh) free_plan(fresh);
  return status;
}

void plan_cache_give_back(cached_plan_t *plan) {
  if (!plan) return;
  pthread_mutex_lock(&lock);
  plan->users--;
  keep_bytes_at_most(NULL, PLAN_BYTE_LIMIT);
  pthread_mutex_unlock(&lock);
}

/* ---- Graphs ---------------------------------------------------------------------------------- */

/* Building a graph costs more than it saves in a run or two, so at the limit only a plan that has
 * gone out of use gives up its graphs. The search for one is long, and so is not made often. */
static void drop_a_disused_graph(void) {
  const double DISUSED_SECONDS = 2;
  const double SEARCH_PAUSE_SECONDS = 0.02;
  static double next_search;
  const double now = monotonic_seconds();
  if (now < next_search) return;
  next_search = now + SEARCH_PAUSE_SECONDS;
  cached_plan_t *plan;
  TAILQ_FOREACH_REVERSE(plan, &all_plans, plan_list, process_link) {
    if (plan->last_used > now - DISUSED_SECONDS) return;
    if (plan->users || !plan->graph_launches) continue;
    drop(plan);
    return;
  }
}

/* Counts one more graph of the plan against the limit, or one fewer. Returns false if it is full.
 */
static bool count_graph(cached_plan_t *plan, int change) {
  const int64_t launches = change * (int64_t)plan->plan.launch_count;
  pthread_mutex_lock(&lock);
  if (all_graph_launches + launches > GRAPH_LAUNCH_LIMIT) drop_a_disused_graph();
  const bool fits = all_graph_launches + launches <= GRAPH_LAUNCH_LIMIT;
  if (fits) all_graph_launches += launches;
  if (fits) plan->graph_launches += launches;
  pthread_mutex_unlock(&lock);
  return fits;
}

static device_graph_t *record_graph(device_t *device, const plan_t *plan, lane_t *lane) {
  device_stream_t *stream = lane->launcher.stream;
  if (!device->ops->graph_begin(stream)) return NULL;
  pipeline_status_t status =
      plan_launch(plan, &lane->launcher, pool_region_address(lane->scratch), NULL);
  device_graph_t *graph = device->ops->graph_end(stream);
  if (status == PIPELINE_OK || !graph) return graph;
  device->ops->graph_destroy(device, graph);
  return NULL;
}

static lane_graph_t *graph_for(cached_plan_t *plan, const lane_t *lane) {
  return &plan->on_lane[2 * lane->index + lane->launcher.crowded];
}

static void build_graph(cached_plan_t *plan, lane_t *lane) {
  plan_cache_t *cache = plan->cache;
  lane_graph_t *here = graph_for(plan, lane);
  if (!count_graph(plan, 1)) return;
  trace_begin(TRACE_CAPTURE, "capture");
  here->graph = record_graph(cache->device, &plan->plan, lane);
  trace_end();
  cache->graphs_built += here->graph != NULL;
  if (here->graph) return;
  here->cannot_record = true;
  count_graph(plan, -1);
  log_note(
      PIPELINE_LOG_WARNING,
      "model '%s': a CUDA graph could not be captured, so one shape runs without it on lane %d",
      cache->name, lane->index);
}

pipeline_status_t plan_cache_launch(cached_plan_t *plan, lane_t *lane, pipeline_error_t *error) {
  const plan_cache_t *cache = plan->cache;
  lane_graph_t *here = graph_for(plan, lane);
  const bool use_graphs = cache->use_graphs && !trace_wants_operators();
  if (use_graphs && here->has_run && !here->graph && !here->cannot_record) build_graph(plan, lane);
  here->has_run = true;
  if (use_graphs && here->graph) {
    return cache->device->ops->graph_launch(lane->launcher.stream, here->graph, error);
  }
  return plan_launch(&plan->plan, &lane->launcher, pool_region_address(lane->scratch), error);
}
