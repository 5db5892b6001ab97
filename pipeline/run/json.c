#include "pipeline/run/json.h"

#include <math.h>

#include "base/text.h"

static void discard(json_t **tree) {
  json_decref(*tree);
  *tree = NULL;
}

void json_push(json_t **list, json_t *value) {
  if (json_array_append_new(*list, value) != 0) discard(list);
}

void json_put(json_t **record, const char *key, json_t *value) {
  if (json_object_set_new(*record, key, value) != 0) discard(record);
}

json_t *json_number(double number) {
  return isfinite(number) ? json_real(number) : json_null();
}

json_t *json_text(const char *text) {
  json_t *string = json_string_nocheck(text);
  for (char *at = (char *)json_string_value(string); at && *(at += text_utf8_span(at));) *at = '?';
  return string;
}

json_t *json_shape(const shape_t *shape) {
  json_t *dims = shape->rank < 0 ? json_null() : json_array();
  for (int axis = 0; axis < shape->rank; axis++) {
    json_push(&dims, shape->dims[axis] < 0 ? json_null() : json_integer(shape->dims[axis]));
  }
  return dims;
}
