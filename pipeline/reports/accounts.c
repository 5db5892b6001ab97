/* The accounts, as structs, as JSON and as a table. */
#include "pipeline/reports/accounts.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "base/process.h"
#include "base/text.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/handle.h"
#include "pipeline/api/result.h"
#include "pipeline/image/decoding.h"
#include "pipeline/image/device/decoders.h"

pipeline_status_t read_pool_stats(runtime_t *runtime, pipeline_pool_stats_t *stats,
                                  pipeline_error_t *error) {
  device_memory_t memory = {0};
  pipeline_status_t status = runtime->device->ops->memory(runtime->device, &memory, error);
  /* The accounts matter most in a shortage, which costs only the figure of what lies outside. */
  if (status == PIPELINE_OUT_OF_MEMORY) status = PIPELINE_OK;
  const pool_totals_t totals = pool_totals(runtime->pool);
  const host_cache_usage_t host = host_cache_usage(&runtime->host_cache, NULL);
  const decode_usage_t decodes = decode_budget_usage();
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
      .pinned_bytes = totals.pinned_bytes,
      .host_budget_bytes = host.budget_bytes,
      .host_bytes = host.bytes,
      .host_pinned_bytes = host.page_locked_bytes,
      .driver_objects = device_count_objects(runtime->device, 0),
      .host_staging_bytes = staging_area_locked_bytes(&runtime->seats.staging),
      .host_plan_bytes = plan_caches_bytes(runtime->device),
      .device_bytes = memory.total_bytes,
      .decode_budget_bytes = decodes.budget_bytes,
      .decode_bytes = decodes.bytes,
  };
  return status;
}

pipeline_model_stats_t read_model_stats(const model_t *model) {
  const compiled_model_t *compiled = model->compiled;
  const pool_balance_t scratch = pool_account_balance(model->account);
  return (pipeline_model_stats_t){
      .weight_bytes = compiled->weight_bytes,
      .scratch_bytes = scratch.bytes[POOL_SCRATCH],
      .peak_bytes = (compiled->loads ? compiled->weight_bytes : 0) + scratch.peak_bytes,
      .quota_bytes = model->options.quota_bytes,
      .host_bytes = host_cache_usage(&compiled->runtime->host_cache, &compiled->host_entry).bytes,
      .runs = model->runs,
      .loads = compiled->loads,
      .file_loads = compiled->file_loads,
      .prefetches = compiled->prefetches,
      .evictions = compiled->evictions,
      .graphs_built = compiled->plans.graphs_built,
      .wait_seconds = (double)model->waited_microseconds * 1e-6,
      .resident = compiled_model_is_resident(compiled),
      .pinned = model_is_pinned(model),
      .rows = model->rows,
      .batched_requests = model->batched_requests,
      .hits = model->hits,
      .misses = model->misses,
      .plan_bytes = compiled->plans.bytes,
  };
}

pipeline_status_t pipeline_pool_stats(const char *device, pipeline_pool_stats_t *stats,
                                      pipeline_error_t *error) {
  if (!stats) return error_null_argument(error);
  pipeline_pool_stats_t own;
  runtime_t *runtime = NULL;
  pipeline_status_t status = read_sized(&own, sizeof own, stats, "pipeline_pool_stats_t", error);
  if (status == PIPELINE_OK) status = runtime_get(device, &runtime, error);
  if (status == PIPELINE_OK) status = read_pool_stats(runtime, &own, error);
  if (status == PIPELINE_OK) memcpy(stats, &own, min_int(own.size, sizeof own));
  runtime_release(runtime);
  return status;
}

static pipeline_status_t give_model_stats(const model_t *model, pipeline_model_stats_t *stats,
                                          pipeline_error_t *error) {
  pipeline_model_stats_t own;
  const pipeline_status_t status =
      read_sized(&own, sizeof own, stats, "pipeline_model_stats_t", error);
  if (status != PIPELINE_OK) return status;
  own = read_model_stats(model);
  own.size = stats->size;
  memcpy(stats, &own, min_int(own.size, sizeof own));
  return PIPELINE_OK;
}

pipeline_status_t pipeline_model_account(pipeline_t *pipeline, const char *model,
                                         pipeline_model_stats_t *stats, pipeline_error_t *error) {
  if (!pipeline || !model || !stats) return error_null_argument(error);
  pipeline_status_t status = process_check(error);
  if (status != PIPELINE_OK) return status;
  const definition_t *definition = version_take(pipeline);
  const model_t *found = NULL;
  status = definition_find_model(definition, model, &found, error);
  if (status == PIPELINE_OK) status = give_model_stats(found, stats, error);
  version_give_back(pipeline, definition);
  return status;
}

