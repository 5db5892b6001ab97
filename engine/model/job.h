/* A job is what one request wants of one run of a model: some rows to feed in, and places for their
 * results. It says nothing of lanes or scratch, so the thread of another request can do it as part
 * of a larger batch. */
#ifndef TARN_ENGINE_MODEL_JOB_H
#define TARN_ENGINE_MODEL_JOB_H

#include "engine/model/feeder.h"
#include "engine/model/model.h"

/* Rows of one shape. */
typedef struct job_part {
  cached_plan_t *cached; /* The plan for these rows alone, from model_take_plan. */
  /* Where each of the plan's results that is used is to go, packed. A first axis
   * that is shorter than the plan's leaves out the last rows. NULL if no result is kept. */
  const view_t *results;
  const void *context; /* For `feed`. */
} job_part_t;

/* Adds to `feeder` the kernels that write one input of a part to `to`, which has the shape in the
 * part's key. It may be called on another request's thread, while the job's own waits. */
typedef pipeline_status_t job_feed_t(const job_part_t *part, size_t input, const view_t *to,
                                     feeder_t *feeder, pipeline_error_t *error);

typedef struct job {
  model_t *model;
  seat_t *seat;
  job_feed_t *feed;
  /* Several parts run as a ragged batch, so their plans must all suit that. */
  job_part_t parts[RAGGED_PARTS];
  size_t part_count;
  int32_t max_rows;     /* A limit on a batch that it shares, besides the model's; 0 for none. */
  branch_set_t reads;   /* The branches that write its inputs. */
  branch_set_t allowed; /* It runs on the first of these branches if the device is idle, else on the
                           main stream. */

  /* Set by job_run. */
  int branch;
  int lane;
} job_t;

/* Finds or builds the model's plan for `key`. On success the caller passes `*out` to
 * plan_cache_give_back. */
pipeline_status_t model_take_plan(model_t *model, seat_t *seat, const plan_key_t *key,
                                  cached_plan_t **out, pipeline_error_t *error);

/* Fails if the job could not fit even if all other work ended, were the seat to take `edge_bytes`
 * and `result_bytes` more for it. job_run checks this too, but by then the memory has been taken.
 */
pipeline_status_t job_check_fits(const job_t *job, size_t edge_bytes, size_t result_bytes,
                                 pipeline_error_t *error);

/* Takes the weights, a lane and its scratch, waiting for them if need be, and queues the run. Later
 * work on the job's `branch` sees the results. If the model looks up computed indices, this also
 * waits for the run, and fails if one of this job's was outside its axis. */
pipeline_status_t job_run(job_t *job, pipeline_error_t *error);

#endif
