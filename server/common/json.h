/* JSON into and out of a call's memory. Trees go through Jansson. Tensors and results are written
 * straight out, since a tree of their numbers would take ten times their size. */
#ifndef TARN_SERVER_COMMON_JSON_H
#define TARN_SERVER_COMMON_JSON_H

#include <jansson.h>

#include "server/common/allowance.h"
#include "server/common/tensor.h"

/* Parses a client's JSON object, having charged the most that its tree could take. The caller
 * releases the tree. NULL on failure. */
json_t *json_parse_charged(allowance_t *allowance, const char *text, size_t bytes);

/* Appends `value`, and takes it over. If either is NULL or that fails, `*list` becomes NULL, so a
 * builder needs only one check, of the finished tree. */
void json_append(json_t **list, json_t *value);
/* Sets a key likewise. */
void json_assign(json_t **object, const char *key, json_t *value);

/* The writers note a failure in the buffer's allowance. A NULL tree is a lack of memory. */
void json_write_tree(buffer_t *out, const json_t *tree);
void json_write_string(buffer_t *out, const char *text, size_t length);
/* Writes all the elements as one flat list. As Triton does, it writes NaN and Infinity by name. */
void json_write_elements(buffer_t *out, const tensor_t *tensor);
/* Writes the output called `name` of a pipeline, or a part of it, with its tensors as nested lists.
 */
void json_write_value(buffer_t *out, const pipeline_result_t *result, const char *name,
                      const pipeline_value_t *value);

/* The tensor that the output called `name` refers to, or NULL if it is any other value. */
const pipeline_tensor_t *referenced_tensor(const pipeline_result_t *result, const char *name,
                                           const pipeline_value_t *value);

#endif
