/* pipeline_metrics. The figures are read first and written afterwards, since Prometheus wants all
 * the samples of one metric together. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/handle.h"
#include "pipeline/api/queue.h"
#include "pipeline/api/result.h"
#include "pipeline/reports/accounts.h"

/* What a sample can be read from. Every figure is a uint64_t. */
typedef struct pool_figures {
  const char *labels;
  const runtime_t *runtime;
  pipeline_pool_stats_t stats;
  uint64_t answers;
} pool_figures_t;

typedef struct pipeline_figures {
  const char *labels;
  const char *name;
  const service_t *service;
  request_counts_t requests;
  uint64_t in_flight;
  uint64_t queued;
  uint64_t changes;
  uint64_t failed_changes;
  uint64_t device_microseconds;
  uint64_t queue_microseconds;
  sequence_counts_t sequences;
} pipeline_figures_t;

typedef struct model_figures {
  const char *labels;
  const char *version; /* The further labels of tarn_model_info. */
  pipeline_model_stats_t stats;
  uint64_t counts[MODEL_COUNTS];
  uint64_t resident;
  uint64_t pinned;
} model_figures_t;

/* The figures of several things of one kind. Each starts with its labels. */
typedef struct subjects {
  char *at;
  size_t size;
  size_t count;
  size_t capacity;
} subjects_t;

typedef struct scrape {
  arena_t arena;
  subjects_t pools;
  subjects_t pipelines;
  subjects_t models;
  bool out_of_memory;
} scrape_t;

static const void *subject_at(const subjects_t *subjects, size_t index) {
  return subjects->at + index * subjects->size;
}

static void add_subject(scrape_t *scrape, subjects_t *subjects, const void *figures) {
  scrape->out_of_memory |=
      !memory_reserve(&subjects->at, &subjects->capacity, subjects->count + 1, subjects->size);
  if (scrape->out_of_memory) return;
  memcpy(subjects->at + subjects->count++ * subjects->size, figures, subjects->size);
}

static const char *checked(scrape_t *scrape, const char *text) {
  scrape->out_of_memory |= !text;
  return text ? text : "";
}

/* ---- Reading --------------------------------------------------------------------------------- */

/* Escapes UTF-8 text for a label's value, in which only the backslash, the quote and the newline
 * are special. */
static const char *escaped(scrape_t *scrape, const char *text) {
  char *value = arena_zeroed(&scrape->arena, 2 * strlen(text) + 1, 1);
  for (char *end = value; value && *text; text++) {
    if (strchr("\\\"\n", *text)) *end++ = '\\';
    *end++ = *text == '\n' ? 'n' : *text;
  }
  return checked(scrape, value);
}

static bool name_is_taken(const scrape_t *scrape, const char *name) {
  for (size_t i = 0; i < scrape->pipelines.count; i++) {
    const pipeline_figures_t *other = subject_at(&scrape->pipelines, i);
    if (strcmp(other->name, name) == 0) return true;
  }
  return false;
}

static const char *unique_name(scrape_t *scrape, const char *own) {
  const char *name = own;
  for (size_t number = 2; !scrape->out_of_memory && name_is_taken(scrape, name); number++) {
    name = checked(scrape, arena_format(&scrape->arena, "%s#%zu", own, number));
  }
  return name;
}

static void read_pool(scrape_t *scrape, runtime_t *runtime) {
  for (size_t i = 0; i < scrape->pools.count; i++) {
    if (((const pool_figures_t *)subject_at(&scrape->pools, i))->runtime == runtime) return;
  }
  pool_figures_t pool = {
      checked(scrape, arena_format(&scrape->arena, "device=\"%s\"", runtime->device->name)),
      runtime};
  pool.answers = read_pool_stats(runtime, &pool.stats, NULL) == PIPELINE_OK &&
                 seats_check(&runtime->seats, NULL, "", NULL) == PIPELINE_OK;
  add_subject(scrape, &scrape->pools, &pool);
}

static void read_model(scrape_t *scrape, const char *pipeline_labels, const lineage_t *lineage) {
  const model_t *model = lineage->model;
  const compiled_model_t *compiled = model->compiled;
  char name[256] = ""; /* A session's is a file name, which may be any bytes. */
  text_append_line(name, sizeof name, model->name);
  model_figures_t figures = {
      checked(scrape,
              arena_format(
                  &scrape->arena, "%s,model=\"%s\"", pipeline_labels,
                  escaped(scrape, text_utf8_span(model->name) == strlen(model->name) ? model->name
                                                                                     : name))),
      checked(scrape, arena_format(&scrape->arena, ",device=\"%s\",precision=\"%s\",sha256=\"%s\"",
                                   compiled->runtime->device->name,
                                   precision_names[compiled->options.precision], compiled->sha256)),
      read_model_stats(model)};
  figures.resident = figures.stats.resident;
  figures.pinned = figures.stats.pinned;
  for (model_count_t which = 0; which < MODEL_COUNTS; which++) {
    figures.counts[which] = lineage_count(lineage, which);
  }
  add_subject(scrape, &scrape->models, &figures);
}

