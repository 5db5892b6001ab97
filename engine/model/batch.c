#include "engine/model/batch.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/numbers.h"

/* A batch of several requests may be this many times the size that suits one, since no request
 * waits for it to fill. A ragged one may not: it would take twice the scratch, and be no faster. */
enum { SHARED_GROWTH = 2 };

static const graph_t *graph_of(const batch_t *batch) {
  return batch->jobs[0]->model->graph;
}

static const backend_t *backend_of(const job_t *job) {
  return job->seat->launcher.backend;
}

static int32_t rows_of(const graph_t *graph, const plan_key_t *key) {
  return graph->input_count && key->shapes && key->shapes[0].rank ? key->shapes[0].dims[0] : 1;
}

int64_t job_rows(const job_t *job) {
  int64_t rows = 0;
  for (size_t i = 0; i < job->part_count; i++) {
    rows += rows_of(job->model->graph, &job->parts[i].cached->plan.key);
  }
  return rows;
}

static int64_t elements_of(const job_t *job) {
  int64_t elements = 0;
  for (const job_part_t *part = job->parts; part < job->parts + job->part_count; part++) {
    for (size_t i = 0; i < part->cached->plan.input_count; i++) {
      elements += shape_elements(&part->cached->plan.inputs[i].view.shape);
    }
  }
  return elements;
}

static int64_t max_rows_of(const job_t *job) {
  const int32_t configured = job->model->options.batching.max_rows;
  return min_int(configured ? configured : INT32_MAX, job->max_rows ? job->max_rows : INT32_MAX);
}

int64_t batch_full_rows(const job_t *job) {
  const int64_t jobs =
      SHARED_GROWTH * backend_of(job)->batch_elements / max_int(elements_of(job), 1);
  return min_int(max_rows_of(job), job_rows(job) * clamp_int(jobs, 1, BATCH_JOB_LIMIT));
}

/* ---- Gathering ------------------------------------------------------------------------------- */

static bool can_stack(const graph_t *graph, const plan_key_t *a, const plan_key_t *b) {
  for (size_t i = 0; i < graph->input_count; i++) {
    shape_t shape = a->shapes[i];
    if (!shape.rank || shape.dims[0] != rows_of(graph, a) ||
        b->shapes[i].dims[0] != rows_of(graph, b)) {
      return false;
    }
    shape.dims[0] = b->shapes[i].dims[0];
    if (!shape_equal(&shape, &b->shapes[i])) return false;
  }
  return rows_of(graph, a) && rows_of(graph, b);
}

/* Returns false if the part needs a stack of its own, and there are too many. */
static bool place(batch_t *batch, const job_t *job, const job_part_t *part, bool may_stack) {
  const graph_t *graph = job->model->graph;
  const plan_key_t *key = &part->cached->plan.key;
  row_stack_t *stack = batch->stacks;
  const row_stack_t *end = batch->stacks + batch->stack_count;
  while (stack < end && !(may_stack && can_stack(graph, &stack->first->plan.key, key))) stack++;
  if (stack == batch->stacks + RAGGED_PARTS) return false;
  if (stack == end) batch->stacks[batch->stack_count++] = (row_stack_t){part->cached};
  stack->several = stack != end;
  batch->parts[batch->part_count++] =
      (placed_part_t){job, part, (int32_t)(stack - batch->stacks), stack->rows};
  stack->rows += rows_of(graph, key);
  return true;
}

static void count_in(batch_t *batch, job_t *job) {
  batch->jobs[batch->job_count++] = job;
  batch->rows += job_rows(job);
  batch->elements += elements_of(job);
  batch->max_rows = min_int(batch->max_rows, max_rows_of(job));
}

void batch_init(batch_t *batch, job_t *job) {
  batch->job_count = batch->part_count = batch->stack_count = 0;
  batch->rows = batch->elements = 0;
  batch->max_rows = INT32_MAX;
  batch->ragged.arena = (arena_t){0};
  for (size_t i = 0; i < job->part_count; i++) place(batch, job, &job->parts[i], false);
  count_in(batch, job);
}

static bool stacks_can_run_together(const batch_t *batch, int64_t elements) {
  const backend_t *backend = backend_of(batch->jobs[0]);
  if (batch->stack_count == 1) return elements <= SHARED_GROWTH * backend->batch_elements;
  bool suit = elements <= backend->ragged_elements;
  for (size_t i = 0; i < batch->stack_count; i++) {
    suit &= batch->stacks[i].first->suits_ragged_batches;
  }
  return suit;
}

