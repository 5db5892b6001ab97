/* Building JSON trees. A NULL, from a failed allocation, spreads to whatever it is put in. */
#ifndef TARN_PIPELINE_RUN_JSON_H
#define TARN_PIPELINE_RUN_JSON_H

#include <jansson.h>

#include "kernels/view.h"

/* Both take over `value`. */
void json_push(json_t **list, json_t *value);
void json_put(json_t **record, const char *key, json_t *value);

/* Null unless finite. */
json_t *json_number(double number);
/* For text from files and paths. Bytes that are not UTF-8 become '?'. */
json_t *json_text(const char *text);
/* A free dimension is null, and so is a shape of unknown rank. */
json_t *json_shape(const shape_t *shape);

#endif
