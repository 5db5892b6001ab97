#ifndef TARN_PIPELINE_API_RESULT_H
#define TARN_PIPELINE_API_RESULT_H

#include <stdatomic.h>

#include "base/arena.h"
#include "pipeline/json.h"
#include "pool/edges.h"

struct pipeline_result {
  json_t *outputs;
  json_t *details;
  _Atomic(char *) json; /* Written when it is first asked for. */

  arena_t arena;
  pipeline_tensor_t *tensors;
  size_t tensor_count;
  edges_t edges; /* Holds tensors that stay on the device. */
};

/* Takes over `outputs`, where NULL means that memory ran out. */
pipeline_status_t result_create(json_t *outputs, pipeline_result_t **out, pipeline_error_t *error);

#endif
