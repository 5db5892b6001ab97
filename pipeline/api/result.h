/* The struct behind pipeline_result_t. A result owns its values and tensors, and holds a reference
 * to the runtime if any are on the device, so it can outlive the pipeline that made it. */
#ifndef TARN_PIPELINE_API_RESULT_H
#define TARN_PIPELINE_API_RESULT_H

#include <stdatomic.h>

#include "base/arena.h"
#include "engine/runtime/runtime.h"
#include "pipeline/run/json.h"

struct pipeline_result {
  json_t *outputs;
  json_t *details;
  _Atomic(char *) json; /* `outputs` as text, written when it is first asked for. */

  arena_t arena;
  pipeline_tensor_t *tensors;
  size_t tensor_count;
  /* Holds the tensors that stay on the device. `runtime` is NULL if there are none. */
  edges_t edges;
  runtime_t *runtime;
};

/* Makes a result that owns `outputs`, which is released on failure. NULL `outputs` is reported as a
 * lack of memory, so a JSON builder's return value can be passed unchecked. */
pipeline_status_t result_create(json_t *outputs, pipeline_result_t **out, pipeline_error_t *error);

/* Makes room for `count` calls of result_add_tensor. False when out of memory. */
bool result_expect_tensors(pipeline_result_t *result, size_t count);
/* Lists the result's next tensor. The name is copied, but the data must last as long as the result.
 * False when out of memory. */
bool result_add_tensor(pipeline_result_t *result, const char *name, const view_t *packed,
                       pipeline_memory_t memory);

/* Takes over the seat's `results` edges, if it has any. They count as pinned until the result is
 * released. */
void result_keep_edges(pipeline_result_t *result, runtime_t *runtime, seat_t *seat);

#endif