static void read_service(scrape_t *scrape, service_t *service) {
  for (size_t i = 0; i < scrape->pipelines.count; i++) {
    const pipeline_figures_t *other = subject_at(&scrape->pipelines, i);
    if (other->service == service) return;
  }
  counters_t *counters = &service->counters;
  const char *name = unique_name(scrape, counters->name);
  const pipeline_figures_t figures = {
      checked(scrape, arena_format(&scrape->arena, "pipeline=\"%s\"", escaped(scrape, name))),
      name,
      service,
      counters_requests(counters),
      .in_flight = counters->in_flight,
      .queued = queue_length(service->queue),
      .changes = counters->changes,
      .failed_changes = counters->failed_changes,
      .device_microseconds = share_read(&service->share.device_nanoseconds),
      .queue_microseconds = share_read(&service->share.queue_nanoseconds),
      .sequences = sequences_count(service->sequences)};
  add_subject(scrape, &scrape->pipelines, &figures);
  read_pool(scrape, counters->runtime);
  pthread_mutex_lock(&counters->models_lock);
  for (size_t i = 0; i < counters->lineage_count; i++) {
    read_model(scrape, figures.labels, &counters->lineages[i]);
  }
  pthread_mutex_unlock(&counters->models_lock);
}

/* ---- Writing --------------------------------------------------------------------------------- */

/* A row with no help is a further series of the metric above it. By Prometheus's conventions, the
 * name tells a counter from a gauge, and seconds, which are kept as microseconds, from a count. */
typedef struct metric {
  const char *name;
  size_t offset;
  const char *help;
  const char *more_labels;
} metric_t;

#define POOL(member) offsetof(pool_figures_t, member)
static const metric_t pool_metrics[] = {
    {"device_up", POOL(answers), "1 if the device answers, and 0 once it is lost."},
    {"pool_budget_bytes", POOL(stats.budget_bytes), "The most that the pool may hold."},
    {"pool_held_bytes", POOL(stats.held_bytes), "What the pool holds of the device's memory."},
    {"pool_peak_held_bytes", POOL(stats.peak_held_bytes), "The most that the pool has held."},
    {"pool_use_bytes", POOL(stats.weight_bytes), "What the pool holds, by use.",
     ",use=\"weights\""},
    {"pool_use_bytes", POOL(stats.scratch_bytes), NULL, ",use=\"scratch\""},
    {"pool_use_bytes", POOL(stats.edge_bytes), NULL, ",use=\"edges\""},
    {"pool_use_bytes", POOL(stats.slack_bytes), NULL, ",use=\"slack\""},
    {"pool_use_bytes", POOL(stats.idle_bytes), NULL, ",use=\"idle\""},
    {"pool_pinned_bytes", POOL(stats.pinned_bytes), "Pinned weights, and results on the device."},
    {"pool_outside_bytes", POOL(stats.outside_bytes), "All else that is in use on the device."},
    {"host_cache_bytes", POOL(stats.host_bytes), "Host copies of evicted weights."},
    {"host_cache_budget_bytes", POOL(stats.host_budget_bytes), "The limit of those host copies."},
    {"host_plan_bytes", POOL(stats.host_plan_bytes), "Host memory of the plans for recent shapes."},
    {"decode_bytes", POOL(stats.decode_bytes), "Host memory of the whole process's images."},
    {"decode_budget_bytes", POOL(stats.decode_budget_bytes), "The limit of that memory."},
    {"driver_objects", POOL(stats.driver_objects), "Streams, events, graphs and library handles."},
    {0},
};

#define PIPELINE(member) offsetof(pipeline_figures_t, member)
static const metric_t pipeline_counts[] = {
    {"requests_in_flight", PIPELINE(in_flight), "Requests that have arrived and not ended."},
    {"requests_queued", PIPELINE(queued), "Submitted requests that wait for a thread."},
    {"queue_seconds_total", PIPELINE(queue_microseconds),
     "Time that its requests waited for a thread, a seat, a lane or their sequence."},
    {"device_seconds_total", PIPELINE(device_microseconds),
     "Its part of the time that models ran on the device."},
    {"sequences_open", PIPELINE(sequences.open), "Sequences that have started and not ended."},
    {"sequence_state_bytes", PIPELINE(sequences.state_bytes), "Host memory of their state."},
    {"sequences_started_total", PIPELINE(sequences.started), "Sequences that have started."},
    {"sequences_expired_total", PIPELINE(sequences.expired), "Those that were closed as idle."},
    {"reloads_total", PIPELINE(changes), "Reloads and swaps.", ",outcome=\"ok\""},
    {"reloads_total", PIPELINE(failed_changes), NULL, ",outcome=\"failed\""},
    {0},
};

