/* Runs a model over groups of items. Small groups go in one ragged batch where the device gains by
 * that. A run is on a branch if others, or another step's, can be queued before its results are
 * needed. */
#include "engine/model/flow_run.h"
#include "pipeline/run/tensors.h"
#include "pipeline/steps/model/branch_balance.h"
#include "pipeline/steps/model/model_group.h"

/* The rows of a group that are in one run. */
typedef struct slice {
  const group_t *group;
  int32_t first;
  int32_t count;
  /* By the step's outputs: the shape of one row, and the address of the group's first. */
  tensor_cell_t *results;
} slice_t;

/* The runs of one group, or the one run of a ragged batch. Each slice is the part of `job` that has
 * its index. */
typedef struct turn {
  request_t *request;
  const step_t *step;
  const model_step_settings_t *settings;
  const result_set_t *wanted;
  job_t job;
  slice_t slices[RAGGED_PARTS];
  bool has_results; /* Whether the slices' results have been given their edges. */
  bool needs_flow;  /* Whether a plan has stopped early, so that each item must run by itself. */
  branch_set_t writers;
  shape_t *shapes; /* Room for a plan's key. */
  view_t *values;
} turn_t;

static bool is_wanted(const turn_t *turn, size_t output) {
  return result_set_has(turn->wanted, model_step_result(turn->step, output));
}

/* ---- Plans ----------------------------------------------------------------------------------- */

static pipeline_status_t take_plan(turn_t *turn, size_t part, pipeline_error_t *error) {
  const slice_t *slice = &turn->slices[part];
  const group_t *group = slice->group;
  request_t *request = turn->request;
  shape_t *shapes = turn->shapes;
  view_t *values = turn->values;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < turn->step->input_count && !status; i++) {
    tensor_cell_t *tensor = group_input(group, group->items[0], i);
    shapes[i] = tensor->shape;
    if (group->batched) {
      shapes[i].dims[0] = (int32_t)max_int(slice->count, turn->settings->fixed_batch);
    }
    if (!plan_needs_values(turn->step->model->graph, i, &shapes[i])) continue;
    status = tensor_view(request->seat, tensor, &values[i], error);
    tensor_cell_t copy = {tensor->dtype, tensor->shape, values[i].data, tensor->host};
    tensor = &copy;
    if (!status) status = tensors_fetch(request->seat, &request->arena, &tensor, 1, error);
    values[i].data = (void *)copy.host;
  }
  const plan_key_t key = {*turn->wanted, shapes, values,
                          .in_company = model_step_in_company(turn->step, group->rows)};
  turn->job.parts[part] = (job_part_t){.context = slice};
  return status ? status
                : model_take_plan(turn->step->model, request->seat, &key,
                                  &turn->job.parts[part].cached, error);
}

static void give_back_plans(turn_t *turn) {
  for (job_part_t *part = turn->job.parts; part < turn->job.parts + turn->job.part_count; part++) {
    plan_cache_give_back(part->cached);
    part->cached = NULL;
  }
}

/* ---- Results --------------------------------------------------------------------------------- */

static pipeline_status_t describe_result(const turn_t *turn, size_t part, size_t output,
                                         pipeline_error_t *error) {
  const plan_t *plan = &turn->job.parts[part].cached->plan;
  const bool batched = turn->slices[part].group->batched;
  const plan_port_t *port = &plan->results[model_step_result(turn->step, output)];
  const int32_t count = batched ? plan->key.shapes[0].dims[0] : 1;
  tensor_cell_t *result = &turn->slices[part].results[output];
  shape_t shape = port->view.shape;
  const bool has_batch_axis =
      shape.rank > (turn->step->outputs[output].argmax_of != NULL) && shape.dims[0] == count;
  if (batched) shape.dims[0] = 1;
  if (batched && (!has_batch_axis || (turn->has_results && !shape_equal(&shape, &result->shape)))) {
    return error_set(error, PIPELINE_BAD_MODEL,
                     "model '%s' gives '%s' as %s for a batch of %d, so its first axis is not the "
                     "batch; give the step 'batch: 1'",
                     turn->step->model->name, turn->step->outputs[output].port,
                     shape_text(&port->view.shape).text, count);
  }
  if (turn->has_results) return PIPELINE_OK;
  const dtype_t dtype = dtype_is_float(port->view.dtype) ? DTYPE_F32 : port->view.dtype;
  *result = (tensor_cell_t){dtype, shape, .classes = port->classes};
  return PIPELINE_OK;
}

