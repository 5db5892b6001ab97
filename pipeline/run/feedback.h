/* Carries a model's outputs over to its inputs in the sequence's next request. */
#ifndef TARN_PIPELINE_RUN_FEEDBACK_H
#define TARN_PIPELINE_RUN_FEEDBACK_H

#include "pipeline/run/request.h"

/* Before a step with `feedback` runs: fills those inputs from the state, or with their first
 * values. */
pipeline_status_t feedback_read(request_t *request, const step_t *step, pipeline_error_t *error);
/* After it has run: waits for the outputs that are fed back, and makes them its new state. */
pipeline_status_t feedback_write(request_t *request, const step_t *step, pipeline_error_t *error);

#endif