#define MODEL(member) offsetof(model_figures_t, member)
static const metric_t model_metrics[] = {
    {"model_weight_bytes", MODEL(stats.weight_bytes), "Its weights, which others may share."},
    {"model_scratch_bytes", MODEL(stats.scratch_bytes), "Its scratch now, on all lanes."},
    {"model_peak_bytes", MODEL(stats.peak_bytes),
     "The peak of this version's weights and scratch."},
    {"model_quota_bytes", MODEL(stats.quota_bytes), "Its quota, or 0."},
    {"model_resident", MODEL(resident), "1 if its weights are on the device."},
    {"model_pinned", MODEL(pinned), "1 if its weights may not be evicted."},
    {"model_runs_total", MODEL(counts[COUNT_RUNS]), "Batches that it has run."},
    {"model_rows_total", MODEL(counts[COUNT_ROWS]), "Rows that it has run."},
    {"model_cache_hits_total", MODEL(counts[COUNT_HITS]),
     "Times that a request found its weights on the device."},
    {"model_cache_misses_total", MODEL(counts[COUNT_MISSES]),
     "Times that a request had to wait for its weights."},
    {"model_loads_total", MODEL(counts[COUNT_LOADS]), "Times that its weights came to the device."},
    {"model_file_loads_total", MODEL(counts[COUNT_FILE_LOADS]), "Loads that read its files."},
    {"model_evictions_total", MODEL(counts[COUNT_EVICTIONS]), "Times that it was evicted."},
    {"model_graphs_built_total", MODEL(counts[COUNT_GRAPHS_BUILT]), "CUDA graphs built for it."},
    {"model_wait_seconds_total", MODEL(counts[COUNT_WAITED_MICROSECONDS]),
     "Time that its runs waited for memory."},
    {0},
};

typedef struct seconds_text {
  char text[32];
} seconds_text_t;

/* Formats seconds through integers, since the program's locale may have a decimal comma. */
static seconds_text_t seconds_text(uint64_t microseconds) {
  seconds_text_t seconds;
  int length = snprintf(seconds.text, sizeof seconds.text, "%" PRIu64 ".%06" PRIu64,
                        microseconds / 1000000, microseconds % 1000000);
  while (seconds.text[length - 1] == '0') length--;
  seconds.text[length - (seconds.text[length - 1] == '.')] = '\0';
  return seconds;
}

static void write_heading(FILE *text, const char *name, const char *type, const char *help) {
  fprintf(text, "# HELP tarn_%s %s\n# TYPE tarn_%s %s\n", name, help, name, type);
}

static void write_metrics(FILE *text, const metric_t *metric, const subjects_t *subjects) {
  for (; metric->name && subjects->count; metric++) {
    const char *type = strstr(metric->name, "_total") ? "counter" : "gauge";
    if (metric->help) write_heading(text, metric->name, type, metric->help);
    for (size_t i = 0; i < subjects->count; i++) {
      const char *figures = subject_at(subjects, i);
      const uint64_t value = *(const uint64_t *)(figures + metric->offset);
      fprintf(text, "tarn_%s{%s%s} ", metric->name, *(const char *const *)figures,
              metric->more_labels ? metric->more_labels : "");
      if (strstr(metric->name, "_seconds")) {
        fprintf(text, "%s\n", seconds_text(value).text);
      } else {
        fprintf(text, "%" PRIu64 "\n", value);
      }
    }
  }
}

static void write_statuses(FILE *text, const pipeline_figures_t *figures) {
  for (int status = 0; status < STATUS_COUNT; status++) {
    fprintf(text, "tarn_requests_total{%s,status=\"", figures->labels);
    for (const char *at = pipeline_status_name(status); *at; at++) {
      fputc(*at == ' ' ? '_' : *at, text);
    }
    fprintf(text, "\"} %" PRIu64 "\n", figures->requests.by_status[status]);
  }
}

