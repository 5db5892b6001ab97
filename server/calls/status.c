/* What the page and Prometheus are told: who holds the pool, and how each model is doing. */
#include <stdio.h>
#include <stdlib.h>

#include "server/calls/operations.h"
#include "server/common/settings.h"

enum {
  CHARTED_HOLDERS = 7,
  RATE_SAMPLES = 10, /* A model's rate is over this many seconds. */
};

/* The lock guards the records' histories too. */
static struct {
  pthread_mutex_t lock;
  size_t taken; /* The number of samples so far. The rings are indexed by it. */
  uint64_t held_bytes[HISTORY_SAMPLES];
} history = {PTHREAD_MUTEX_INITIALIZER};

/* A version that is served, with its folder. */
typedef struct entry {
  const folder_t *folder;
  const served_t *served;
  uint64_t held_bytes;
  uint64_t weight_bytes;
  const char *place;   /* Where its weights are. */
  uint64_t peak_bytes; /* Over the history. */
} entry_t;

typedef struct survey {
  folder_t **folders;
  entry_t *entries; /* NULL when out of memory. */
  size_t count;
  pipeline_pool_stats_t pool;
} survey_t;

typedef struct weights_key {
  char text[128];
} weights_key_t;

/* Models with the same key share one copy of their weights. */
static weights_key_t key_of(const json_t *model) {
  weights_key_t key;
  snprintf(key.text, sizeof key.text, "%s %s", json_string_value(json_object_get(model, "sha256")),
           json_string_value(json_object_get(model, "precision")));
  return key;
}

/* `sharers` counts the users of each key. */
static void count_sharers(const served_t *served, json_t *sharers) {
  const char *name;
  json_t *model;
  json_object_foreach(json_object_get(served->description, "models"), name, model) {
    const weights_key_t key = key_of(model);
    json_object_set_new(sharers, key.text,
                        json_integer(json_integer_value(json_object_get(sharers, key.text)) + 1));
  }
}

/* Shared weights are divided evenly among their users. */
static void weigh(entry_t *entry, const json_t *sharers) {
  bool on_device = false;
  bool on_host = false;
  const char *name;
  json_t *model;
  json_object_foreach(json_object_get(entry->served->description, "models"), name, model) {
    const pipeline_model_stats_t account = served_account(entry->served, name);
    const json_int_t users = json_integer_value(json_object_get(sharers, key_of(model).text));
    if (account.resident) entry->held_bytes += account.weight_bytes / MAX(users, 1);
    entry->held_bytes += account.scratch_bytes;
    entry->weight_bytes += account.weight_bytes;
    on_device |= account.resident && account.weight_bytes;
    on_host |= account.host_bytes > 0;
  }
  entry->place = on_device             ? "in the pool"
                 : on_host             ? "in the host cache"
                 : entry->weight_bytes ? "on disk"
                                       : "";
}

static survey_t survey_take(void) {
  survey_t survey = {repository_take_all(), .pool = {sizeof survey.pool}};
  size_t versions = 0;
  for (size_t k = 0; survey.folders && survey.folders[k]; k++) {
    versions += survey.folders[k]->version_count;
  }
  survey.entries = survey.folders ? calloc(versions + 1, sizeof *survey.entries) : NULL;
  json_t *sharers = json_object();
  for (size_t k = 0; survey.entries && survey.folders[k]; k++) {
    for (size_t i = 0; i < survey.folders[k]->version_count; i++) {
      entry_t *entry = &survey.entries[survey.count++];
      *entry = (entry_t){survey.folders[k], &survey.folders[k]->versions[i]};
      count_sharers(entry->served, sharers);
    }
  }
  for (size_t i = 0; i < survey.count; i++) weigh(&survey.entries[i], sharers);
  json_decref(sharers);
  if (pipeline_pool_stats(settings.device, &survey.pool, NULL) == PIPELINE_DEVICE_LOST) {
    calls_note_lost_device();
  }
  return survey;
}

static void survey_end(survey_t *survey) {
  free(survey->entries);
  repository_give_back_all(survey->folders);
}

void status_take_sample(void) {
  survey_t survey = survey_take();
  pthread_mutex_lock(&history.lock);
  const size_t slot = history.taken++ % HISTORY_SAMPLES;
  history.held_bytes[slot] = survey.pool.held_bytes;
  for (const entry_t *entry = survey.entries; entry < survey.entries + survey.count; entry++) {
    record_t *record = entry->served->record;
    record->history[slot] = (sample_t){entry->held_bytes, record_totals(record).answered};
  }
  pthread_mutex_unlock(&history.lock);
  survey_end(&survey);
}

/* ---- The page's report. These need the history's lock. --------------------------------------- */

static size_t oldest_sample(void) {
  return history.taken - MIN(history.taken, HISTORY_SAMPLES);
}

static double rate_of(const record_t *record) {
  if (history.taken < 2) return 0;
  const size_t last = history.taken - 1;
  const size_t span = MIN(last, RATE_SAMPLES);
  const uint64_t later = record->history[last % HISTORY_SAMPLES].answered;
  const uint64_t earlier = record->history[(last - span) % HISTORY_SAMPLES].answered;
  return (double)(later - MIN(earlier, later)) / (double)span;
}

static json_t *entry_json(const entry_t *entry) {
  const served_t *served = entry->served;
  const totals_t totals = record_totals(served->record);
  const bool takes_image = served->inputs.count == 1 && served->inputs.at->kind == PORT_IMAGE;
  return json_pack(
      "{sssssssssbsIsIsIsIsfsfsf}", "name", entry->folder->name, "version", served->version_text,
      "kind", served->pipeline ? "pipeline" : "model", "place", entry->place, "takes_image",
      takes_image, "held_bytes", (json_int_t)entry->held_bytes, "weight_bytes",
      (json_int_t)entry->weight_bytes, "answered", (json_int_t)totals.answered, "failed",
      (json_int_t)totals.failed, "rate", rate_of(served->record), "p50_seconds",
      record_latency(served->record, 0.5), "p99_seconds", record_latency(served->record, 0.99));
}

