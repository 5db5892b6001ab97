#include "server/common/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* An upper bound: every value but the first follows one of these marks. */
static size_t tree_bytes(const char *text, size_t bytes) {
  enum { NUMBER_BYTES = 64, OTHER_BYTES = 256 };
  size_t commas = 0;
  size_t others = 1;
  for (size_t i = 0; i < bytes; i++) {
    commas += text[i] == ',';
    others += text[i] == '[' || text[i] == '{' || text[i] == ':' || text[i] == '"';
  }
  return bytes + commas * NUMBER_BYTES + others * OTHER_BYTES;
}

json_t *json_parse_charged(allowance_t *allowance, const char *text, size_t bytes) {
  if (!allowance_charge(allowance, tree_bytes(text, bytes))) return NULL;
  json_error_t error;
  json_t *tree = json_loadb(bytes ? text : "", bytes, JSON_REJECT_DUPLICATES, &error);
  if (json_is_object(tree)) return tree;
  failure_note(allowance->failure, OUTCOME_INVALID,
               "the request must be a JSON object: %s, at byte %d",
               tree ? "it is a list" : error.text, tree ? 0 : error.position);
  json_decref(tree);
  return NULL;
}

void json_append(json_t **list, json_t *value) {
  if (json_array_append_new(*list, value) == 0) return;
  json_decref(*list);
  *list = NULL;
}

void json_assign(json_t **object, const char *key, json_t *value) {
  if (json_object_set_new(*object, key, value) == 0) return;
  json_decref(*object);
  *object = NULL;
}

static int add_piece(const char *text, size_t bytes, void *out) {
  return buffer_add(out, text, bytes) ? 0 : -1;
}

void json_write_tree(buffer_t *out, const json_t *tree) {
  const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15);
  if (json_dump_callback(tree, add_piece, out, flags)) {
    (void)fail_no_memory(out->allowance->failure);
  }
}

static bool needs_no_escape(const char *text, size_t length) {
  for (const char *at = text; at < text + length; at++) {
    if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\') return false;
  }
  return true;
}

/* Jansson allocates for each string that it writes, which a reply with many fields would feel. */
void json_write_string(buffer_t *out, const char *text, size_t length) {
  if (needs_no_escape(text, length)) {
    buffer_add(out, "\"", 1);
    buffer_add(out, text, length);
    buffer_add(out, "\"", 1);
    return;
  }
  json_t *string = json_stringn(text, length);
  if (!string) {
    failure_note(out->allowance->failure, OUTCOME_INTERNAL, "a name or a label is not UTF-8");
  }
  json_write_tree(out, string);
  json_decref(string);
}

static void write_integer(buffer_t *out, int64_t number) {
  char text[24];
  buffer_add(out, text, sprintf(text, "%" PRId64, number));
}

/* Writes what write_real would with nine digits, without printf, whose time would be most of what
 * the server adds to a request. It declines a number that is very small or large, or so near a tie
 * that the product's own rounding might decide it. */
static bool write_nine_digits(buffer_t *out, double number) {
  const double magnitude = fabs(number);
  if (magnitude == 0) return buffer_add_text(out, signbit(number) ? "-0.0" : "0.0");
  if (magnitude < 1e-4 || magnitude >= 1e8) return false;
  int decimals = 0;
  double scale = 1;
  for (; magnitude * scale < 1e8; decimals++) scale *= 10;
  uint32_t digits = (uint32_t)lrint(magnitude * scale);
  if (fabs(magnitude * scale - digits) > 0.499) return false;
  for (; decimals > 1 && digits % 10 == 0; decimals--) digits /= 10;
  char text[16];
  char *start = text + sizeof text;
  for (; digits || decimals >= 0; digits /= 10) {
    *--start = (char)('0' + digits % 10);
    if (--decimals == 0) *--start = '.';
  }
  if (number < 0) *--start = '-';
  buffer_add(out, start, text + sizeof text - start);
  return true;
}

/* A whole number gets a point, so that readers take it for a float, as they do the library's. */
static void write_real(buffer_t *out, double number, int digits) {
  if (digits == 9 && write_nine_digits(out, number)) return;
  char text[32];
  snprintf(text, sizeof text, "%.*g", digits, number);
  buffer_add_text(out, text);
  if (!strpbrk(text, ".e")) buffer_add_text(out, ".0");
}

/* Nine digits restore any float32, and 17 any double. With `as_library` it writes what
 * pipeline_result_json would: a number for a boolean, and null for what is not finite. */