bool batch_add(batch_t *batch, job_t *job) {
  if (batch->job_count == BATCH_JOB_LIMIT ||
      batch->part_count + job->part_count > BATCH_PART_LIMIT ||
      !result_sets_equal(&job->parts->cached->plan.key.wanted,
                         &batch->stacks->first->plan.key.wanted) ||
      batch->rows + job_rows(job) > min_int(batch->max_rows, max_rows_of(job))) {
    return false;
  }
  row_stack_t stacks[RAGGED_PARTS];
  const size_t stack_count = batch->stack_count;
  const size_t part_count = batch->part_count;
  memcpy(stacks, batch->stacks, stack_count * sizeof *stacks);
  const bool may_stack = job->model->compiled->stacking == STACKING_SAFE;
  bool fits = true;
  for (size_t i = 0; i < job->part_count && fits; i++) {
    fits = place(batch, job, &job->parts[i], may_stack);
  }
  if (fits && stacks_can_run_together(batch, batch->elements + elements_of(job))) {
    count_in(batch, job);
    return true;
  }
  memcpy(batch->stacks, stacks, stack_count * sizeof *stacks);
  batch->stack_count = stack_count;
  batch->part_count = part_count;
  return false;
}

/* ---- Planning -------------------------------------------------------------------------------- */

/* Eight sizes to each doubling, so that few plans and graphs are built, and little is padding. */
static int32_t rounded_count(int32_t count) {
  int32_t step = 1;
  while (16 * step < count) step *= 2;
  return (int32_t)round_up(count, step);
}

static pipeline_status_t plan_stack(const batch_t *batch, row_stack_t *stack,
                                    pipeline_error_t *error) {
  const job_t *job = batch->jobs[0];
  const graph_t *graph = job->model->graph;
  const plan_t *first = &stack->first->plan;
  const shape_t *declared = &graph->inputs[0].shape;
  const int32_t fixed = declared->rank > 0 ? (int32_t)max_int(declared->dims[0], 0) : 0;
  const int32_t unit = (int32_t)max_int(fixed, 1);
  shape_t shapes[MAX_PORTS];
  for (size_t i = 0; i < graph->input_count; i++) {
    shapes[i] = first->key.shapes[i];
    shapes[i].dims[0] = (int32_t)min_int((int64_t)rounded_count(stack->rows / unit) * unit,
                                         batch->max_rows / unit * unit);
  }
  const plan_key_t key = {first->key.wanted, shapes, .stacked = fixed};
  const pipeline_status_t status = model_take_plan(job->model, job->seat, &key, &stack->own, error);
  if (status != PIPELINE_OK) return status;
  if (stack->own->plan.stops_early) {
    return error_set(error, PIPELINE_UNSUPPORTED, "these rows cannot be planned together");
  }
  /* Independence was shown for other shapes, so this much is checked for each. */
  for (size_t i = 0; i < graph->output_count * OUTPUT_FORMS; i++) {
    shape_t expected = first->results[i].view.shape;
    const bool has_rows = expected.rank && expected.dims[0] == first->key.shapes[0].dims[0];
    expected.dims[0] = shapes[0].dims[0];
    if (!first->results[i].used ||
        (has_rows && shape_equal(&expected, &stack->own->plan.results[i].view.shape))) {
      continue;
    }
    return error_set(error, PIPELINE_UNSUPPORTED, "the results of these rows cannot be told apart");
  }
  return PIPELINE_OK;
}

pipeline_status_t batch_plan(batch_t *batch, pipeline_error_t *error) {
  const plan_t *plans[RAGGED_PARTS];
  for (size_t i = 0; i < batch->stack_count; i++) {
    row_stack_t *stack = &batch->stacks[i];
    const pipeline_status_t status = stack->several ? plan_stack(batch, stack, error) : PIPELINE_OK;
    if (status != PIPELINE_OK) return status;
    if (batch->stack_count > 1 && !row_stack_plan(stack)->suits_ragged_batches) {
      return error_set(error, PIPELINE_UNSUPPORTED, "these rows do not suit a ragged batch");
    }
    stack->plan = plans[i] = &row_stack_plan(stack)->plan;
    batch->scratch_bytes = plans[i]->scratch_bytes;
  }
  if (batch->stack_count == 1) return PIPELINE_OK;
  const pipeline_status_t status =
      ragged_batch_build(graph_of(batch), plans, batch->stack_count, &batch->ragged, error);
  for (size_t i = 0; i < batch->stack_count; i++) batch->stacks[i].plan = &batch->ragged.parts[i];
  batch->scratch_bytes = batch->ragged.scratch_bytes;
  return status;
}

