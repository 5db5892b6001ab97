/* Builds JSON trees. A NULL, from a failed allocation, spreads to whatever it is put in, so a
 * builder needs only one check, of the finished tree. */
#ifndef TARN_PIPELINE_RUN_JSON_H
#define TARN_PIPELINE_RUN_JSON_H

#include <jansson.h>

#include "kernels/view.h"

/* Appends `value`, and takes it over. On failure, or if `value` is NULL, releases `*list` and sets
 * it to NULL. */
void json_push(json_t **list, json_t *value);
/* Sets `key` to `value`, and takes the value over. On failure, or if `value` is NULL, releases
 * `*record` and sets it to NULL. */
void json_put(json_t **record, const char *key, json_t *value);

/* A JSON number, or JSON's null for NaN and infinity. */
json_t *json_number(double number);
/* A JSON string, for text from files and paths. Bytes that are not UTF-8 become '?'. */
json_t *json_text(const char *text);
/* A list of a shape's dimensions, in which a free one is null. A shape of unknown rank is itself
 * null. */
json_t *json_shape(const shape_t *shape);

#endif