static size_t result_bytes(const slice_t *slice, size_t output) {
  const tensor_cell_t *row = &slice->results[output];
  return edge_size(slice->group->rows * tensor_bytes(row->dtype, &row->shape));
}

static tensor_cell_t result_rows(const slice_t *slice, size_t output, int32_t first,
                                 int32_t count) {
  tensor_cell_t rows = slice->results[output];
  rows.device = (const char *)rows.device + first * tensor_bytes(rows.dtype, &rows.shape);
  if (slice->group->batched) rows.shape.dims[0] = count;
  return rows;
}

/* A whole group's results are taken with its first batch, so that an item's rows lie together.
 * Those of one output lie together too, so that they reach the host in one copy. */
static pipeline_status_t claim_result_edges(turn_t *turn, pipeline_error_t *error) {
  const size_t parts = turn->job.part_count;
  const size_t count = turn->step->output_count * parts;
  pipeline_status_t status = PIPELINE_OK;
  size_t bytes = 0;
  for (size_t i = 0; i < count && !status; i++) {
    if (!is_wanted(turn, i / parts)) continue;
    status = describe_result(turn, i % parts, i / parts, error);
    bytes += result_bytes(&turn->slices[i % parts], i / parts);
  }
  if (status || turn->has_results) return status;
  char *next = NULL;
  status = job_check_fits(&turn->job, bytes, 0, error);
  if (!status) status = claim_edge(turn->request->seat, bytes, (void **)&next, error);
  for (size_t i = 0; i < count && !status; i++) {
    if (!is_wanted(turn, i / parts)) continue;
    turn->slices[i % parts].results[i / parts].device = next;
    next += result_bytes(&turn->slices[i % parts], i / parts);
  }
  turn->has_results = !status;
  return status;
}

static pipeline_status_t point_at_results(turn_t *turn, size_t part, pipeline_error_t *error) {
  const slice_t *slice = &turn->slices[part];
  const step_t *step = turn->step;
  view_t *views =
      arena_take(&turn->request->arena, step_named_outputs(step) * OUTPUT_FORMS * sizeof *views);
  if (!views) return error_no_memory(error);
  for (size_t i = 0; i < step->output_count; i++) {
    if (!is_wanted(turn, i)) continue;
    const tensor_cell_t rows = result_rows(slice, i, slice->first, slice->count);
    views[model_step_result(step, i)] = view_dense((void *)rows.device, rows.dtype, &rows.shape);
  }
  turn->job.parts[part].results = views;
  return PIPELINE_OK;
}

static pipeline_status_t deal_out(const turn_t *turn, const slice_t *slice,
                                  pipeline_error_t *error) {
  const step_t *step = turn->step;
  const group_t *group = slice->group;
  int32_t first = 0;
  for (size_t k = 0; k < group->count; first += group_rows_of(group, group->items[k++])) {
    const size_t item = group->items[k];
    for (size_t i = 0; i < step->output_count; i++) {
      if (!is_wanted(turn, i)) continue;
      tensor_cell_t rows = result_rows(slice, i, first, group_rows_of(group, item));
      rows.writers = turn->writers;
      for (size_t input = 0; input < step->input_count && !rows.frame.view.pixels; input++) {
        rows.frame = group_input(group, item, input)->frame;
      }
      cell_t *cell = request_cell(turn->request, &step->outputs[i], step->scope, item);
      pipeline_status_t status = tensor_store(turn->request, &rows, cell, error);
      if (status != PIPELINE_OK) return status;
    }
  }
  return PIPELINE_OK;
}

/* ---- Runs ------------------------------------------------------------------------------------ */

static pipeline_status_t feed(const job_part_t *part, size_t input, const view_t *to,
                              feeder_t *feeder, pipeline_error_t *error) {
  const slice_t *slice = part->context;
  return group_feed(slice->group, input, slice->first, slice->count, to, feeder, error);
}

/* Runs the slices, whose plans have been taken. Later runs of the turn stay on the same branch. */
static pipeline_status_t run_slices(turn_t *turn, pipeline_error_t *error) {
  job_t *job = &turn->job;
  pipeline_status_t status = claim_result_edges(turn, error);
  for (size_t i = 0; i < job->part_count && !status; i++) status = point_at_results(turn, i, error);
  if (!status) status = job_run(job, error);
  if (status != PIPELINE_OK) return status;
  job->allowed = job->branch ? 1U << job->branch : 0;
  turn->writers |= job->allowed;
  turn->request->records[turn->step->position].lanes |= 1U << job->lane;
  return PIPELINE_OK;
}

