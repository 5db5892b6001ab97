/* Runs a model over groups of items. Small groups go in one ragged batch where the device gains by
 * that. A run is on a borrowed lane if others, or another branch, can be queued before its results
 * are needed. */
#include "base/trace.h"
#include "engine/plan/ragged_batch.h"
#include "pipeline/run/tensors.h"
#include "pipeline/steps/model/lane_balance.h"
#include "pipeline/steps/model/model_group.h"

/* A group's share of a run. */
typedef struct part {
  const group_t *group;
  int32_t first; /* The first of the part's `count` rows of the group. */
  int32_t count;
  const plan_t *plan;
  /* By the step's outputs: the shape of one row, and the address of the group's first. */
  tensor_cell_t *results;
} part_t;

/* The runs of one group, or the one run of a ragged batch. */
typedef struct job {
  request_t *request;
  const step_t *step;
  const model_step_settings_t *settings;
  uint64_t wanted;
  lane_set_t avoided; /* The lanes that its next run must not borrow. */
  part_t parts[RAGGED_PARTS];
  size_t part_count;
  bool has_results;   /* Whether the parts' results have been given their edges. */
  lane_set_t writers; /* The borrowed lane that it has run on, if any. */
} job_t;

static bool is_wanted(const job_t *job, size_t output) {
  return job->wanted >> model_step_result(job->step, output) & 1;
}

static const plan_port_t *result_port(const job_t *job, const part_t *part, size_t output) {
  return &part->plan->results[model_step_result(job->step, output)];
}

static pipeline_status_t describe_result(const job_t *job, part_t *part, size_t index,
                                         pipeline_error_t *error) {
  const bool batched = part->group->batched;
  const plan_port_t *port = result_port(job, part, index);
  const int32_t count = batched ? part->plan->key.shapes[0].dims[0] : 1;
  tensor_cell_t *result = &part->results[index];
  shape_t shape = port->view.shape;
  bool has_batch_axis =
      shape.rank > (job->step->outputs[index].argmax_of != NULL) && shape.dims[0] == count;
  if (batched) shape.dims[0] = 1;
  if (batched && (!has_batch_axis || (job->has_results && !shape_equal(&shape, &result->shape)))) {
    return error_set(error, PIPELINE_BAD_MODEL,
                     "model '%s' gives '%s' as %s for a batch of %d, so its first axis is not the "
                     "batch; give the step 'batch: 1'",
                     job->step->model->name, job->step->outputs[index].port,
                     shape_text(&port->view.shape).text, count);
  }
  if (job->has_results) return PIPELINE_OK;
  const dtype_t dtype = dtype_is_float(port->view.dtype) ? DTYPE_F32 : port->view.dtype;
  *result = (tensor_cell_t){dtype, shape, .classes = port->classes};
  return PIPELINE_OK;
}

/* A quota counts scratch only while a run is queued, so it must have room for every lane's. */
static bool claim_borrowed_lane(job_t *job, model_run_t *run) {
  const size_t quota = run->model->options.quota_bytes;
  if (job->avoided == ALL_LANES ||
      (quota &&
       run->model->compiled->weight_bytes + LANE_COUNT * run->claim.scratch_bytes > quota)) {
    return false;
  }
  lane_t *borrowed = claim_aside(&run->claim, run->lane, job->avoided);
  if (!borrowed) return false;
  run->lane = borrowed;
  run->claimed = true;
  job->writers = 1U << borrowed->index;
  return true;
}

static size_t result_bytes(const part_t *part, size_t index) {
  const tensor_cell_t *row = &part->results[index];
  return edge_size(part->group->rows * tensor_bytes(row->dtype, &row->shape));
}

/* A whole group's results are taken with its first batch, so that an item's rows lie together. */
static pipeline_status_t claim_memory(job_t *job, model_run_t *run, pipeline_error_t *error) {
  const size_t count = job->step->output_count * job->part_count;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < count && !status; i++) {
    part_t *part = &job->parts[i % job->part_count];
    const size_t index = i / job->part_count;
    if (!is_wanted(job, index)) continue;
    status = describe_result(job, part, index, error);
    if (!status && !job->has_results) run->claim.edge_bytes += result_bytes(part, index);
  }
  if (!status && !claim_borrowed_lane(job, run)) status = model_claim(run, error);
  for (size_t i = 0; i < count && !status && !job->has_results; i++) {
    part_t *part = &job->parts[i % job->part_count];
    const size_t index = i / job->part_count;
    if (!is_wanted(job, index)) continue;
    status = edges_take(&job->request->lane->edges, result_bytes(part, index),
                        (void **)&part->results[index].device, error);
  }
  if (status != PIPELINE_OK) return status;
  job->has_results = true;
  job->avoided = ALL_LANES & ~job->writers;
  job->request->records[job->step->position].lanes |= 1U << run->lane->index;
  return PIPELINE_OK;
}

