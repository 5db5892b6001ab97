/* The protocol's operations other than inference. Each answers with the JSON that HTTP sends, from
 * which gRPC fills its message of the same fields. */
#include "server/calls/operations.h"
#include "server/common/settings.h"

/* ---- The server ------------------------------------------------------------------------------ */

static void answer_live(call_t *call) {
  (void)call;
}

/* Unlike Triton, it is ready beside a model that is not: one bad folder does not stop the rest. */
static void answer_ready(call_t *call) {
  if (calls_are_draining()) failure_note(&call->failure, OUTCOME_INVALID, "the server is draining");
}

static void describe_server(call_t *call) {
  call_answer(call, json_pack("{sssss[ssssssss]}", "name", "tarn", "version", pipeline_version(),
                              "extensions", "binary_tensor_data", "classification",
                              "model_configuration", "model_repository", "parameters",
                              "schedule_policy", "sequence", "statistics"));
}

const operation_t server_live = {answer_live, IN_PASSING};
const operation_t server_ready = {answer_ready, IN_PASSING};
const operation_t server_metadata = {describe_server, IN_PASSING};

/* ---- A model --------------------------------------------------------------------------------- */

/* For the operations at which Triton takes an unknown model for a bad argument. */
static bool take_as_argument(call_t *call) {
  if (call_take_model(call)) return true;
  call->failure.outcome = OUTCOME_INVALID;
  return false;
}

static void answer_model_ready(call_t *call) {
  take_as_argument(call);
}

static const char *platform_of(const served_t *served) {
  return served->pipeline ? "tarn_pipeline" : "onnx_onnxv1";
}

/* The protocol cannot say that a rank is unknown, so that is given as one free size. */
static json_t *dims_json(const shape_t *shape, int first_axis) {
  if (shape->rank < 0) return json_pack("[i]", -1);
  json_t *dims = json_array();
  for (int axis = first_axis; axis < shape->rank; axis++) {
    json_append(&dims, json_integer(shape->dims[axis]));
  }
  return dims;
}

static json_t *port_metadata(const ports_t *ports) {
  json_t *list = json_array();
  for (const port_t *port = ports->at; port < ports->at + ports->count; port++) {
    json_append(&list, json_pack("{ssssso}", "name", port->name, "datatype", port->type->name,
                                 "shape", dims_json(&port->shape, 0)));
  }
  return list;
}

static void describe_model(call_t *call) {
  if (!call_take_model(call)) return;
  const folder_t *folder = call->folder;
  json_t *versions = json_array();
  for (size_t i = folder->version_count; i > 0; i--) {
    const served_t *served = &folder->versions[i - 1];
    if (!call->version || served == call->served) {
      json_append(&versions, json_string(served->version_text));
    }
  }
  call_answer(call,
              json_pack("{sssosssoso}", "name", folder->name, "versions", versions, "platform",
                        platform_of(call->served), "inputs", port_metadata(&call->served->inputs),
                        "outputs", port_metadata(&call->served->outputs)));
}

static json_t *port_configs(const served_t *served, const ports_t *ports) {
  const bool are_inputs = ports == &served->inputs;
  const int first_axis = served->max_batch_size > 0;
  json_t *list = json_array();
  for (const port_t *port = ports->at; port < ports->at + ports->count; port++) {
    json_t *config = json_pack("{ssss+so}", "name", port->name, "data_type", "TYPE_",
                               port->type == bytes_type ? "STRING" : port->type->name, "dims",
                               dims_json(&port->shape, first_axis));
    if (are_inputs) {
      json_assign(&config, "format", json_string(port->format ? port->format : "FORMAT_NONE"));
    }
    if (!are_inputs) {
      json_assign(&config, "label_filename", json_string(port->label_file ? port->label_file : ""));
    }
    if (port->model_shape.rank >= 0) {
      json_assign(&config, "reshape",
                  json_pack("{so}", "shape", dims_json(&port->model_shape, first_axis)));
    }
    json_append(&list, config);
  }
  return list;
}

static void describe_configuration(call_t *call) {
  static const char *const priorities[] = {"PRIORITY_DEFAULT", "PRIORITY_MIN", "PRIORITY_DEFAULT",
                                           "PRIORITY_MAX"};
  if (!call_take_model(call)) return;
  const served_t *served = call->served;
  const model_config_t *config = served->config;
  json_t *answer = json_pack(
      "{sssssssIsosos{ss}}", "name", call->folder->name, "platform", platform_of(served), "backend",
      "tarn", "max_batch_size", (json_int_t)served->max_batch_size, "input",
      port_configs(served, &served->inputs), "output", port_configs(served, &served->outputs),
      "optimization", "priority", priorities[config->priority]);
  const json_t *idle_seconds = json_object_get(served_sequences(served), "idle_seconds");
  if (idle_seconds) {
    json_assign(&answer, "sequence_batching",
                json_pack("{sI}", "max_sequence_idle_microseconds",
                          (json_int_t)(json_number_value(idle_seconds) * 1e6)));
  } else if (config->batches) {
    json_assign(&answer, "dynamic_batching",
                json_pack("{sIsIsI}", "max_queue_delay_microseconds",
                          (json_int_t)config->delay_microseconds, "priority_levels",
                          (json_int_t)config->priority_levels, "default_priority_level",
                          (json_int_t)config->default_priority_level));
  }
  call_answer(call, answer);
}

