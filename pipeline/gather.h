/* From a finished request to the trees that its result holds. Both give NULL when out of memory. */
#ifndef TARN_PIPELINE_GATHER_H
#define TARN_PIPELINE_GATHER_H

#include <jansson.h>

#include "pipeline/request.h"

json_t *gather_outputs(request_t *request);
json_t *gather_details(const request_t *request);

#endif
