/* A ragged batch is several plans of one model, run as one. Their launches are paired up and their
 * buffers laid side by side, so that inputs of different shapes cost one chain of launches, with
 * none padded. The same shapes seldom meet twice, so a ragged batch is made for one run and never
 * becomes a CUDA graph. */
#ifndef TARN_ENGINE_PLAN_RAGGED_BATCH_H
#define TARN_ENGINE_PLAN_RAGGED_BATCH_H

#include "engine/plan/plan.h"

typedef struct ragged_batch {
  arena_t arena;
  size_t count;
  /* The plans, with their blocks and ports moved to the batch's scratch layout. Their launches are
   * borrowed. */
  plan_t parts[RAGGED_PARTS];

  /* For each of the batch's launches, in order, a bit for each part whose next kernel is in it. */
  uint16_t *turns;
  size_t turn_count;
  size_t scratch_bytes;
} ragged_batch_t;

/* Whether a plan can be part of a ragged batch. It cannot if it calls a library's product or checks
 * indices, or if too many of its kernels would still be launched one by one. */
bool ragged_batch_suits(const plan_t *plan);

/* Combines up to RAGGED_PARTS plans. They must pass ragged_batch_suits, want the same results, and
 * outlast the batch. The caller must call ragged_batch_clear, whatever the status. */
pipeline_status_t ragged_batch_build(const graph_t *graph, const plan_t *const *plans, size_t count,
                                     ragged_batch_t *batch, pipeline_error_t *error);
void ragged_batch_clear(ragged_batch_t *batch);

pipeline_status_t ragged_batch_launch(const ragged_batch_t *batch, launcher_t *launcher,
                                      char *scratch, pipeline_error_t *error);

#endif