void batch_clear(batch_t *batch) {
  for (size_t i = 0; i < batch->stack_count; i++) plan_cache_give_back(batch->stacks[i].own);
  ragged_batch_clear(&batch->ragged);
  batch->stack_count = 0;
}

/* ---- Queueing -------------------------------------------------------------------------------- */

static view_t rows_in(const batch_t *batch, const placed_part_t *placed, const plan_port_t *port,
                      char *scratch) {
  const view_t whole = plan_view(port, scratch);
  if (!batch->stacks[placed->stack].several) return whole;
  return view_rows(&whole, placed->first_row, placed->part->cached->plan.key.shapes[0].dims[0]);
}

static pipeline_status_t feed_input(const batch_t *batch, size_t input, char *scratch,
                                    feeder_t *feeder, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (const placed_part_t *placed = batch->parts;
       placed < batch->parts + batch->part_count && !status; placed++) {
    const view_t to =
        rows_in(batch, placed, &batch->stacks[placed->stack].plan->inputs[input], scratch);
    status = placed->job->feed(placed->part, input, &to, feeder, error);
  }
  for (const row_stack_t *stack = batch->stacks;
       stack < batch->stacks + batch->stack_count && !status; stack++) {
    if (!stack->several) continue;
    const view_t whole = plan_view(&stack->plan->inputs[input], scratch);
    const view_t padding = view_rows(&whole, stack->rows, whole.shape.dims[0] - stack->rows);
    status = feeder_clear(feeder, &padding, error);
  }
  return status;
}

static pipeline_status_t copy_result(const batch_t *batch, size_t result, char *scratch,
                                     feeder_t *feeder, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (const placed_part_t *placed = batch->parts;
       placed < batch->parts + batch->part_count && !status; placed++) {
    if (!placed->part->results) continue;
    const plan_port_t *port = &batch->stacks[placed->stack].plan->results[result];
    view_t to = placed->part->results[result];
    view_t from = rows_in(batch, placed, port, scratch);
    from.shape.dims[0] = to.shape.dims[0];
    if (port->split.rank) to = view_dense(to.data, to.dtype, &from.shape);
    from.shape = to.shape;
    const kernel_t copy = kernel_copy(&to, &from);
    status = feeder_add(feeder, &copy, error);
  }
  return status;
}

static void begin_range(const batch_t *batch) {
  if (batch->job_count == 1) {
    trace_begin_format(TRACE_BATCH, "batch of %" PRId64, batch->rows);
    return;
  }
  char ids[BATCH_JOB_LIMIT * sizeof ", 18446744073709551615"] = "";
  size_t length = 0;
  for (size_t i = 0; i < batch->job_count && trace_is_on(); i++) {
    length += snprintf(ids + length, sizeof ids - length, "%s%" PRIu64, i ? ", " : "",
                       batch->jobs[i]->seat->ticket->id);
  }
  trace_begin_format(TRACE_BATCH, "batch of %" PRId64 " for requests %s", batch->rows, ids);
}

pipeline_status_t batch_queue(const batch_t *batch, lane_t *lane, pipeline_error_t *error) {
  const plan_t *plan = batch->stacks->plan;
  char *scratch = pool_region_address(lane->scratch);
  feeder_t feeder; /* Too large to clear for each run. */
  feeder.launcher = &lane->launcher;
  feeder.count = 0;
  pipeline_status_t status = PIPELINE_OK;
  begin_range(batch);
  for (size_t i = 0; i < plan->input_count && !status; i++) {
    if (plan->inputs[i].used) status = feed_input(batch, i, scratch, &feeder, error);
  }
  if (!status) status = feeder_finish(&feeder, error);
  trace_end();
  if (status != PIPELINE_OK) return status;
  status = batch->stack_count == 1
               ? plan_cache_launch(row_stack_plan(batch->stacks), lane,
                                   batch->jobs[0]->model->account, error)
               : ragged_batch_launch(&batch->ragged, &lane->launcher, scratch, error);
  for (size_t i = 0; i < plan->result_count && !status; i++) {
    if (plan->results[i].used) status = copy_result(batch, i, scratch, &feeder, error);
  }
  return status ? status : feeder_finish(&feeder, error);
}
