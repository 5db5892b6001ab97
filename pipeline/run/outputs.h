/* From a finished request to the trees that its result holds. Both give NULL when out of memory. */
#ifndef TARN_PIPELINE_RUN_OUTPUTS_H
#define TARN_PIPELINE_RUN_OUTPUTS_H

#include <jansson.h>

#include "pipeline/run/request.h"

json_t *request_outputs_json(request_t *request);
json_t *request_details_json(const request_t *request);

/* The positions before a shape's first empty axis, or 0 if it has none. They take no bytes, but
 * each would be a list in JSON, or a row to run. */
int64_t empty_rows(const shape_t *shape);

#endif
