/* A JSON tree as text. */
#ifndef TARN_BASE_JSON_TEXT_H
#define TARN_BASE_JSON_TEXT_H

#include <jansson.h>

/* Use it in place of json_dumps, which carries on when memory runs out within a key, and returns
 * text that lacks part of it. This returns the whole text, which the caller frees, or NULL. */
char *json_text_of(const json_t *tree, size_t flags);

#endif
