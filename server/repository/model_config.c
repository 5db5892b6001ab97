#include "server/repository/model_config.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/common/settings.h"

/* The fields that have an effect, by their paths. One that ends in a dot has more within it. */
static const char *const used_by_all[] = {
    "name",
    "platform",
    "backend",
    "version_policy",
    "optimization.",
    "optimization.priority",
    "dynamic_batching.",
    "dynamic_batching.priority_levels",
    "dynamic_batching.default_priority_level",
    "dynamic_batching.default_queue_policy.",
    "dynamic_batching.default_queue_policy.max_queue_size",
    NULL,
};

static const char *const used_by_models[] = {
    "max_batch_size",
    "default_model_filename",
    "dynamic_batching.max_queue_delay_microseconds",
    "input.",
    "input.name",
    "input.data_type",
    "input.dims",
    "input.format",
    "input.reshape",
    "output.",
    "output.name",
    "output.data_type",
    "output.dims",
    "output.label_filename",
    "output.reshape",
    NULL,
};

typedef struct survey {
  bool is_pipeline;
  json_t *ignored; /* An object whose keys are the paths. */
} survey_t;

static bool is_used(const survey_t *survey, const char *path) {
  return text_position(path, used_by_all) >= 0 ||
         (!survey->is_pipeline && text_position(path, used_by_models) >= 0);
}

static void find_ignored(const survey_t *survey, json_t *message, const char *prefix) {
  const char *field;
  json_t *values;
  json_object_foreach(message, field, values) {
    char path[200];
    char within[sizeof path + 1];
    snprintf(path, sizeof path, "%s%s", prefix, field);
    snprintf(within, sizeof within, "%s.", path);
    if (is_used(survey, within)) {
      for (size_t i = 0; i < json_array_size(values); i++) {
        find_ignored(survey, json_array_get(values, i), within);
      }
    } else if (!is_used(survey, path)) {
      json_object_set_new(survey->ignored, path, json_null());
    }
  }
}

void model_config_log_ignored(const model_config_t *config, const char *model, bool is_pipeline) {
  const survey_t survey = {is_pipeline, json_object()};
  find_ignored(&survey, config->tree, "");
  char list[1024] = "";
  const char *path;
  json_t *unused;
  json_object_foreach(survey.ignored, path, unused) {
    const size_t used = strlen(list);
    snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "", path);
  }
  if (*list) log_line("%s: ignoring these fields of config.pbtxt: %s", model, list);
  if (is_pipeline && config->batches) {
    log_line(
        "%s: 'dynamic_batching' does not batch a pipeline; its YAML gives each model's 'batching'",
        model);
  }
  json_decref(survey.ignored);
}

/* Leaves `*out` as it is if the field is not given. */
static bool read_count(const json_t *message, const char *field, int64_t most, int64_t *out,
                       failure_t *failure) {
  return !pbtxt_value(message, field) ||
         (parse_count(pbtxt_text(message, field), out) && *out <= most) ||
         fail_invalid(failure, "config.pbtxt: '%s' must be a whole number from 0 to %" PRId64,
                      field, most);
}

static bool check_back_end(const json_t *tree, failure_t *failure) {
  static const char *const ours[] = {
      "", "onnxruntime", "onnxruntime_onnx", "onnx_onnxv1", "tarn", "tarn_pipeline", NULL};
  const char *names[] = {pbtxt_text(tree, "backend"), pbtxt_text(tree, "platform")};
  if (text_is(names[1], "ensemble") || pbtxt_value(tree, "ensemble_scheduling")) {
    return fail_invalid(
        failure, "it is an ensemble, which Tarn does not run; write its graph as a pipeline.yaml");
  }
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    if (!names[i] || text_position(names[i], ours) >= 0) continue;
    return fail_invalid(failure, "it is for the back end '%s', but Tarn runs only ONNX models",
                        names[i]);
  }
  return true;
}

static bool read_batching(const json_t *batching, model_config_t *out, failure_t *failure) {
  enum { LONGEST_DELAY = 10 * 1000 * 1000, LONGEST_QUEUE = 1 << 20, USUAL_LEVELS = 3 };
  out->batches = batching != NULL;
  if (!read_count(batching, "max_queue_delay_microseconds", LONGEST_DELAY, &out->delay_microseconds,
                  failure) ||
      !read_count(batching, "priority_levels", INT32_MAX, &out->priority_levels, failure) ||
      !read_count(batching, "default_priority_level", out->priority_levels,
                  &out->default_priority_level, failure) ||
      !read_count(pbtxt_value(batching, "default_queue_policy"), "max_queue_size", LONGEST_QUEUE,
                  &out->queue_size, failure)) {
    return false;
  }
  if (!out->priority_levels) out->priority_levels = USUAL_LEVELS;
  if (!out->default_priority_level) out->default_priority_level = (out->priority_levels + 1) / 2;
  if (!out->queue_size) out->queue_size = (int64_t)settings.queue;
  return true;
}

static bool read_priority(const char *name, model_config_t *out, failure_t *failure) {
  static const char *const names[] = {"PRIORITY_DEFAULT", "PRIORITY_MAX", "PRIORITY_MIN", NULL};
  static const pipeline_priority_t priorities[] = {PIPELINE_PRIORITY_DEFAULT,
                                                   PIPELINE_PRIORITY_HIGH, PIPELINE_PRIORITY_LOW};
  const int position = name ? text_position(name, names) : 0;
  if (position < 0) {
    return fail_invalid(failure, "config.pbtxt: 'priority' must be %s, %s or %s, not '%s'",
                        names[0], names[1], names[2], name);
  }
  out->priority = priorities[position];
  return true;
}

bool model_config_read(json_t *tree, model_config_t *out, failure_t *failure) {
  enum { LARGEST_BATCH = 65536 };
  const json_t *policy = pbtxt_value(tree, "version_policy");
  const char *file_name = pbtxt_text(tree, "default_model_filename");
  *out = (model_config_t){
      tree, .max_batch_size = -1, .file_name = file_name && *file_name ? file_name : "model.onnx",
      .latest_versions = pbtxt_value(policy, "all") ? INT64_MAX : 1,
      .listed_versions = json_object_get(pbtxt_value(policy, "specific"), "versions")};
  return check_back_end(tree, failure) &&
         read_count(tree, "max_batch_size", LARGEST_BATCH, &out->max_batch_size, failure) &&
         read_count(pbtxt_value(policy, "latest"), "num_versions", INT32_MAX, &out->latest_versions,
                    failure) &&
         read_batching(pbtxt_value(tree, "dynamic_batching"), out, failure) &&
         read_priority(pbtxt_text(pbtxt_value(tree, "optimization"), "priority"), out, failure);
}

bool model_config_serves(const model_config_t *config, int64_t version, size_t newer) {
  if (!config->listed_versions) return (int64_t)newer < config->latest_versions;
  for (size_t i = 0; i < json_array_size(config->listed_versions); i++) {
    int64_t listed = 0;
    const char *text = json_string_value(json_array_get(config->listed_versions, i));
    if (parse_count(text, &listed) && listed == version) return true;
  }
  return false;
}