/* Runs all the slices as one. If a plan does not suit that, or the batch does not fit, it succeeds
 * with nothing run, and the turn has no results. */
static pipeline_status_t try_ragged_batch(turn_t *turn, pipeline_error_t *error) {
  edges_t *edges = &turn->request->seat->edges;
  const size_t top = edges->top;
  const size_t claimed = edges->claimed;
  pipeline_status_t status = PIPELINE_OK;
  bool suits = true;
  for (size_t i = 0; i < turn->job.part_count && suits; i++) {
    status = take_plan(turn, i, error);
    suits = !status && turn->job.parts[i].cached->suits_ragged_batches;
  }
  if (suits) status = run_slices(turn, error);
  give_back_plans(turn);
  if (!is_memory_shortage(status)) return status;
  turn->has_results = false;
  edges->top = top;
  return edges_set_claim(edges, claimed, error);
}

static int32_t largest_batch(const turn_t *turn, const group_t *group) {
  const model_step_settings_t *settings = turn->settings;
  if (settings->fixed_batch) return settings->fixed_batch;
  const int64_t row_elements = 1 + group->elements / group->rows;
  const int64_t efficient = turn->request->seat->launcher.backend->batch_elements / row_elements;
  return settings->batch ? settings->batch : (int32_t)max_int(efficient, 1);
}

/* A batch that does not fit is halved. */
static pipeline_status_t run_in_batches(turn_t *turn, pipeline_error_t *error) {
  slice_t *slice = turn->slices;
  int32_t limit = largest_batch(turn, slice->group);
  for (int32_t left; (left = slice->group->rows - slice->first);) {
    slice->count = (int32_t)even_part(left, limit);
    pipeline_status_t status = take_plan(turn, 0, error);
    turn->needs_flow = !status && turn->job.parts->cached->plan.stops_early;
    if (!status && !turn->needs_flow) status = run_slices(turn, error);
    give_back_plans(turn);
    if (turn->needs_flow) break;
    if (is_memory_shortage(status) && slice->count > 1) {
      limit = slice->count / 2;
    } else if (status != PIPELINE_OK) {
      return status;
    } else {
      slice->first += slice->count;
    }
  }
  return PIPELINE_OK;
}

static pipeline_status_t end_flow(void *context, job_t *job, pipeline_error_t *error) {
  turn_t *turn = context;
  turn->job = *job;
  const pipeline_status_t status = run_slices(turn, error);
  return status ? status : deal_out(turn, turn->slices, error);
}

/* For a model whose shapes or path depend on data, and so may differ for each item. */
static pipeline_status_t run_each_as_flow(const turn_t *whole, pipeline_error_t *error) {
  const group_t *group = whole->slices->group;
  seat_t *seat = whole->request->seat;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t k = 0; k < group->count && !status; k++) {
    const group_t alone = {group->batch, &group->items[k], 1, .rows = 1};
    turn_t turn = {whole->request, whole->step, whole->settings, whole->wanted,
                   .slices = {{&alone, .count = 1, .results = whole->slices->results}}};
    for (size_t i = 0; i < turn.step->input_count && !status; i++) {
      status = tensor_view(seat, group_input(group, group->items[k], i), &whole->values[i], error);
    }
    if (!status) {
      status = flow_run(turn.step->model, seat, turn.wanted, whole->values, end_flow, &turn, error);
    }
  }
  return status;
}

static branch_set_t writers_of(const group_t *group) {
  branch_set_t writers = 0;
  for (size_t k = 0; k < group->count; k++) {
    for (size_t i = 0; i < group->batch->step->input_count; i++) {
      writers |= group_input(group, group->items[k], i)->writers;
    }
  }
  return writers;
}

/* Runs `*count` groups as one ragged batch or, where that cannot be, only the first of them, and
 * then sets `*count` to 1. */