static void prefetch_next_model(const job_t *job) {
  const definition_t *definition = job->request->definition;
  for (size_t position = job->step->position + 1; position < definition->step_count; position++) {
    const model_t *next = definition->steps[position]->model;
    if (!next || !request_needs_step(job->request, position)) continue;
    compiled_model_prefetch(next->compiled);
    return;
  }
}

static tensor_cell_t result_rows(const part_t *part, size_t index, int32_t first, int32_t count) {
  tensor_cell_t rows = part->results[index];
  rows.device = (const char *)rows.device + first * tensor_bytes(rows.dtype, &rows.shape);
  if (part->group->batched) rows.shape.dims[0] = count;
  return rows;
}

static pipeline_status_t copy_results(const job_t *job, size_t index, lane_t *lane,
                                      pipeline_error_t *error) {
  kernel_t copies[RAGGED_PARTS];
  for (size_t i = 0; i < job->part_count; i++) {
    const part_t *part = &job->parts[i];
    const tensor_cell_t rows = result_rows(part, index, part->first, part->count);
    const view_t to = view_dense((void *)rows.device, rows.dtype, &rows.shape);
    view_t from = plan_view(result_port(job, part, index), pool_region_address(lane->scratch));
    from.shape = to.shape; /* Without the rows that fill up a fixed batch. */
    copies[i] = kernel_copy(&to, &from);
  }
  return kernels_launch(&lane->launcher, copies, job->part_count, error);
}

static pipeline_status_t feed(const job_t *job, lane_t *lane, pipeline_error_t *error) {
  const part_t *end = job->parts + job->part_count;
  int64_t rows = 0;
  for (const part_t *part = job->parts; part < end; part++) rows += part->count;
  trace_begin_format(TRACE_BATCH, "batch of %lld", (long long)rows);
  feeder_t feeder = {lane};
  pipeline_status_t status = PIPELINE_OK;
  for (const part_t *part = job->parts; part < end; part++) {
    for (size_t i = 0; i < job->step->input_count && !status; i++) {
      const view_t to = plan_view(&part->plan->inputs[i], pool_region_address(lane->scratch));
      status = feeder_write(&feeder, part->group, i, part->first, part->count, &to, error);
    }
  }
  if (!status) status = feeder_finish(&feeder, error);
  trace_end();
  return status;
}

/* Queues one run: its inputs, the model and the copies of its results. If `batch` is NULL, `run`'s
 * own plan is launched. */
static pipeline_status_t queue_run(job_t *job, model_run_t *run, const ragged_batch_t *batch,
                                   pipeline_error_t *error) {
  pipeline_status_t status = claim_memory(job, run, error);
  lane_t *lane = run->lane;
  if (!status) status = feed(job, lane, error);
  if (status != PIPELINE_OK) return status;
  status =
      batch ? ragged_batch_launch(batch, &lane->launcher, pool_region_address(lane->scratch), error)
            : model_launch(run, error);
  for (size_t i = 0; i < job->step->output_count && !status; i++) {
    if (is_wanted(job, i)) status = copy_results(job, i, lane, error);
  }
  if (status != PIPELINE_OK) return status;
  run->model->runs++;
  /* A prefetch may wait for an eviction, which must not hold up a borrowed lane. */
  const part_t *part = job->parts;
  if (part->first + part->count == part->group->rows && !lane->borrower) prefetch_next_model(job);
  return PIPELINE_OK;
}

typedef struct inputs {
  shape_t shapes[MAX_PORTS];
  view_t values[MAX_PORTS];
  plan_key_t key;
} inputs_t;

static pipeline_status_t describe_inputs(const job_t *job, const part_t *part, inputs_t *inputs,
                                         pipeline_error_t *error) {
  const group_t *group = part->group;
  request_t *request = job->request;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < job->step->input_count && !status; i++) {
    tensor_cell_t *tensor = group_input(group, group->items[0], i);
    shape_t *shape = &inputs->shapes[i];
    view_t *values = &inputs->values[i];
    *shape = tensor->shape;
    if (group->batched) shape->dims[0] = (int32_t)max_int(part->count, job->settings->fixed_batch);
    if (!plan_needs_values(job->step->model->graph, i, shape)) continue;
    status = tensor_view(request->lane, tensor, values, error);
    tensor_cell_t copy = {tensor->dtype, tensor->shape, values->data, tensor->host};
    tensor = &copy;
    if (!status) status = tensors_fetch(request->lane, &request->arena, &tensor, 1, error);
    values->data = (void *)copy.host;
  }
  inputs->key = (plan_key_t){job->wanted, inputs->shapes, inputs->values};
  return status;
}

