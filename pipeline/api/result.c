/* A pipeline_value_t is a json_t. */
#include "pipeline/api/result.h"

#include <math.h>

#include "base/json_text.h"
#include "base/memory.h"
#include "base/process.h"
#include "pipeline/api/arguments.h"

pipeline_status_t result_create(json_t *outputs, pipeline_result_t **out, pipeline_error_t *error) {
  *out = outputs ? memory_zeroed(1, sizeof **out) : NULL;
  if (!*out) {
    json_decref(outputs);
    return error_no_memory(error);
  }
  (*out)->outputs = outputs;
  return PIPELINE_OK;
}

bool result_expect_tensors(pipeline_result_t *result, size_t count) {
  result->tensors = arena_zeroed(&result->arena, count, sizeof *result->tensors);
  return result->tensors != NULL;
}

bool result_add_tensor(pipeline_result_t *result, const char *name, const view_t *packed,
                       pipeline_memory_t memory) {
  return describe_tensor(&result->arena, name, packed, memory,
                         &result->tensors[result->tensor_count++]);
}

void result_keep_edges(pipeline_result_t *result, runtime_t *runtime, seat_t *seat) {
  if (!seat->results.claimed) return;
  result->runtime = runtime_retain(runtime);
  result->edges = edges_keep(&seat->results);
}

void pipeline_result_release(pipeline_result_t *result) {
  if (!result) return;
  json_decref(result->outputs);
  json_decref(result->details);
  memory_free(result->json);
  if (result->runtime && !process_is_inherited()) edges_release(&result->edges);
  runtime_release(result->runtime);
  arena_clear(&result->arena);
  memory_free(result);
}

static json_t *json_of(const pipeline_value_t *value) {
  return (json_t *)value;
}

const pipeline_value_t *pipeline_result_outputs(const pipeline_result_t *result) {
  return result ? (const pipeline_value_t *)result->outputs : NULL;
}

const pipeline_value_t *pipeline_result_details(const pipeline_result_t *result) {
  return result ? (const pipeline_value_t *)result->details : NULL;
}

pipeline_value_kind_t pipeline_result_kind(const pipeline_value_t *value) {
  const json_t *json = json_of(value);
  if (json_is_object(json)) return PIPELINE_VALUE_RECORD;
  if (json_is_array(json)) return PIPELINE_VALUE_LIST;
  if (json_is_string(json)) return PIPELINE_VALUE_TEXT;
  return json && !json_is_null(json) ? PIPELINE_VALUE_NUMBER : PIPELINE_VALUE_NULL;
}

size_t pipeline_result_count(const pipeline_value_t *value) {
  return json_array_size(json_of(value)) + json_object_size(json_of(value));
}

const pipeline_value_t *pipeline_result_item(const pipeline_value_t *list, size_t index) {
  return (const pipeline_value_t *)json_array_get(json_of(list), index);
}

const pipeline_value_t *pipeline_result_field(const pipeline_value_t *record, const char *name) {
  return (const pipeline_value_t *)json_object_get(json_of(record), name);
}

const char *pipeline_result_field_name(const pipeline_value_t *record, size_t index) {
  void *field = json_object_iter(json_of(record));
  for (; field && index; index--) field = json_object_iter_next(json_of(record), field);
  return json_object_iter_key(field);
}

bool pipeline_result_is_integer(const pipeline_value_t *value) {
  return json_is_integer(json_of(value));
}

double pipeline_result_number(const pipeline_value_t *value) {
  const json_t *json = json_of(value);
  if (json_is_boolean(json)) return json_is_true(json);
  return json_is_number(json) ? json_number_value(json) : NAN;
}

const char *pipeline_result_text(const pipeline_value_t *value) {
  return json_string_value(json_of(value));
}

const char *pipeline_result_json(const pipeline_result_t *result) {
  /* Nine digits restore any float32. */
  const size_t flags = JSON_REAL_PRECISION(9) | JSON_ENCODE_ANY;
  char *known = result ? result->json : NULL;
  if (!result || known) return known;
  char *text = json_text_of(result->outputs, flags);
  if (text && atomic_compare_exchange_strong(&((pipeline_result_t *)result)->json, &known, text)) {
    return text;
  }
  memory_free(text);
  return known;
}

const pipeline_tensor_t *pipeline_result_tensor(const pipeline_result_t *result, size_t index) {
  return result && index < result->tensor_count ? &result->tensors[index] : NULL;
}