pipeline_status_t pipeline_session_account(pipeline_session_t *session,
                                           pipeline_model_stats_t *stats, pipeline_error_t *error) {
  if (!session || !stats) return error_null_argument(error);
  const pipeline_status_t status = process_check(error);
  return status ? status : give_model_stats(session->model, stats, error);
}

/* ---- JSON ------------------------------------------------------------------------------------ */

#define PUT_COUNT(record, stats, member) \
  json_put(record, #member, json_integer((json_int_t)(stats)->member))

static json_t *pool_json(const pipeline_pool_stats_t *stats) {
  json_t *pool = json_object();
  PUT_COUNT(&pool, stats, budget_bytes);
  PUT_COUNT(&pool, stats, held_bytes);
  PUT_COUNT(&pool, stats, peak_held_bytes);
  PUT_COUNT(&pool, stats, weight_bytes);
  PUT_COUNT(&pool, stats, scratch_bytes);
  PUT_COUNT(&pool, stats, edge_bytes);
  PUT_COUNT(&pool, stats, slack_bytes);
  PUT_COUNT(&pool, stats, idle_bytes);
  PUT_COUNT(&pool, stats, outside_bytes);
  PUT_COUNT(&pool, stats, pinned_bytes);
  PUT_COUNT(&pool, stats, host_budget_bytes);
  PUT_COUNT(&pool, stats, host_bytes);
  PUT_COUNT(&pool, stats, host_pinned_bytes);
  PUT_COUNT(&pool, stats, host_staging_bytes);
  PUT_COUNT(&pool, stats, host_plan_bytes);
  PUT_COUNT(&pool, stats, decode_budget_bytes);
  PUT_COUNT(&pool, stats, decode_bytes);
  PUT_COUNT(&pool, stats, device_bytes);
  PUT_COUNT(&pool, stats, driver_objects);
  return pool;
}

static json_t *model_json(const model_t *model) {
  const pipeline_model_stats_t stats = read_model_stats(model);
  json_t *account = json_object();
  PUT_COUNT(&account, &stats, weight_bytes);
  PUT_COUNT(&account, &stats, scratch_bytes);
  PUT_COUNT(&account, &stats, peak_bytes);
  PUT_COUNT(&account, &stats, quota_bytes);
  PUT_COUNT(&account, &stats, host_bytes);
  PUT_COUNT(&account, &stats, runs);
  PUT_COUNT(&account, &stats, rows);
  PUT_COUNT(&account, &stats, batched_requests);
  PUT_COUNT(&account, &stats, hits);
  PUT_COUNT(&account, &stats, misses);
  PUT_COUNT(&account, &stats, plan_bytes);
  PUT_COUNT(&account, &stats, loads);
  PUT_COUNT(&account, &stats, file_loads);
  PUT_COUNT(&account, &stats, prefetches);
  PUT_COUNT(&account, &stats, evictions);
  PUT_COUNT(&account, &stats, graphs_built);
  json_put(&account, "wait_seconds", json_real(stats.wait_seconds));
  json_put(&account, "resident", json_boolean(stats.resident));
  json_put(&account, "pinned", json_boolean(stats.pinned));
  return account;
}

static json_t *sequences_json(const sequence_counts_t *counts) {
  json_t *account = json_object();
  PUT_COUNT(&account, counts, open);
  PUT_COUNT(&account, counts, state_bytes);
  PUT_COUNT(&account, counts, started);
  PUT_COUNT(&account, counts, expired);
  return account;
}

/* Every model that is loaded on the device, by any pipeline, once. */
static json_t *compiled_models_json(runtime_t *runtime) {
  json_t *compiled_models = json_array();
  pthread_mutex_lock(&runtime->compiled_lock);
  const compiled_model_t *compiled;
  LIST_FOREACH(compiled, &runtime->compiled_models, link) {
    json_t *users = json_array();
    const model_t *user;
    LIST_FOREACH(user, &compiled->users, link) {
      json_push(&users, json_text(user->name));
    }
    json_push(&compiled_models,
              json_pack("{sssIsbso}", "sha256", compiled->sha256, "weight_bytes",
                        (json_int_t)compiled->weight_bytes, "resident",
                        (int)compiled_model_is_resident(compiled), "users", users));
  }
  pthread_mutex_unlock(&runtime->compiled_lock);
  return compiled_models;
}

/* What both forms of the report are made from. */
typedef struct report_source {
  const definition_t *definition;
  pipeline_pool_stats_t stats;
  pool_balance_t decoders;
  sequence_counts_t sequences;
} report_source_t;

static json_t *accounts_json(const report_source_t *source) {
  const definition_t *definition = source->definition;
  json_t *models = json_object();
  for (size_t i = 0; i < definition->model_count; i++) {
    json_put(&models, definition->models[i]->name, model_json(definition->models[i]));
  }
  const pool_balance_t edges = pool_account_balance(definition->account);
  json_t *accounts =
      json_pack("{sssosos{sIsI}s{sIsI}so}", "device", definition->runtime->device->name, "pool",
                pool_json(&source->stats), "models", models, "pipeline", "edge_bytes",
                (json_int_t)edges.bytes[POOL_EDGES], "peak_bytes", (json_int_t)edges.peak_bytes,
                "decoders", "scratch_bytes", (json_int_t)source->decoders.bytes[POOL_SCRATCH],
                "peak_bytes", (json_int_t)source->decoders.peak_bytes, "sessions",
                compiled_models_json(definition->runtime));
  if (definition->has_state) json_put(&accounts, "sequences", sequences_json(&source->sequences));
  return accounts;
}

/* ---- The table ------------------------------------------------------------------------------- */

static void write_model_row(FILE *table, const model_t *model) {
  const pipeline_model_stats_t stats = read_model_stats(model);
  char name[256] = "";
  text_append_line(name, sizeof name, model->name);
  int width = 20;
  for (const char *at = name; *at; at++) width -= (*at & 0xc0) != 0x80;
  fputs(name, table);
  const char *place = stats.resident ? "device" : stats.host_bytes ? "host" : "file";
  fprintf(table, "%*s %-7s %10s %10s %10s %8llu %6llu %9llu %8.2f\n", (int)max_int(width, 0), "",
          stats.pinned && stats.resident ? "pinned" : place, size_text(stats.weight_bytes).text,
          size_text(stats.peak_bytes).text, size_text(stats.host_bytes).text,
          (unsigned long long)stats.runs, (unsigned long long)stats.loads,
          (unsigned long long)stats.evictions, stats.wait_seconds);
}

static void write_table(FILE *table, const void *context) {
  const report_source_t *source = context;
  const definition_t *definition = source->definition;
  const pipeline_pool_stats_t *stats = &source->stats;
  fprintf(table, "%-20s %-7s %10s %10s %10s %8s %6s %9s %8s\n", "account", "where", "weights",
          "peak", "on host", "runs", "loads", "evictions", "waited s");
  for (size_t i = 0; i < definition->model_count; i++) {
    write_model_row(table, definition->models[i]);
  }
  fprintf(table, "%-39s %10s\n", "(between steps)",
          size_text(pool_account_balance(definition->account).peak_bytes).text);
  if (source->decoders.peak_bytes) {
    fprintf(table, "%-39s %10s\n", "(JPEG decoders)", size_text(source->decoders.peak_bytes).text);
  }
  fprintf(table,
          "The pool on %s holds %s, of which %s is idle. Its peak was %s, and its budget is %s.\n",
          definition->runtime->device->name, size_text(stats->held_bytes).text,
          size_text(stats->idle_bytes).text, size_text(stats->peak_held_bytes).text,
          size_text(stats->budget_bytes).text);
  if (definition->has_state) {
    fprintf(table, "Open sequences: %llu, with %s of state on the host.\n",
            (unsigned long long)source->sequences.open,
            size_text(source->sequences.state_bytes).text);
  }
  fprintf(table, "In use outside the pool: %s.\n", size_text(stats->outside_bytes).text);
}

json_t *written_text(void (*write)(FILE *text, const void *context), const void *context) {
  char *text = NULL;
  size_t length = 0;
  FILE *stream = open_memstream(&text, &length);
  if (!stream) return NULL;
  write(stream, context);
  const bool complete = !ferror(stream);
  json_t *whole = fclose(stream) == 0 && complete && text ? json_text(text) : NULL;
  free(text);
  return whole;
}

static json_t *accounts_table(const report_source_t *source) {
  return written_text(write_table, source);
}

static pipeline_status_t report(pipeline_t *pipeline, json_t *(*write)(const report_source_t *),
                                pipeline_result_t **out, pipeline_error_t *error) {
  pipeline_status_t status = process_check(error);
  if (status != PIPELINE_OK) return status;
  const definition_t *definition = version_take(pipeline);
  report_source_t source = {definition,
                            .decoders = pool_account_balance(pipeline->decoders->account),
                            .sequences = sequences_count(pipeline->service.sequences)};
  status = read_pool_stats(definition->runtime, &source.stats, error);
  if (status == PIPELINE_OK) status = result_create(write(&source), out, error);
  version_give_back(pipeline, definition);
  return status;
}

pipeline_status_t pipeline_accounts(pipeline_t *pipeline, pipeline_result_t **out,
                                    pipeline_error_t *error) {
  if (out) *out = NULL;
  return pipeline && out ? report(pipeline, accounts_json, out, error) : error_null_argument(error);
}

pipeline_status_t pipeline_accounts_table(pipeline_t *pipeline, pipeline_result_t **out,
                                          pipeline_error_t *error) {
  if (out) *out = NULL;
  return pipeline && out ? report(pipeline, accounts_table, out, error)
                         : error_null_argument(error);
}
