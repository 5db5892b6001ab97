/* Turns a finished request's cells into the JSON trees of its result. The trees copy what they
 * hold, so they outlast the request. */
#ifndef TARN_PIPELINE_RUN_OUTPUTS_H
#define TARN_PIPELINE_RUN_OUTPUTS_H

#include <jansson.h>

#include "pipeline/run/request.h"

/* A new tree of the outputs that the request asked for, or NULL when out of memory. A tensor that
 * is given by reference is added to `request->kept`, and the tree has only its index. */
json_t *request_outputs_json(request_t *request);
/* A new tree of the models' hashes and each step's time, lanes and whether it was cut short. NULL
 * when out of memory. */
json_t *request_details_json(const request_t *request);

/* The positions before a shape's first empty axis, or 0 if it has none. They take no bytes, but
 * each would be a list in JSON, or a row to run. */
int64_t empty_rows(const shape_t *shape);

#endif