/* Begins a run with the plan for the first part. */
static pipeline_status_t begin_run(job_t *job, model_run_t *run, pipeline_error_t *error) {
  inputs_t inputs;
  pipeline_status_t status = describe_inputs(job, job->parts, &inputs, error);
  if (!status) status = model_plan(job->step->model, job->request->lane, &inputs.key, run, error);
  if (!status) job->parts->plan = run->plan;
  return status;
}

static pipeline_status_t take_plan(job_t *job, const part_t *part, cached_plan_t **out,
                                   pipeline_error_t *error) {
  const model_t *model = job->step->model;
  inputs_t inputs;
  pipeline_status_t status = describe_inputs(job, part, &inputs, error);
  if (!status) {
    status = plan_cache_take(&model->compiled->plans, job->request->lane, &inputs.key, out, error);
  }
  return status ? error_prefix(error, status, "model '%s'", model->name) : status;
}

static pipeline_status_t queue_ragged_batch(job_t *job, model_run_t *run,
                                            cached_plan_t *const *cached, pipeline_error_t *error) {
  const plan_t *plans[RAGGED_PARTS];
  for (size_t i = 0; i < job->part_count; i++) plans[i] = &cached[i]->plan;
  ragged_batch_t batch;
  pipeline_status_t status =
      ragged_batch_build(run->model->graph, plans, job->part_count, &batch, error);
  for (size_t i = 0; i < job->part_count; i++) job->parts[i].plan = &batch.parts[i];
  run->claim.scratch_bytes = batch.scratch_bytes;
  if (!status) status = queue_run(job, run, &batch, error);
  for (size_t i = 0; i < job->part_count; i++) job->parts[i].plan = NULL;
  ragged_batch_clear(&batch);
  return status;
}

/* Runs all the parts as one. If a plan does not suit that, or the batch does not fit, it succeeds
 * with nothing run, and the job has no results. */
static pipeline_status_t try_ragged_batch(job_t *job, pipeline_error_t *error) {
  model_run_t run;
  pipeline_status_t status = begin_run(job, &run, error);
  if (status != PIPELINE_OK) return status;
  cached_plan_t *cached[RAGGED_PARTS] = {run.cached};
  size_t taken = 1;
  while (!status && cached[taken - 1]->suits_ragged_batches && taken < job->part_count) {
    status = take_plan(job, &job->parts[taken], &cached[taken], error);
    taken += !status;
  }
  if (!status && cached[taken - 1]->suits_ragged_batches) {
    status = queue_ragged_batch(job, &run, cached, error);
  }
  while (--taken) plan_cache_give_back(&run.model->compiled->plans, cached[taken]);
  model_end(&run);
  return is_memory_shortage(status) && !job->has_results ? PIPELINE_OK : status;
}

static pipeline_status_t run_one_batch(job_t *job, pipeline_error_t *error) {
  model_run_t run;
  pipeline_status_t status = begin_run(job, &run, error);
  if (status != PIPELINE_OK) return status;
  status = queue_run(job, &run, NULL, error);
  model_end(&run);
  return status;
}

static int32_t largest_batch(const job_t *job, const group_t *group) {
  const model_step_settings_t *settings = job->settings;
  if (settings->fixed_batch) return settings->fixed_batch;
  const int64_t row_elements = 1 + group->elements / group->rows;
  const int64_t efficient = job->request->lane->launcher.backend->batch_elements / row_elements;
  return settings->batch ? settings->batch : (int32_t)max_int(efficient, 1);
}

/* Runs the job's one group in batches of even size. A batch that does not fit in memory is
 * halved. */
static pipeline_status_t run_in_batches(job_t *job, pipeline_error_t *error) {
  part_t *part = job->parts;
  int32_t limit = largest_batch(job, part->group);
  for (int32_t left; (left = part->group->rows - part->first);) {
    part->count = (int32_t)divide_up(left, divide_up(left, limit));
    pipeline_status_t status = run_one_batch(job, error);
    if (is_memory_shortage(status) && part->count > 1) {
      limit = part->count / 2;
    } else if (status != PIPELINE_OK) {
      return status;
    } else {
      part->first += part->count;
    }
  }
  return PIPELINE_OK;
}

