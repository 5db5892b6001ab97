/* A run takes its weights first and its lane last, so that no lane stands idle while weights are
 * brought in, and none is held while a request waits for memory. */
#include "engine/model/job.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/model/batch.h"
#include "engine/plan/row_independence.h"

typedef struct run {
  job_t *job;
  bool shares; /* Whether it may still join other jobs in a batch. */
  lease_t lease;
  batch_t alone; /* The job by itself, planned. */
} run_t;

pipeline_status_t model_take_plan(model_t *model, seat_t *seat, const plan_key_t *key,
                                  cached_plan_t **out, pipeline_error_t *error) {
  const pipeline_status_t status =
      plan_cache_take(&model->compiled->plans, &seat->launcher, key, out, error);
  return status ? error_prefix(error, status, "model '%s'", model->name) : status;
}

static pipeline_status_t name_input(const job_t *job, pipeline_status_t status,
                                    pipeline_error_t *error) {
  if (!status || !job->model->graph->input_count || job->parts->cached->plan.segment) return status;
  return error_prefix(error, status, "for an input of %s",
                      shape_text(&job->parts->cached->plan.key.shapes[0]).text);
}

static pipeline_status_t check_demand(const job_t *job, pool_demand_t demand, size_t scratch_bytes,
                                      pipeline_error_t *error) {
  demand.account = job->model->account;
  demand.scratch_bytes = scratch_bytes;
  demand.weights = compiled_model_demanded(job->model->compiled);
  return pool_check_demand(&demand, error);
}

pipeline_status_t job_check_fits(const job_t *job, size_t edge_bytes, size_t result_bytes,
                                 pipeline_error_t *error) {
  const pool_demand_t demand = claim_demand(job->seat, edge_bytes, result_bytes);
  return name_input(job, check_demand(job, demand, job->parts->cached->plan.scratch_bytes, error),
                    error);
}

/* ---- With a lane ----------------------------------------------------------------------------- */

/* Neither a load's runs count, nor any of a request's segments but the last. */
static bool is_counted(const job_t *job) {
  return job->seat->ticket->id && !job->parts->cached->plan.stops_early;
}

static void count_run(const batch_t *batch) {
  const size_t bucket = batch->job_count == 1 ? 0
                                              : min_int(64 - __builtin_clzll(batch->job_count - 1),
                                                        BATCH_BUCKETS - 1);
  for (size_t i = 0; i < batch->job_count; i++) {
    model_t *model = batch->jobs[i]->model;
    model->rows += job_rows(batch->jobs[i]);
    size_t first = 0;
    while (batch->jobs[first]->model != model) first++;
    if (first < i) continue;
    model->runs++;
    model->runs_by_size[bucket]++;
    model->batched_requests += batch->job_count;
  }
}

/* Waits for the run. */
static pipeline_status_t check_indices(const run_t *run, const batch_t *batch,
                                       pipeline_error_t *error) {
  const model_t *model = run->job->model;
  const view_t word =
      plan_view(&batch->stacks->plan->fault, pool_region_address(run->lease.lane->scratch));
  arena_t arena = {0};
  char *copy = NULL;
  int32_t code = 0;
  const pipeline_status_t status =
      seat_download(run->job->seat, word.data, sizeof code, &arena, &copy, error);
  if (!status) memcpy(&code, copy, sizeof code);
  arena_clear(&arena);
  if (status || code) plan_cache_forget_results(row_stack_plan(batch->stacks), run->lease.lane);
  if (status || !code) return status;
  const node_t *node = &model->graph->nodes[code - 1];
  return error_set(error, PIPELINE_BAD_INPUT,
                   "model '%s': %s node '%s': an index is outside its axis", model->name,
                   node->type, node->name);
}

static bool looks_up_indices(const batch_t *batch) {
  return batch->stacks->plan->fault.block >= 0;
}

/* Claims the lane's scratch, and queues the batch on the lane's stream. */
static pipeline_status_t launch(run_t *run, const batch_t *batch, pipeline_error_t *error) {
  compiled_model_t *compiled = run->job->model->compiled;
  const device_ops_t *ops = run->job->seat->device->ops;
  lane_t *lane = run->lease.lane;
  device_stream_t *stream = lane->launcher.stream;
  pipeline_status_t status = pool_claim(lane->scratch, run->job->model->account, POOL_SCRATCH,
                                        batch->scratch_bytes, error);
  if (status != PIPELINE_OK) return status;
  lane->launcher.crowded = run->lease.crowded && run->job->seat->urgency == DEVICE_ROUTINE;
  if (compiled->arriving) ops->stream_follow(stream, compiled->filled);
  for (size_t i = 1; i < batch->job_count; i++) {
    ops->stream_follow(stream, batch->jobs[i]->seat->ready);
  }
  status = batch_queue(batch, lane, error);
  if (!status && looks_up_indices(batch)) status = check_indices(run, batch, error);
  if (!status && is_counted(run->job)) count_run(batch);
  ops->event_record(stream, compiled->last_run[lane->index]);
  pool_park(lane->scratch, stream);
  return status;
}

