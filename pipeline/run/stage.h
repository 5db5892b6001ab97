/* A stage is a run of steps that follow one another in the same scope. It takes the scope's items
 * through all its steps a chunk at a time.
 *
 * Work for the device is only queued. The host waits for a tensor when a step reads it there. */
#ifndef TARN_PIPELINE_RUN_STAGE_H
#define TARN_PIPELINE_RUN_STAGE_H

#include "pipeline/run/request.h"

typedef struct stage {
  request_t *request;
  size_t first;  /* The position of the stage's first step. */
  size_t end;    /* One past the position of its last step. */
  bool frees;    /* Whether the tensors that its steps make are freed after each chunk. */
  arena_t chunk; /* Holds the host's copies of the tensors that are freed after each chunk. */
  bool fetching; /* Whether some copies to the host have been queued and not waited for. */
} stage_t;

/* The next step that the request needs, or NULL if the stage has no more. With `after` NULL, the
 * first. */
const step_t *stage_next_step(const stage_t *stage, const step_t *after);

/* Runs a step for those items of the chunk that its `when` lets through. If the step works on the
 * host, its tensors are fetched first. */
pipeline_status_t stage_run_step(stage_t *stage, const step_t *step, item_range_t chunk,
                                 pipeline_error_t *error);

/* Queues the copies of a step's tensors to the host before its turn, so that they share a wait with
 * another step's. It does nothing for a step with a `when`, or one that reads a set. */
pipeline_status_t stage_fetch_early(stage_t *stage, const step_t *step, item_range_t chunk,
                                    pipeline_error_t *error);
/* Waits for the queued copies, if there are any. The time is recorded against the step that made
 * the last of `reader`'s tensors. */
pipeline_status_t stage_await_fetches(stage_t *stage, const step_t *reader,
                                      pipeline_error_t *error);

#endif