static pipeline_status_t deal_out(const job_t *job, const part_t *part, pipeline_error_t *error) {
  const step_t *step = job->step;
  const group_t *group = part->group;
  int32_t first = 0;
  for (size_t k = 0; k < group->count; first += group_rows_of(group, group->items[k++])) {
    const size_t item = group->items[k];
    for (size_t i = 0; i < step->output_count; i++) {
      if (!is_wanted(job, i)) continue;
      tensor_cell_t rows = result_rows(part, i, first, group_rows_of(group, item));
      rows.writers = job->writers;
      for (size_t input = 0; input < step->input_count && !rows.frame.view.pixels; input++) {
        rows.frame = group_input(group, item, input)->frame;
      }
      cell_t *cell = request_cell(job->request, &step->outputs[i], step->scope, item);
      pipeline_status_t status = tensor_store(job->request, &rows, cell, error);
      if (status != PIPELINE_OK) return status;
    }
  }
  return PIPELINE_OK;
}

/* Runs `*count` groups as one ragged batch or, where that cannot be, only the first of them, and
 * then sets `*count` to 1. */
static pipeline_status_t run_groups(job_t *job, const group_t *groups, size_t *count,
                                    pipeline_error_t *error) {
  for (size_t i = 0; i == 0 || i < *count; i++) {
    tensor_cell_t *results =
        arena_zeroed(&job->request->arena, job->step->output_count, sizeof *results);
    if (!results) return error_no_memory(error);
    job->parts[i] = (part_t){&groups[i], .count = groups[i].rows, .results = results};
  }
  job->part_count = *count;
  pipeline_status_t status = *count > 1 ? try_ragged_batch(job, error) : PIPELINE_OK;
  if (!status && !job->has_results) {
    job->part_count = *count = 1;
    status = run_in_batches(job, error);
  }
  for (size_t i = 0; i < *count && !status; i++) status = deal_out(job, &job->parts[i], error);
  return status;
}

/* How many groups, from the first, to run as one. */
static size_t ragged_batch_size(const job_t *job, const group_t *groups, size_t count) {
  const model_step_settings_t *settings = job->settings;
  int64_t elements = job->request->lane->launcher.backend->ragged_elements;
  int64_t rows = settings->batch ? settings->batch : INT32_MAX;
  size_t size = 0;
  for (; size < count && groups[size].batched && !settings->fixed_batch; size++) {
    if ((elements -= groups[size].elements) < 0 || (rows -= groups[size].rows) < 0) break;
  }
  return size ? size : 1;
}

/* The lanes with work that the step does not have to wait for. */
static lane_set_t other_branches(const step_batch_t *batch) {
  lane_set_t others = batch->request->lane->branches;
  for (size_t i = 0; i < batch->step->input_count; i++) {
    others &= ~step_batch_input(batch, i, 0)->tensor->writers;
  }
  return others;
}

/* Each run goes to the lane that has least of the step's work, so that they end together. The
 * request's own lane, whose scratch is the likeliest to be large, takes the first, unless another
 * branch will want it. */
pipeline_status_t model_step_run(const step_batch_t *batch, pipeline_error_t *error) {
  request_t *request = batch->request;
  const step_t *step = batch->step;
  size_t order[CHUNK_ITEMS];
  group_t groups[CHUNK_ITEMS];
  size_t count = 0;
  pipeline_status_t status = groups_divide(batch, order, groups, &count, error);
  if (status != PIPELINE_OK) return status;
  const model_step_settings_t *settings = batch->settings;
  const uint64_t wanted = model_step_wanted(step, &request->options->demand);
  lane_balance_t balance =
      lane_balance_begin(request->lane, !step->forks, settings->lanes, other_branches(batch));
  if (step->forks || (settings->lanes > 1 && count > 1)) lane_fork(request->lane);
  size_t most_parts = RAGGED_PARTS;
  for (size_t done = 0; done < count && !status;) {
    const lane_set_t avoided = lane_balance_avoided(&balance);
    job_t job = {request, step, settings, wanted, avoided};
    const size_t offered =
        ragged_batch_size(&job, groups + done, min_int(count - done, most_parts));
    size_t ran = offered;
    status = run_groups(&job, groups + done, &ran, error);
    if (ran < offered) most_parts = 1; /* What spoiled this batch would spoil the next. */
    int64_t elements = 0;
    for (size_t i = 0; i < ran; i++) elements += groups[done++].elements;
    lane_balance_note(&balance, avoided, job.writers, elements);
  }
  return status;
}
