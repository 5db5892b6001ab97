/* Several plans of one model, run as one. Their launches are paired up and their buffers laid side
 * by side, so that inputs of different shapes cost one chain of launches, with none padded. The
 * same shapes seldom meet twice, so a ragged batch is made for one run and never becomes a graph.
 */
#ifndef TARN_ENGINE_PLAN_RAGGED_BATCH_H
#define TARN_ENGINE_PLAN_RAGGED_BATCH_H

#include "engine/plan/plan.h"

typedef struct ragged_batch {
  arena_t arena;
  size_t count;
  plan_t parts[RAGGED_PARTS]; /* Borrowed, but with their blocks and ports where the ragged batch
                                 has them. */

  uint16_t *turns; /* For each launch, a bit for each part whose next kernel is in it. */
  size_t turn_count;
  size_t scratch_bytes;
} ragged_batch_t;

/* False if too many of its kernels would still be launched one by one. */
bool ragged_batch_suits(const plan_t *plan);

/* The plans must suit, want the same results, and outlast it. Follow with ragged_batch_clear,
 * whatever the status. */
pipeline_status_t ragged_batch_build(const graph_t *graph, const plan_t *const *plans, size_t count,
                                     ragged_batch_t *batch, pipeline_error_t *error);
void ragged_batch_clear(ragged_batch_t *batch);

pipeline_status_t ragged_batch_launch(const ragged_batch_t *batch, launcher_t *launcher,
                                      char *scratch, pipeline_error_t *error);

#endif
