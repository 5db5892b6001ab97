/* The pool's public functions, and the report of a pipeline's accounts. */
#include "base/numbers.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/handle.h"
#include "pipeline/api/result.h"

pipeline_status_t pipeline_pool_configure(const char *device,
                                          const pipeline_pool_options_t *options,
                                          pipeline_error_t *error) {
  pipeline_pool_options_t own;
  runtime_t *runtime = NULL;
  pipeline_status_t status =
      read_sized(&own, sizeof own, options, "pipeline_pool_options_t", error);
  if (status == PIPELINE_OK) status = runtime_get(device, &runtime, error);
  if (status != PIPELINE_OK || !own.budget_bytes) return status;
  return pool_set_budget(runtime->pool, own.budget_bytes < INT64_MAX ? own.budget_bytes : INT64_MAX,
                         error);
}

pipeline_status_t pipeline_pool_trim(const char *device, pipeline_error_t *error) {
  runtime_t *runtime = NULL;
  pipeline_status_t status = runtime_get(device, &runtime, error);
  if (status == PIPELINE_OK) pool_trim(runtime->pool);
  return status;
}

static pipeline_status_t read_stats(runtime_t *runtime, pipeline_pool_stats_t *stats,
                                    pipeline_error_t *error) {
  device_memory_t memory = {0};
  pipeline_status_t status = runtime->device->ops->memory(runtime->device, &memory, error);
  const pool_totals_t totals = pool_totals(runtime->pool);
  *stats = (pipeline_pool_stats_t){
      .size = stats->size,
      .budget_bytes = totals.budget_bytes,
      .held_bytes = totals.held_bytes,
      .peak_held_bytes = totals.peak_held_bytes,
      .weight_bytes = totals.bytes[POOL_WEIGHTS],
      .scratch_bytes = totals.bytes[POOL_SCRATCH],
      .edge_bytes = totals.bytes[POOL_EDGES],
      .slack_bytes = totals.slack_bytes,
      .idle_bytes = totals.idle_bytes,
      .outside_bytes = memory.used_bytes - min_int(memory.used_bytes, totals.held_bytes),
  };
  return status;
}

pipeline_status_t pipeline_pool_stats(const char *device, pipeline_pool_stats_t *stats,
                                      pipeline_error_t *error) {
  if (!stats) return error_null_argument(error);
  pipeline_pool_stats_t own;
  runtime_t *runtime = NULL;
  pipeline_status_t status = read_sized(&own, sizeof own, stats, "pipeline_pool_stats_t", error);
  if (status == PIPELINE_OK) status = runtime_get(device, &runtime, error);
  if (status == PIPELINE_OK) status = read_stats(runtime, &own, error);
  if (status == PIPELINE_OK) memcpy(stats, &own, min_int(own.size, sizeof own));
  return status;
}

static void put_count(json_t **record, const char *key, uint64_t count) {
  json_put(record, key, json_integer((json_int_t)count));
}

static json_t *pool_json(const pipeline_pool_stats_t *stats) {
  json_t *pool = json_object();
  put_count(&pool, "budget_bytes", stats->budget_bytes);
  put_count(&pool, "held_bytes", stats->held_bytes);
  put_count(&pool, "peak_held_bytes", stats->peak_held_bytes);
  put_count(&pool, "weight_bytes", stats->weight_bytes);
  put_count(&pool, "scratch_bytes", stats->scratch_bytes);
  put_count(&pool, "edge_bytes", stats->edge_bytes);
  put_count(&pool, "slack_bytes", stats->slack_bytes);
  put_count(&pool, "idle_bytes", stats->idle_bytes);
  put_count(&pool, "outside_bytes", stats->outside_bytes);
  return pool;
}

static json_t *model_json(model_t *model) {
  const pool_balance_t scratch = pool_account_balance(model->account);
  const size_t weights = model->session->weight_bytes;
  json_t *account = json_object();
  put_count(&account, "weight_bytes", weights);
  put_count(&account, "scratch_bytes", scratch.bytes[POOL_SCRATCH]);
  put_count(&account, "peak_bytes", weights + scratch.peak_bytes);
  put_count(&account, "quota_bytes", model->options.quota_bytes);
  json_put(&account, "pinned", json_boolean(model->options.pinned));
  /* Weights stay on the device from load to release. */
  json_put(&account, "resident", json_true());
  put_count(&account, "runs", model->runs);
  put_count(&account, "evictions", 0);
  return account;
}

pipeline_status_t pipeline_accounts(pipeline_t *pipeline, pipeline_result_t **out,
                                    pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!pipeline || !out) return error_null_argument(error);
  const definition_t *definition = pipeline->definition;
  pipeline_pool_stats_t stats = {0};
  pipeline_status_t status = read_stats(definition->runtime, &stats, error);
  if (status != PIPELINE_OK) return status;
  json_t *models = json_object();
  for (size_t i = 0; i < definition->model_count; i++) {
    json_put(&models, definition->models[i]->name, model_json(definition->models[i]));
  }
  const pool_balance_t balance = pool_account_balance(definition->account);
  json_t *edges = json_object();
  put_count(&edges, "edge_bytes", balance.bytes[POOL_EDGES]);
  put_count(&edges, "peak_bytes", balance.peak_bytes);
  return result_create(json_pack("{sssososo}", "device", definition->runtime->device->name, "pool",
                                 pool_json(&stats), "models", models, "pipeline", edges),
                       out, error);
}