static void write_latencies(FILE *text, const pipeline_figures_t *figures) {
  static const char name[] = "tarn_request_duration_seconds";
  uint64_t count = 0;
  for (size_t i = 0; i <= LATENCY_BOUND_COUNT; i++) {
    count += figures->requests.by_latency[i];
    const seconds_text_t bound = i < LATENCY_BOUND_COUNT
                                     ? seconds_text(latency_bound_microseconds[i])
                                     : (seconds_text_t){"+Inf"};
    fprintf(text, "%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", name, figures->labels, bound.text,
            count);
  }
  fprintf(text, "%s_sum{%s} %s\n", name, figures->labels,
          seconds_text(figures->requests.microseconds).text);
  fprintf(text, "%s_count{%s} %" PRIu64 "\n", name, figures->labels, count);
}

static void write_requests(FILE *text, const subjects_t *pipelines) {
  if (!pipelines->count) return;
  write_heading(text, "requests_total", "counter", "Requests that have ended or were refused.");
  for (size_t i = 0; i < pipelines->count; i++) write_statuses(text, subject_at(pipelines, i));
  write_heading(text, "request_duration_seconds", "histogram",
                "From the call to the result, for requests that succeeded.");
  for (size_t i = 0; i < pipelines->count; i++) write_latencies(text, subject_at(pipelines, i));
}

static void write_batch_sizes(FILE *text, const subjects_t *models) {
  static const char name[] = "tarn_model_batch_requests";
  if (models->count) {
    write_heading(text, "model_batch_requests", "histogram",
                  "How many requests each of its runs served.");
  }
  for (size_t i = 0; i < models->count; i++) {
    const model_figures_t *model = subject_at(models, i);
    uint64_t count = 0;
    for (int bucket = 0; bucket < BATCH_BUCKETS; bucket++) {
      char bound[16] = "+Inf";
      if (bucket + 1 < BATCH_BUCKETS) snprintf(bound, sizeof bound, "%d", 1 << bucket);
      count += model->counts[COUNT_RUNS_BY_SIZE + bucket];
      fprintf(text, "%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", name, model->labels, bound, count);
    }
    fprintf(text, "%s_sum{%s} %" PRIu64 "\n", name, model->labels,
            model->counts[COUNT_BATCHED_REQUESTS]);
    fprintf(text, "%s_count{%s} %" PRIu64 "\n", name, model->labels, count);
  }
}

static void write_versions(FILE *text, const subjects_t *models) {
  write_heading(text, "build_info", "gauge", "The library's version.");
  fprintf(text, "tarn_build_info{version=\"%s\"} 1\n", PIPELINE_VERSION);
  if (models->count) write_heading(text, "model_info", "gauge", "The version that is serving.");
  for (size_t i = 0; i < models->count; i++) {
    const model_figures_t *model = subject_at(models, i);
    fprintf(text, "tarn_model_info{%s%s} 1\n", model->labels, model->version);
  }
}

static void write_scrape(FILE *text, const void *context) {
  const scrape_t *scrape = context;
  write_versions(text, &scrape->models);
  write_requests(text, &scrape->pipelines);
  write_metrics(text, pipeline_counts, &scrape->pipelines);
  write_metrics(text, pool_metrics, &scrape->pools);
  write_metrics(text, model_metrics, &scrape->models);
  write_batch_sizes(text, &scrape->models);
}

pipeline_status_t pipeline_metrics_with_sessions(pipeline_t *const *pipelines, size_t count,
                                                 pipeline_session_t *const *sessions,
                                                 size_t session_count, pipeline_result_t **out,
                                                 pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!out || (count && !pipelines) || (session_count && !sessions)) {
    return error_null_argument(error);
  }
  for (size_t i = 0; i < count; i++) {
    if (!pipelines[i]) return error_null_argument(error);
  }
  for (size_t i = 0; i < session_count; i++) {
    if (!sessions[i]) return error_null_argument(error);
  }
  const pipeline_status_t status = process_check(error);
  if (status != PIPELINE_OK) return status;
  scrape_t scrape = {.pools.size = sizeof(pool_figures_t),
                     .pipelines.size = sizeof(pipeline_figures_t),
                     .models.size = sizeof(model_figures_t)};
  for (size_t i = 0; i < count; i++) read_service(&scrape, &pipelines[i]->service);
  for (size_t i = 0; i < session_count; i++) read_service(&scrape, &sessions[i]->service);
  json_t *text = scrape.out_of_memory ? NULL : written_text(write_scrape, &scrape);
  memory_free(scrape.pools.at);
  memory_free(scrape.pipelines.at);
  memory_free(scrape.models.at);
  arena_clear(&scrape.arena);
  return result_create(text, out, error);
}

pipeline_status_t pipeline_metrics(pipeline_t *const *pipelines, size_t count,
                                   pipeline_result_t **out, pipeline_error_t *error) {
  return pipeline_metrics_with_sessions(pipelines, count, NULL, 0, out, error);
}
