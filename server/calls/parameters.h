/* A request's parameters: Triton's `priority`, `timeout` and `sequence_*`, an image's `page` and
 * `dpi`, and for a pipeline any that is named STEP.SETTING. Others are for whoever else reads them.
 */
#ifndef TARN_SERVER_CALLS_PARAMETERS_H
#define TARN_SERVER_CALLS_PARAMETERS_H

#include "server/calls/call.h"

/* Sets the members of `request`, and those of `image` that every encoded input shares. */
bool parameters_apply(call_t *call, pipeline_request_t *request, pipeline_input_t *image);

/* Whether parameters_apply reads a parameter of this name. */
bool parameter_is_known(const char *name);
/* A number, or text that is one; otherwise NaN. */
double parameter_number(const json_t *value);

#endif