static bool admit(void *batch, void *job) {
  return batch_add(batch, job);
}

/* Tries the job together with those that are waiting for the same model. If that fails for any
 * reason, each is left to run alone, so that a fault fails only the request that caused it. */
static bool run_with_riders(run_t *run) {
  seat_t *seat = run->job->seat;
  batch_t batch;
  batch_init(&batch, run->job);
  lease_gather(&seat->seats->lanes, &run->lease, admit, &batch);
  if (batch.job_count == 1) return false;
  const bool launched =
      batch_plan(&batch, NULL) == PIPELINE_OK && launch(run, &batch, NULL) == PIPELINE_OK;
  batch_clear(&batch);
  /* The riders' memory is in use until then, even after a failure. */
  const bool finished = seat_wait_in_lane(seat, NULL) == PIPELINE_OK && launched;
  if (!finished) lease_drop_riders(&seat->seats->lanes, &run->lease);
  return finished;
}

/* Runs the job on the main stream, and ends the lease. */
static pipeline_status_t use_lane(run_t *run, pipeline_error_t *error) {
  seat_t *seat = run->job->seat;
  lease_t *lease = &run->lease;
  lane_t *lane = lease->lane;
  lane->launcher.stream = seat->launcher.stream;
  seat->home_lane = lane->index % COMMON_LANES;
  if (lease->must_follow) seat->device->ops->stream_follow(seat->launcher.stream, lane->done);
  pipeline_status_t status = PIPELINE_OK;
  if (!lease->batch_key || !run_with_riders(run)) {
    status = launch(run, &run->alone, error);
    if (!status && lease->crowded) status = seat_wait_in_lane(seat, error);
  }
  if (!status && lease->crowded) {
    lease_end_finished(&seat->seats->lanes, lease);
  } else {
    lease_end_queued(&seat->seats->lanes, lease);
    seat->on_lanes = true;
  }
  return status;
}

/* ---- Getting a lane -------------------------------------------------------------------------- */

/* A quota counts scratch only while a run is queued, so it must have room for every lane's. */
static bool may_branch(const run_t *run) {
  const model_t *model = run->job->model;
  const size_t quota = model->options.quota_bytes;
  return run->job->allowed && !memory_is_awaited(run->job->seat->seats) &&
         !(run->shares && model->options.batching.wait_seconds) && !looks_up_indices(&run->alone) &&
         (!quota || model->compiled->weight_bytes + LANE_COUNT * run->alone.scratch_bytes <= quota);
}

/* Runs the job beside the main stream, if that needs no waiting and displaces nothing. Returns
 * whether it was tried. */
static bool run_on_branch(run_t *run, pipeline_status_t *status, pipeline_error_t *error) {
  job_t *job = run->job;
  seat_t *seat = job->seat;
  compiled_model_t *compiled = job->model->compiled;
  const int branch = __builtin_ctz(job->allowed);
  lease_t *lease = &run->lease;
  *lease = (lease_t){seat->ticket, seat, branch, (seat->home_lane + branch) % COMMON_LANES};
  if (!lease_begin_if_idle(&seat->seats->lanes, lease)) return false;
  lane_t *lane = lease->lane;
  pool_hold(compiled->weights);
  const size_t weights =
      compiled_model_is_resident(compiled) ? 0 : round_up(compiled->weight_bytes, DEVICE_GRANULE);
  const bool begun = pool_has_spare(lane->scratch, run->alone.scratch_bytes, weights) &&
                     compiled_model_make_resident(compiled, NULL) == PIPELINE_OK &&
                     seat_begin_branch(seat, branch, &lane->launcher.stream);
  if (begun) {
    seat_join_stream(seat, lane->launcher.stream, job->reads);
    *status = launch(run, &run->alone, error);
    seat_end_branch(seat, branch);
    lease_end_queued(&seat->seats->lanes, lease);
  } else {
    lease_end_unused(&seat->seats->lanes, lease);
  }
  seat->on_lanes = true;
  pool_let_go(compiled->weights);
  memory_released(seat);
  job->branch = begun && !is_memory_shortage(*status) ? branch : 0;
  return job->branch;
}

/* On a busy device, a run should not take a lane and then wait in it for its weights or its input.
 */