static json_t *models_json(const survey_t *survey) {
  json_t *list = json_array();
  for (size_t i = 0; i < survey->count; i++) json_append(&list, entry_json(&survey->entries[i]));
  for (folder_t **folder = survey->folders; *folder; folder++) {
    if ((*folder)->version_count) continue;
    json_append(&list,
                json_pack("{ssss}", "name", (*folder)->name, "reason", (*folder)->failure.message));
  }
  return list;
}

/* What a record held in each sample, or with NULL what the pool did. */
static json_t *series_json(const record_t *record) {
  json_t *series = json_array();
  for (size_t i = oldest_sample(); i < history.taken; i++) {
    const size_t slot = i % HISTORY_SAMPLES;
    json_append(&series, json_integer((json_int_t)(record ? record->history[slot].held_bytes
                                                          : history.held_bytes[slot])));
  }
  return series;
}

static int largest_first(const void *left, const void *right) {
  const entry_t *a = left;
  const entry_t *b = right;
  if (a->peak_bytes != b->peak_bytes) return a->peak_bytes < b->peak_bytes ? 1 : -1;
  return strcmp(a->folder->name, b->folder->name);
}

/* The series of those that have held the most. It reorders the entries. */
static json_t *holders_json(survey_t *survey) {
  for (entry_t *entry = survey->entries; entry < survey->entries + survey->count; entry++) {
    for (size_t i = 0; i < HISTORY_SAMPLES; i++) {
      entry->peak_bytes = MAX(entry->peak_bytes, entry->served->record->history[i].held_bytes);
    }
  }
  qsort(survey->entries, survey->count, sizeof *survey->entries, largest_first);
  json_t *list = json_array();
  for (size_t i = 0; i < MIN(survey->count, CHARTED_HOLDERS) && survey->entries[i].peak_bytes;
       i++) {
    const entry_t *entry = &survey->entries[i];
    json_append(
        &list, json_pack("{ssssso}", "name", entry->folder->name, "version",
                         entry->served->version_text, "bytes", series_json(entry->served->record)));
  }
  return list;
}

static json_t *status_json(survey_t *survey) {
  const pipeline_pool_stats_t *pool = &survey->pool;
  const json_t *description = survey->count ? survey->entries->served->description : NULL;
  json_t *status =
      json_pack("{sssO?s{sIsIsIsI}so}", "version", pipeline_version(), "device",
                json_object_get(description, "product"), "pool", "budget_bytes",
                (json_int_t)pool->budget_bytes, "held_bytes", (json_int_t)pool->held_bytes,
                "idle_bytes", (json_int_t)pool->idle_bytes, "host_bytes",
                (json_int_t)pool->host_bytes, "models", models_json(survey));
  json_assign(&status, "history",
              json_pack("{sisoso}", "seconds", HISTORY_SAMPLES, "held_bytes", series_json(NULL),
                        "holders", holders_json(survey)));
  return status;
}

static void report_status(call_t *call) {
  survey_t survey = survey_take();
  pthread_mutex_lock(&history.lock);
  call_answer(call, survey.entries ? status_json(&survey) : NULL);
  pthread_mutex_unlock(&history.lock);
  survey_end(&survey);
}

static void report_graph(call_t *call) {
  if (call_take_model(call)) call_answer(call, json_deep_copy(call->served->description));
}

/* ---- Metrics --------------------------------------------------------------------------------- */

static json_t *with_own_metrics(const char *library_text) {
  return json_sprintf(
      "%s"
      "# HELP tarn_server_open_requests Requests that are being received, run or answered.\n"
      "# TYPE tarn_server_open_requests gauge\n"
      "tarn_server_open_requests %zu\n"
      "# HELP tarn_server_request_bytes The memory of those requests and their replies.\n"
      "# TYPE tarn_server_request_bytes gauge\n"
      "tarn_server_request_bytes %zu\n",
      library_text, calls_open_count(), allowances_charged());
}

static void report_metrics(call_t *call) {
  survey_t survey = survey_take();
  pipeline_t **pipelines = allowance_zeroed(&call->memory, survey.count, sizeof(pipeline_t *));
  pipeline_session_t **sessions =
      allowance_zeroed(&call->memory, survey.count, sizeof(pipeline_session_t *));
  size_t pipeline_count = 0;
  size_t session_count = 0;
  for (size_t i = 0; pipelines && sessions && i < survey.count; i++) {
    const served_t *served = survey.entries[i].served;
    if (served->pipeline) pipelines[pipeline_count++] = served->pipeline;
    if (served->session) sessions[session_count++] = served->session;
  }
  pipeline_result_t *report = NULL;
  pipeline_error_t error;
  if (pipeline_metrics_with_sessions(pipelines, pipeline_count, sessions, session_count, &report,
                                     &error)) {
    failure_note_library(&call->failure, &error);
  } else {
    call_answer(call, survey.entries
                          ? with_own_metrics(pipeline_result_text(pipeline_result_outputs(report)))
                          : NULL);
  }
  pipeline_result_release(report);
  survey_end(&survey);
}

const operation_t status_report = {report_status, AMONG_REPORTS};
const operation_t graph_report = {report_graph, IN_PASSING};
const operation_t metrics = {report_metrics, AMONG_REPORTS};
