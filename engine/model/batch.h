/* A batch is the jobs that go through a model in one run, and where the rows of each lie in it.
 *
 * Parts whose rows have the same shape are stacked along the first axis, if the model allows it.
 * Each stack has a plan, and several stacks run as a ragged batch. That never mixes rows, so it
 * also serves models that cannot be stacked. */
#ifndef TARN_ENGINE_MODEL_BATCH_H
#define TARN_ENGINE_MODEL_BATCH_H

#include "engine/model/job.h"
#include "engine/plan/ragged_batch.h"

enum { BATCH_JOB_LIMIT = 128, BATCH_PART_LIMIT = 256 };

typedef struct row_stack {
  cached_plan_t *first; /* The plan of its first part alone. */
  cached_plan_t *own;   /* If it has several parts, the plan for them all. */
  const plan_t *plan;   /* Where its ports lie in this run. */
  int32_t rows;
  bool several;
} row_stack_t;

static inline cached_plan_t *row_stack_plan(const row_stack_t *stack) {
  return stack->several ? stack->own : stack->first;
}

typedef struct placed_part {
  const job_t *job;
  const job_part_t *part;
  int32_t stack;
  int32_t first_row;
} placed_part_t;

typedef struct batch {
  job_t *jobs[BATCH_JOB_LIMIT]; /* The first is that of the thread that runs the batch. */
  size_t job_count;
  placed_part_t parts[BATCH_PART_LIMIT];
  size_t part_count;
  row_stack_t stacks[RAGGED_PARTS];
  size_t stack_count;
  int64_t rows;
  int64_t elements;
  int64_t max_rows;

  /* Set by batch_plan. */
  ragged_batch_t ragged;
  size_t scratch_bytes;
} batch_t;

/* The rows of a job: those of its parts' first inputs. */
int64_t job_rows(const job_t *job);
/* How many rows like the job's fill a batch. */
int64_t batch_full_rows(const job_t *job);

/* Starts a batch of one job. Follow with batch_clear. */
void batch_init(batch_t *batch, job_t *job);
/* Adds a job for the same compiled model, or returns false if it does not fit or suit. It allocates
 * nothing and takes no lock. */
bool batch_add(batch_t *batch, job_t *job);
/* Finds the plans for the batch as it stands, and its need of scratch. */
pipeline_status_t batch_plan(batch_t *batch, pipeline_error_t *error);
/* Queues the inputs, the run and the results on the lane, whose scratch must have been claimed. */
pipeline_status_t batch_queue(const batch_t *batch, lane_t *lane, pipeline_error_t *error);
void batch_clear(batch_t *batch);

#endif
