#ifndef TARN_PIPELINE_API_RESULT_H
#define TARN_PIPELINE_API_RESULT_H

#include <stdatomic.h>

#include "base/arena.h"
#include "engine/runtime/runtime.h"
#include "pipeline/run/json.h"

struct pipeline_result {
  json_t *outputs;
  json_t *details;
  _Atomic(char *) json; /* Written when it is first asked for. */

  arena_t arena;
  pipeline_tensor_t *tensors;
  size_t tensor_count;
  edges_t edges; /* Holds tensors that stay on the device, and then `runtime` is set. */
  runtime_t *runtime;
};

/* Takes over `outputs`, where NULL means that memory ran out. */
pipeline_status_t result_create(json_t *outputs, pipeline_result_t **out, pipeline_error_t *error);

/* Makes room for `count` tensors, and then lists the next one. Both return false when out of
 * memory. */
bool result_expect_tensors(pipeline_result_t *result, size_t count);
bool result_add_tensor(pipeline_result_t *result, const char *name, const view_t *packed,
                       pipeline_memory_t memory);

/* Takes over the lane's `results`, if it has any. They count as pinned until the result is
 * released. */
void result_keep_edges(pipeline_result_t *result, runtime_t *runtime, lane_t *lane);

#endif
