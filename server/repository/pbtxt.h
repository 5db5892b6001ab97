/* Protocol Buffers' text format, as in Triton's config.pbtxt, read without a schema. A message
 * becomes a JSON object in which each field has the list of its values, whether they were written
 * as a list or one by one. A value is a message, or else a string: quoted text, a number or a name.
 */
#ifndef TARN_SERVER_REPOSITORY_PBTXT_H
#define TARN_SERVER_REPOSITORY_PBTXT_H

#include <jansson.h>

#include "server/common/failure.h"

/* The caller releases the tree. NULL on failure, whose message gives `name` and the line. */
json_t *pbtxt_parse(const char *name, const char *text, failure_t *failure);

/* A field's last value, or NULL. `message` may be anything, or NULL. */
json_t *pbtxt_value(const json_t *message, const char *field);
/* A field's last value, if that is not a message; otherwise NULL. */
const char *pbtxt_text(const json_t *message, const char *field);

#endif