static pipeline_status_t run_groups(turn_t *turn, const group_t *groups, size_t *count,
                                    pipeline_error_t *error) {
  for (size_t i = 0; i == 0 || i < *count; i++) {
    tensor_cell_t *results =
        arena_zeroed(&turn->request->arena, turn->step->output_count, sizeof *results);
    if (!results) return error_no_memory(error);
    turn->slices[i] = (slice_t){&groups[i], .count = groups[i].rows, .results = results};
    turn->job.reads |= writers_of(&groups[i]);
  }
  turn->job.part_count = *count;
  pipeline_status_t status = *count > 1 ? try_ragged_batch(turn, error) : PIPELINE_OK;
  if (!status && !turn->has_results) {
    turn->job.part_count = *count = 1;
    status = run_in_batches(turn, error);
  }
  if (turn->needs_flow) return run_each_as_flow(turn, error);
  for (size_t i = 0; i < *count && !status; i++) status = deal_out(turn, &turn->slices[i], error);
  return status;
}

/* How many groups, from the first, to run as one. */
static size_t ragged_batch_size(const turn_t *turn, const group_t *groups, size_t count) {
  const model_step_settings_t *settings = turn->settings;
  int64_t elements = turn->request->seat->launcher.backend->ragged_elements;
  int64_t rows = settings->batch ? settings->batch : INT32_MAX;
  size_t size = 0;
  for (; size < count && groups[size].batched && !settings->fixed_batch; size++) {
    if ((elements -= groups[size].elements) < 0 || (rows -= groups[size].rows) < 0) break;
  }
  return size ? size : 1;
}

/* The branches with work that the step does not have to wait for. */
static branch_set_t other_branches(const step_batch_t *batch) {
  branch_set_t others = batch->request->seat->unjoined;
  for (size_t i = 0; i < batch->step->input_count; i++) {
    others &= ~step_batch_input(batch, i, 0)->tensor->writers;
  }
  return others;
}

/* This step's weights are held meanwhile, since its runs are still on the device. */
static void prefetch_next_model(const request_t *request, const step_t *step) {
  const definition_t *definition = request->definition;
  for (size_t position = step->position + 1; position < definition->step_count; position++) {
    const model_t *next = definition->steps[position]->model;
    if (!next || !request_needs_step(request, position)) continue;
    if (compiled_model_is_resident(next->compiled) || memory_is_awaited(request->seat->seats)) {
      return;
    }
    pool_hold(step->model->compiled->weights);
    compiled_model_prefetch(next->compiled);
    pool_let_go(step->model->compiled->weights);
    memory_released(request->seat);
    return;
  }
}

/* Each run goes to the branch that has least of the step's work, so that they end together. The
 * main stream, whose lane's scratch is the likeliest to be large, takes the first, unless another
 * step will want it. */
pipeline_status_t model_step_run(const step_batch_t *batch, pipeline_error_t *error) {
  request_t *request = batch->request;
  seat_t *seat = request->seat;
  const step_t *step = batch->step;
  size_t order[CHUNK_ITEMS];
  group_t groups[CHUNK_ITEMS];
  size_t count = 0;
  pipeline_status_t status = groups_divide(batch, order, groups, &count, error);
  if (status != PIPELINE_OK) return status;
  const model_step_settings_t *settings = batch->settings;
  const result_set_t wanted = model_step_wanted(step, &request->options->demand);
  shape_t *shapes = arena_take(&request->arena, step->input_count * sizeof *shapes);
  view_t *values = arena_take(&request->arena, step->input_count * sizeof *values);
  if (!shapes || !values) return error_no_memory(error);
  branch_balance_t balance = branch_balance_begin(seat->launcher.backend, !step->forks,
                                                  settings->lanes, other_branches(batch));
  if (step->forks || (settings->lanes > 1 && count > 1)) seat_fork(seat);
  size_t most_parts = RAGGED_PARTS;
  for (size_t done = 0; done < count && !status;) {
    const branch_set_t allowed = branch_balance_allowed(&balance);
    turn_t turn = {request,
                   step,
                   settings,
                   &wanted,
                   {step->model, seat, feed, .max_rows = settings->batch, .allowed = allowed},
                   .shapes = shapes,
                   .values = values};
    const size_t offered =
        ragged_batch_size(&turn, groups + done, min_int(count - done, most_parts));
    size_t ran = offered;
    status = run_groups(&turn, groups + done, &ran, error);
    if (ran < offered) most_parts = 1; /* What spoiled this batch would spoil the next. */
    int64_t elements = 0;
    for (size_t i = 0; i < ran; i++) elements += groups[done++].elements;
    branch_balance_note(&balance, allowed, turn.job.branch, elements);
  }
  if (!status) prefetch_next_model(request, step);
  return status;
}