const operation_t model_ready = {answer_model_ready, IN_PASSING};
const operation_t model_metadata = {describe_model, IN_PASSING};
const operation_t model_configuration = {describe_configuration, IN_PASSING};

/* ---- Statistics ------------------------------------------------------------------------------ */

static json_t *duration_json(uint64_t count, double seconds) {
  return json_pack("{sIsI}", "count", (json_int_t)count, "ns", (json_int_t)(seconds * 1e9));
}

/* A session's batches each serve several requests. A pipeline runs once for each. */
static uint64_t executions_of(const served_t *served, uint64_t answered) {
  if (served->pipeline) return answered;
  const pipeline_model_stats_t account = served_account(served, NULL);
  return answered -
         MIN(account.batched_requests - MIN(account.runs, account.batched_requests), answered);
}

static json_t *statistics_of(const folder_t *folder, const served_t *served) {
  static const char *const phases[PHASE_COUNT] = {"compute_input", "queue", "compute_infer",
                                                  "compute_output"};
  const totals_t totals = record_totals(served->record);
  json_t *durations =
      json_pack("{sosososo}", "success", duration_json(totals.answered, totals.answered_seconds),
                "fail", duration_json(totals.failed, totals.failed_seconds), "cache_hit",
                duration_json(0, 0), "cache_miss", duration_json(0, 0));
  for (phase_t phase = 0; phase < PHASE_COUNT; phase++) {
    json_assign(&durations, phases[phase],
                duration_json(totals.answered, totals.phase_seconds[phase]));
  }
  return json_pack("{sssssIsIsIsos[]s[]}", "name", folder->name, "version", served->version_text,
                   "last_inference", (json_int_t)totals.last_unix_milliseconds, "inference_count",
                   (json_int_t)totals.rows, "execution_count",
                   (json_int_t)executions_of(served, totals.answered), "inference_stats", durations,
                   "batch_stats", "memory_usage");
}

static void report_statistics(call_t *call) {
  if (*call->model && !take_as_argument(call)) return;
  folder_t *one[] = {call->folder, NULL};
  folder_t **folders = call->folder ? one : repository_take_all();
  json_t *list = folders ? json_array() : NULL;
  for (folder_t **folder = folders; folders && *folder; folder++) {
    for (size_t i = (*folder)->version_count; i > 0; i--) {
      const served_t *served = &(*folder)->versions[i - 1];
      if (!call->version || served == call->served) {
        json_append(&list, statistics_of(*folder, served));
      }
    }
  }
  if (!call->folder) repository_give_back_all(folders);
  call_answer(call, json_pack("{so}", "model_stats", list));
}

const operation_t model_statistics = {report_statistics, AMONG_REPORTS};

/* ---- The repository -------------------------------------------------------------------------- */

static void list_models(call_t *call) {
  folder_t **folders = repository_take_all();
  json_t *list = folders ? json_array() : NULL;
  for (size_t k = 0; folders && folders[k]; k++) {
    const folder_t *folder = folders[k];
    for (size_t i = folder->version_count; i > 0; i--) {
      json_append(&list, json_pack("{ssssss}", "name", folder->name, "version",
                                   folder->versions[i - 1].version_text, "state", "READY"));
    }
    if (folder->version_count || call->only_ready) continue;
    json_append(&list, json_pack("{ssssss}", "name", folder->name, "state", "UNAVAILABLE", "reason",
                                 folder->failure.message));
  }
  repository_give_back_all(folders);
  call_answer(call, list);
}

static bool may_control(call_t *call) {
  return settings.allow_control ||
         fail(&call->failure, OUTCOME_UNAVAILABLE,
              "loading and unloading by request is off; start the server with --allow-control");
}

/* Triton's parameters for a load carry a config or a model's files. */
static void load_named(call_t *call) {
  if (!may_control(call)) return;
  if (json_object_size(call->inference.parameters)) {
    failure_note(&call->failure, OUTCOME_INVALID,
                 "a load takes no config and no files: put them in the model's folder");
  } else if (repository_load(call->model, &call->failure)) {
    log_line("loaded '%s' by request", call->model);
  }
}

static void unload_named(call_t *call) {
  if (may_control(call) && repository_unload(call->model, &call->failure)) {
    log_line("unloaded '%s' by request", call->model);
  }
}

const operation_t repository_index = {list_models, AMONG_REPORTS};
const operation_t load_model = {load_named, AMONG_CHANGES};
const operation_t unload_model = {unload_named, AMONG_CHANGES};
