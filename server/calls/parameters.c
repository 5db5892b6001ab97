#include "server/calls/parameters.h"

#include <math.h>
#include <stdlib.h>

#include "server/common/settings.h"

bool parameter_is_known(const char *name) {
  static const char *const names[] = {"priority",    "timeout",        "page",         "dpi",
                                      "sequence_id", "sequence_start", "sequence_end", NULL};
  return strchr(name, '.') || text_position(name, names) >= 0;
}

double parameter_number(const json_t *value) {
  const char *text = json_string_value(value);
  char *end = NULL;
  const double number = text ? strtod(text, &end) : json_number_value(value);
  return json_is_number(value) || (text && *text && !*end) ? number : NAN;
}

/* A parameter that is not given is 0. */
static bool read_number(call_t *call, const char *name, bool whole, double *out) {
  const json_t *value = json_object_get(call->inference.parameters, name);
  *out = value ? parameter_number(value) : 0;
  return (*out >= 0 && isfinite(*out) && (!whole || *out == floor(*out))) ||
         fail_invalid(&call->failure, "the parameter '%s' must be a %snumber, and not negative",
                      name, whole ? "whole " : "");
}

/* Tarn has three priorities, so Triton's levels above and below the default each become one. */
static bool read_priority(call_t *call, pipeline_priority_t *out) {
  static const char *const names[] = {"low", "normal", "high", NULL};
  const model_config_t *config = call->served->config;
  const json_t *given = json_object_get(call->inference.parameters, "priority");
  const int named = text_position(json_string_value(given), names);
  double level = 0;
  if (named < 0 && !read_number(call, "priority", true, &level)) return false;
  *out = named < 0 ? PIPELINE_PRIORITY_DEFAULT : PIPELINE_PRIORITY_LOW + named;
  if (!level || level > (double)config->priority_levels) return true;
  if (level < (double)config->default_priority_level) *out = PIPELINE_PRIORITY_HIGH;
  if (level > (double)config->default_priority_level) *out = PIPELINE_PRIORITY_LOW;
  return true;
}

/* Text stands as it is, which lets gRPC, whose parameters have no lists, give one in YAML. */
static const char *parameter_text(call_t *call, const json_t *value) {
  if (json_is_string(value)) return json_string_value(value);
  buffer_t text = {&call->memory};
  json_write_tree(&text, value);
  return buffer_add(&text, "", 1) ? text.data : NULL;
}

static bool read_overrides(call_t *call, pipeline_request_t *request) {
  json_t *parameters = call->inference.parameters;
  pipeline_override_t *overrides =
      allowance_zeroed(&call->memory, json_object_size(parameters), sizeof *overrides);
  if (!overrides) return false;
  request->overrides = overrides;
  const char *name;
  json_t *value;
  json_object_foreach(parameters, name, value) {
    if (!strchr(name, '.')) continue;
    overrides[request->override_count++] =
        (pipeline_override_t){sizeof *overrides, name, parameter_text(call, value)};
  }
  return !call->failure.outcome;
}

static bool read_flag(call_t *call, const char *name, uint32_t *out) {
  static const char *const words[] = {"false", "true", "0", "1", NULL};
  const json_t *value = json_object_get(call->inference.parameters, name);
  const int position =
      json_is_boolean(value) ? json_is_true(value) : text_position(json_string_value(value), words);
  *out = position > 0 && position % 2;
  return !value || position >= 0 ||
         fail_invalid(&call->failure, "the parameter '%s' must be true or false", name);
}

/* As in Triton, an id of 0 or "" is none, and a model with no state ignores one. */
static bool read_sequence(call_t *call, pipeline_request_t *request) {
  if (!served_sequences(call->served)) return true;
  const json_t *id = json_object_get(call->inference.parameters, "sequence_id");
  if (id && !json_is_string(id) && !json_is_integer(id)) {
    return fail_invalid(&call->failure,
                        "the parameter 'sequence_id' must be a whole number or text");
  }
  if (json_string_length(id) || json_integer_value(id)) {
    request->sequence = parameter_text(call, id);
  }
  if (!read_flag(call, "sequence_start", &request->starts_sequence) ||
      !read_flag(call, "sequence_end", &request->ends_sequence)) {
    return false;
  }
  return request->sequence || call->inference.may_stand_alone ||
         fail_invalid(&call->failure,
                      "model '%s' keeps state between requests, so each needs a 'sequence_id', and "
                      "the first of a sequence 'sequence_start'",
                      call->model);
}

bool parameters_apply(call_t *call, pipeline_request_t *request, pipeline_input_t *image) {
  double microseconds;
  double page;
  if (!read_number(call, "timeout", false, &microseconds) ||
      !read_priority(call, &request->priority)) {
    return false;
  }
  request->timeout_seconds =
      fmin(microseconds ? microseconds / 1e6 : INFINITY, (double)settings.timeout);
  if (call->served->session) return true;
  if (!read_number(call, "page", true, &page) || !read_number(call, "dpi", false, &image->dpi)) {
    return false;
  }
  image->page = (size_t)fmin(page, INT32_MAX);
  return read_sequence(call, request) && read_overrides(call, request);
}