static void write_element(buffer_t *out, const tensor_t *tensor, size_t index, bool as_library) {
  const double number = tensor_number(tensor, index);
  if (tensor->type->dtype == PIPELINE_BOOL && !as_library) {
    buffer_add_text(out, number != 0 ? "true" : "false");
  } else if (!tensor->type->is_float) {
    write_integer(out, tensor_integer(tensor, index));
  } else if (isfinite(number)) {
    write_real(out, number, tensor->type->dtype == PIPELINE_FLOAT64 ? 17 : 9);
  } else {
    buffer_add_text(out, as_library      ? "null"
                         : isnan(number) ? "NaN"
                         : number < 0    ? "-Infinity"
                                         : "Infinity");
  }
}

static bool is_writing(const buffer_t *out) {
  return !out->allowance->failure->outcome;
}

void json_write_elements(buffer_t *out, const tensor_t *tensor) {
  const size_t count = shape_element_count(&tensor->shape);
  const char *next = tensor->data;
  buffer_add_text(out, "[");
  for (size_t i = 0; i < count && is_writing(out); i++) {
    if (i) buffer_add_text(out, ",");
    if (tensor->type != bytes_type) {
      write_element(out, tensor, i, false);
      continue;
    }
    uint32_t length;
    memcpy(&length, next, LENGTH_BYTES);
    json_write_string(out, next + LENGTH_BYTES, length);
    next += LENGTH_BYTES + length;
  }
  buffer_add_text(out, "]");
}

static void write_nested(buffer_t *out, const tensor_t *tensor, int axis, size_t *next) {
  if (axis == tensor->shape.rank) {
    write_element(out, tensor, (*next)++, true);
    return;
  }
  buffer_add_text(out, "[");
  for (int64_t i = 0; i < tensor->shape.dims[axis] && is_writing(out); i++) {
    if (i) buffer_add_text(out, ",");
    write_nested(out, tensor, axis + 1, next);
  }
  buffer_add_text(out, "]");
}

/* A config's own record may have one field called "tensor" too, but no tensor then has its name. */
const pipeline_tensor_t *referenced_tensor(const pipeline_result_t *result, const char *name,
                                           const pipeline_value_t *value) {
  if (pipeline_result_count(value) != 1) return NULL;
  const double index = pipeline_result_number(pipeline_result_field(value, "tensor"));
  if (!(index >= 0 && index <= INT32_MAX)) return NULL;
  const pipeline_tensor_t *tensor = pipeline_result_tensor(result, (size_t)index);
  return tensor && text_is(name, tensor->name) ? tensor : NULL;
}

static void write_record(buffer_t *out, const pipeline_result_t *result, const char *name,
                         const pipeline_value_t *record) {
  const pipeline_tensor_t *referenced = referenced_tensor(result, name, record);
  if (referenced) {
    const tensor_t tensor = tensor_from_library(referenced);
    write_nested(out, &tensor, 0, &(size_t){0});
    return;
  }
  const size_t count = pipeline_result_count(record);
  buffer_add_text(out, "{");
  for (size_t i = 0; i < count && is_writing(out); i++) {
    const char *field = pipeline_result_field_name(record, i);
    if (i) buffer_add_text(out, ",");
    json_write_string(out, field, strlen(field));
    buffer_add_text(out, ":");
    json_write_value(out, result, field, pipeline_result_field(record, field));
  }
  buffer_add_text(out, "}");
}

static void write_list(buffer_t *out, const pipeline_result_t *result, const char *name,
                       const pipeline_value_t *list) {
  const size_t count = pipeline_result_count(list);
  buffer_add_text(out, "[");
  for (size_t i = 0; i < count && is_writing(out); i++) {
    if (i) buffer_add_text(out, ",");
    json_write_value(out, result, name, pipeline_result_item(list, i));
  }
  buffer_add_text(out, "]");
}

void json_write_value(buffer_t *out, const pipeline_result_t *result, const char *name,
                      const pipeline_value_t *value) {
  const pipeline_value_kind_t kind = pipeline_result_kind(value);
  if (kind == PIPELINE_VALUE_RECORD) {
    write_record(out, result, name, value);
  } else if (kind == PIPELINE_VALUE_LIST) {
    write_list(out, result, name, value);
  } else if (kind == PIPELINE_VALUE_TEXT) {
    json_write_string(out, pipeline_result_text(value), strlen(pipeline_result_text(value)));
  } else if (kind == PIPELINE_VALUE_NULL) {
    buffer_add_text(out, "null");
  } else if (pipeline_result_is_integer(value)) {
    write_integer(out, (int64_t)pipeline_result_number(value));
  } else {
    write_real(out, pipeline_result_number(value), 9);
  }
}