static pipeline_status_t await_copies(const job_t *job, pipeline_error_t *error) {
  enum { LONG_UPLOAD_BYTES = 1 << 20 };
  seat_t *seat = job->seat;
  compiled_model_t *compiled = job->model->compiled;
  if (!seats_are_busy(seat->seats)) return PIPELINE_OK;
  if (compiled->arriving) {
    trace_begin(TRACE_WAIT, "wait for weights");
    seat->device->ops->event_wait(seat->device, compiled->filled);
    compiled->arriving = false;
    trace_end();
  }
  return seat->staging.uploads.wanted_bytes > LONG_UPLOAD_BYTES ? seat_wait(seat, error)
                                                                : PIPELINE_OK;
}

static pipeline_status_t lease_lane(run_t *run, pipeline_error_t *error) {
  job_t *job = run->job;
  seat_t *seat = job->seat;
  const double wait = job->model->options.batching.wait_seconds;
  run->lease = (lease_t){seat->ticket, seat, 0, seat->home_lane, .work = job};
  if (!(run->shares && wait) && lease_begin_if_idle(&seat->seats->lanes, &run->lease)) {
    return PIPELINE_OK;
  }
  if (run->shares) {
    seat->device->ops->event_record(seat->launcher.stream, seat->ready);
    run->lease.batch_key = job->model->compiled;
    run->lease.rows = job_rows(job);
    run->lease.enough_rows = batch_full_rows(job);
    /* Half of any time that is left is kept for the run itself. */
    const double now = monotonic_seconds();
    if (wait) run->lease.not_before = now + fmin(wait, (seat->ticket->deadline - now) / 2);
  }
  return lease_begin(&seat->seats->lanes, &run->lease, error);
}

static pipeline_status_t check(void *context, seat_t *seat, pipeline_error_t *error) {
  const run_t *run = context;
  return check_demand(run->job, claim_demand(seat, 0, 0), run->alone.scratch_bytes, error);
}

static pipeline_status_t take_and_run(void *context, seat_t *seat, pipeline_error_t *error) {
  run_t *run = context;
  compiled_model_t *compiled = run->job->model->compiled;
  pool_hold(compiled->weights);
  pipeline_status_t status = compiled_model_make_resident(compiled, error);
  if (!status) status = await_copies(run->job, error);
  if (!status) status = lease_lane(run, error);
  if (!status && run->lease.state == LEASE_DROPPED) {
    run->shares = false;
    status = seat_check(seat, error);
    if (!status) status = lease_lane(run, error);
  }
  if (!status && run->lease.state == LEASE_GRANTED) status = use_lane(run, error);
  pool_let_go(compiled->weights);
  return status;
}

/* ---- The whole ------------------------------------------------------------------------------- */

/* A load's runs are alone, since they warm the plan that a lone request will use. */
static bool may_share(job_t *job) {
  compiled_model_t *compiled = job->model->compiled;
  const plan_key_t *key = &job->parts->cached->plan.key;
  if (!job->model->options.batching.enabled || job->parts->cached->plan.segment) return false;
  if (compiled->stacking == STACKING_UNKNOWN) {
    const size_t failures = memory_failures();
    const bool safe = rows_are_independent(&compiled->program, &job->seat->launcher, key);
    if (memory_failures() == failures) compiled->stacking = safe ? STACKING_SAFE : STACKING_UNSAFE;
  }
  return job->seat->ticket->id &&
         (compiled->stacking == STACKING_SAFE || job->parts->cached->suits_ragged_batches);
}

pipeline_status_t job_run(job_t *job, pipeline_error_t *error) {
  model_t *model = job->model;
  seat_t *seat = job->seat;
  run_t run; /* Too large to clear for each run. */
  run.job = job;
  run.shares = may_share(job);
  job->branch = 0;
  trace_begin(TRACE_MODEL, model->name);
  if (is_counted(job)) {
    ++*(compiled_model_is_resident(model->compiled) ? &model->hits : &model->misses);
    pool_note_use(model->compiled->weights);
  }
  batch_init(&run.alone, job);
  pipeline_status_t status = batch_plan(&run.alone, error);
  if (!status && !(may_branch(&run) && run_on_branch(&run, &status, error))) {
    const double waited = seat->waited_seconds;
    seat_join(seat, job->reads);
    status = memory_claim(seat, check, take_and_run, &run, error);
    if (is_memory_shortage(status)) status = name_input(job, status, error);
    model->waited_microseconds += (uint64_t)((seat->waited_seconds - waited) * 1e6);
    memory_released(seat);
  }
  if (!status) job->lane = run.lease.lane->index;
  batch_clear(&run.alone);
  trace_end();
  return status;
}
