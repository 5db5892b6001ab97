#include "engine/model/plan_cache.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "engine/plan/ragged_batch.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Most recently used first. */
static struct plan_list all_plans = TAILQ_HEAD_INITIALIZER(all_plans);
static size_t all_bytes;
static size_t all_holdings[HOLDINGS];

void plan_cache_init(plan_cache_t *cache, const program_t *program, const char *name,
                     device_t *device, pool_t *pool, bool use_graphs) {
  *cache = (plan_cache_t){program, name, device, pool, use_graphs && device->ops->graph_begin};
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

static void clear_lane(device_t *device, const plan_on_lane_t *own) {
  for (int i = 0; i < 4; i++) {
    device_graph_t *graph = own->graphs[i / 2][i % 2].graph;
    if (graph) device->ops->graph_destroy(device, graph);
  }
  pool_region_destroy(own->kept.region);
}

static void drop(cached_plan_t *plan) {
  plan_cache_t *cache = plan->cache;
  counted_plans_t *list = list_for(cache, &plan->plan.key);
  TAILQ_REMOVE(&list->plans, plan, link);
  TAILQ_REMOVE(&all_plans, plan, process_link);
  list->count--;
  cache->bytes -= bytes_of(plan);
  all_bytes -= bytes_of(plan);
  for (int i = 0; i < HOLDINGS; i++) all_holdings[i] -= plan->holdings[i];
  for (int i = 0; i < LANE_COUNT; i++) clear_lane(cache->device, &plan->on_lane[i]);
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

/* Looks from both ends at once. Most runs want a recent plan, but a loop with a plan for each turn
 * always wants the oldest. It needs the lock. */
static cached_plan_t *find(counted_plans_t *list, const graph_t *graph, const plan_key_t *key) {
  cached_plan_t *newer = TAILQ_FIRST(&list->plans), *older = TAILQ_LAST(&list->plans, plan_list);
  for (size_t seen = 0; seen < list->count; seen++) {
    cached_plan_t *plan = seen % 2 ? older : newer;
    if (plan_serves(graph, &plan->plan, key)) return plan;
    if (seen % 2) {
      older = TAILQ_PREV(older, plan_list, link);
    } else {
      newer = TAILQ_NEXT(newer, link);
    }
  }
  return NULL;
}

/* Takes the cached plan with this key. If there is none, `fresh`, which may be NULL, becomes it. */
static cached_plan_t *find_or_add(plan_cache_t *cache, const plan_key_t *key,
                                  cached_plan_t *fresh) {
  counted_plans_t *list = list_for(cache, key);
  pthread_mutex_lock(&lock);
  cached_plan_t *plan = find(list, cache->program->graph, key);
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

/* ---- Graphs and kept results ----------------------------------------------------------------- */

/* A graph or a region costs more than it saves in a run or two, so at a limit only a plan that has
 * gone out of use gives way. The search for one is long, and so is not made often. */
static void drop_a_disused_holder(holding_t holding) {
  const double DISUSED_SECONDS = 2;
  const double SEARCH_PAUSE_SECONDS = 0.02;
  static double next_search[HOLDINGS];
  const double now = monotonic_seconds();
  if (now < next_search[holding]) return;
  next_search[holding] = now + SEARCH_PAUSE_SECONDS;
  cached_plan_t *plan;
  TAILQ_FOREACH_REVERSE(plan, &all_plans, plan_list, process_link) {
    if (plan->last_used > now - DISUSED_SECONDS) return;
    if (plan->users || !plan->holdings[holding]) continue;
    drop(plan);
    return;
  }
}

/* Counts more or less for the plan against a limit. Returns false if that would pass it. */
static bool count_holding(cached_plan_t *plan, holding_t holding, int64_t change) {
  static const size_t limits[HOLDINGS] = {GRAPH_LAUNCH_LIMIT, KEPT_BYTE_LIMIT};
  pthread_mutex_lock(&lock);
  if (all_holdings[holding] + change > limits[holding]) drop_a_disused_holder(holding);
  const bool fits = all_holdings[holding] + change <= limits[holding];
  if (fits) all_holdings[holding] += change;
  if (fits) plan->holdings[holding] += change;
  pthread_mutex_unlock(&lock);
  return fits;
}

static device_graph_t *record_graph(device_t *device, const plan_t *plan, lane_t *lane,
                                    const plan_memory_t *memory) {
  device_stream_t *stream = lane->launcher.stream;
  if (!device->ops->graph_begin(stream)) return NULL;
  pipeline_status_t status = plan_launch(plan, &lane->launcher, memory, NULL);
  device_graph_t *graph = device->ops->graph_end(stream);
  if (status == PIPELINE_OK || !graph) return graph;
  device->ops->graph_destroy(device, graph);
  return NULL;
}

static void build_graph(cached_plan_t *plan, lane_t *lane, const plan_memory_t *memory,
                        lane_graph_t *here) {
  plan_cache_t *cache = plan->cache;
  const int64_t launches = (int64_t)plan->plan.launch_count;
  if (!count_holding(plan, HOLDING_GRAPH_LAUNCHES, launches)) return;
  trace_begin(TRACE_CAPTURE, "capture");
  here->graph = record_graph(cache->device, &plan->plan, lane, memory);
  trace_end();
  cache->graphs_built += here->graph != NULL;
  if (here->graph) return;
  here->cannot_record = true;
  count_holding(plan, HOLDING_GRAPH_LAUNCHES, -launches);
  log_note(
      PIPELINE_LOG_WARNING,
      "model '%s': a CUDA graph could not be captured, so one shape runs without it on lane %d",
      cache->name, lane->index);
}

/* A run that fills kept memory is rare, and so has no graph. */
static pipeline_status_t launch_in(cached_plan_t *plan, lane_t *lane, const plan_memory_t *memory,
                                   pipeline_error_t *error) {
  const plan_cache_t *cache = plan->cache;
  lane_graph_t *here =
      &plan->on_lane[lane->index].graphs[lane->launcher.crowded][memory->kept != NULL];
  const bool use_graphs =
      cache->use_graphs && !trace_wants_operators() && (!memory->kept || memory->is_filled);
  if (use_graphs && here->has_run && !here->graph && !here->cannot_record) {
    build_graph(plan, lane, memory, here);
  }
  here->has_run = true;
  if (use_graphs && here->graph) {
    return cache->device->ops->graph_launch(lane->launcher.stream, here->graph, error);
  }
  return plan_launch(&plan->plan, &lane->launcher, memory, error);
}

static void create_kept_region(cached_plan_t *plan, kept_memory_t *kept) {
  const int64_t bytes = round_up((int64_t)plan->plan.kept_bytes, DEVICE_GRANULE);
  if (count_holding(plan, HOLDING_KEPT_BYTES, bytes) &&
      pool_region_fixed(plan->cache->pool, bytes, &kept->region, NULL) != PIPELINE_OK) {
    count_holding(plan, HOLDING_KEPT_BYTES, -bytes);
  }
}

pipeline_status_t plan_cache_launch(cached_plan_t *plan, lane_t *lane, pool_account_t *account,
                                    pipeline_error_t *error) {
  plan_on_lane_t *own = &plan->on_lane[lane->index];
  plan_memory_t memory = {pool_region_address(lane->scratch)};
  if (plan->plan.kept_bytes && own->has_run && !own->kept.region) {
    create_kept_region(plan, &own->kept);
  }
  own->has_run = true;
  const bool keeps = kept_memory_claim(&own->kept, &plan->plan, account, &memory);
  const pipeline_status_t status = launch_in(plan, lane, &memory, error);
  if (keeps) kept_memory_park(&own->kept, lane->launcher.stream, status == PIPELINE_OK);
  return status;
}

void plan_cache_forget_results(cached_plan_t *plan, const lane_t *lane) {
  plan->on_lane[lane->index].kept.is_filled = false;
}
