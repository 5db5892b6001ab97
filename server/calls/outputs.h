/* A result as the protocol's output tensors. */
#ifndef TARN_SERVER_CALLS_OUTPUTS_H
#define TARN_SERVER_CALLS_OUTPUTS_H

#include "server/calls/call.h"

typedef struct output {
  tensor_t tensor;
  bool is_binary; /* Whether an HTTP client asked for it so. */
} output_t;

/* Gives the outputs that the call asked for, in its memory and the result's. NULL on failure. */
output_t *outputs_collect(call_t *call, const pipeline_result_t *result, size_t *count);

#endif
