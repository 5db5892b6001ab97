#include "engine/model/flow_run.h"

#include "base/memory.h"
#include "engine/graph/flow.h"
#include "engine/model/sequences.h"
#include "engine/operators/table.h"

typedef struct flow {
  model_t *model;
  store_t store;
  plan_key_t key;       /* Its `start` is the node that the run has come to. */
  carried_t **values;   /* By index: each a held_t, or NULL. */
  const value_t **live; /* Those that are not NULL. */
  size_t live_count;
  int64_t turns[NESTING_LIMIT + 1]; /* By depth, the turns that the loop there has begun. */
  int64_t all_turns;
  pipeline_error_t *error;
} flow_t;

static held_t *held_as(const flow_t *flow, const value_t *value) {
  return (held_t *)flow->values[value->index];
}

/* Takes over the caller's reference. Accepts a NULL `value` or `held`. */
static void assign(flow_t *flow, const value_t *value, held_t *held) {
  if (!held) return;
  held_t *old = value ? held_as(flow, value) : held;
  if (!old) flow->live[flow->live_count++] = value;
  if (value) flow->values[value->index] = &held->carried;
  held_release(&flow->store, old);
}

/* Goes to a node, and lets go of what is not needed from there on. Nothing is, past the end. */
static void move_to(flow_t *flow, size_t position) {
  size_t kept = 0;
  flow->key.start = position;
  for (size_t i = 0; i < flow->live_count; i++) {
    const value_t *value = flow->live[i];
    if (position <= flow->model->graph->node_count && value_is_live(value, position)) {
      flow->live[kept++] = value;
    } else {
      held_release(&flow->store, held_as(flow, value));
      flow->values[value->index] = NULL;
    }
  }
  flow->live_count = kept;
}

/* ---- Between segments ------------------------------------------------------------------------ */

static pipeline_status_t begin_turn(flow_t *flow, const node_t *node) {
  int64_t *turn = &flow->turns[node->depth];
  int64_t most = 0;
  int64_t goes_on = 0;
  pipeline_status_t status =
      held_integer(&flow->store, held_as(flow, node->inputs[0]), &most, flow->error);
  if (!status && *turn < most) {
    status = held_integer(&flow->store, held_as(flow, node->inputs[1]), &goes_on, flow->error);
  }
  if (status || !goes_on) {
    *turn = 0;
    move_to(flow, node->jump);
    return status;
  }
  if (++flow->all_turns > TURN_LIMIT) {
    return error_set(flow->error, PIPELINE_BAD_INPUT,
                     "the model's loops have not ended after the limit of %d turns", TURN_LIMIT);
  }
  held_t *number = NULL;
  status =
      held_borrow(&flow->store, &(carried_t){{.dtype = DTYPE_I64}, turn}, &number, flow->error);
  ++*turn;
  assign(flow, node->outputs[0], number);
  move_to(flow, flow->key.start + 1);
  return status;
}

static bool is_host_turn(const flow_t *flow, const node_t *node) {
  for (size_t i = 0; i < node->input_count; i++) {
    if (node->inputs[i] && !held_as(flow, node->inputs[i])) return false;
  }
  return node->op->between_plans;
}

static pipeline_status_t do_on_host(flow_t *flow, const node_t *node) {
  if (node->marker == MARKER_WHILE) return begin_turn(flow, node);
  held_t *result = NULL;
  const pipeline_status_t status =
      sequence_node_run(&flow->store, node, flow->values, &result, flow->error);
  assign(flow, node->outputs[0], result);
  move_to(flow, flow->key.start + 1);
  return status;
}

/* Reads back what the node must know in order to be planned. */
static pipeline_status_t read_parameters(flow_t *flow, const node_t *node) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < node->input_count && !status; i++) {
    const value_t *input = node->inputs[i];
    if (!input || input->constant || !op_marks(node->op->known_inputs, i)) continue;
    status = held_to_host(&flow->store, held_as(flow, input), flow->error);
  }
  return status;
}

/* Does all that comes before the next segment. */
static pipeline_status_t reach_segment(flow_t *flow) {
  const graph_t *graph = flow->model->graph;
  pipeline_status_t status = PIPELINE_OK;
  for (bool on_host = true; on_host && !status && flow->key.start < graph->node_count;) {
    const node_t *node = &graph->nodes[flow->key.start];
    status = seat_check(flow->store.seat, flow->error);
    if (status != PIPELINE_OK) break;
    on_host = is_host_turn(flow, node);
    status = on_host ? do_on_host(flow, node) : read_parameters(flow, node);
    if (!status) continue;
    error_prepend(flow->error, status, "model '%s': %s node '%s'", flow->model->name,
                  node->marker == MARKER_WHILE ? OP_LOOP : node->type, node->name);
  }
  return status;
}

/* ---- Segments -------------------------------------------------------------------------------- */

static pipeline_status_t feed(const job_part_t *part, size_t input, const view_t *to,
                              feeder_t *feeder, pipeline_error_t *error) {
  const held_t *from = held_as(part->context, part->cached->plan.segment->reads[input].value);
  const kernel_t copy = kernel_copy(to, &from->carried.view);
  return feeder_add(feeder, &copy, error);
}

static pipeline_status_t place_inputs(flow_t *flow, const plan_t *plan) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < plan->input_count && !status; i++) {
    if (!plan->inputs[i].used) continue;
    status =
        held_to_device(&flow->store, held_as(flow, plan->segment->reads[i].value), flow->error);
  }
  return status;
}

/* Makes what the segment leaves, with a view in `views` for each that the device is to write. */
static pipeline_status_t make_results(flow_t *flow, const plan_t *plan, held_t **results,
                                      view_t *views) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < plan->result_count && !status; i++) {
    const segment_write_t *write = &plan->segment->writes[i];
    const view_t *form = &plan->results[i].view;
    if (write->same_as) {
      results[i] = held_retain(held_as(flow, write->same_as));
    } else if (!plan->results[i].used) {
      status = held_borrow(&flow->store, &write->known, &results[i], flow->error);
    } else {
      status = held_allocate(&flow->store, form->dtype, &form->shape, &results[i], flow->error);
      if (!status) views[i] = results[i]->carried.view;
    }
  }
  return status;
}

static bool needs_device(const plan_t *plan) {
  bool needed = plan->launch_count;
  for (size_t i = 0; i < plan->result_count; i++) needed |= plan->results[i].used;
  return needed;
}

static pipeline_status_t run_segment(flow_t *flow, job_t *job) {
  const plan_t *plan = &job->parts->cached->plan;
  held_t **results = memory_zeroed(plan->result_count, sizeof(held_t *));
  view_t *views = memory_zeroed(plan->result_count, sizeof *views);
  const bool runs = needs_device(plan);
  pipeline_status_t status = results && views ? PIPELINE_OK : error_no_memory(flow->error);
  if (!status && runs) status = job_check_fits(job, 0, 0, flow->error);
  if (!status) status = make_results(flow, plan, results, views);
  job->parts->results = views;
  if (!status && runs) status = job_run(job, flow->error);
  for (size_t i = 0; results && i < plan->result_count; i++) {
    assign(flow, plan->segment->writes[i].value, results[i]);
  }
  move_to(flow, plan->stop);
  memory_free(results);
  memory_free(views);
  return status;
}

/* A job copies its inputs to scratch before it writes any result, so the model's outputs can take
 * the place of what the run held. */
static pipeline_status_t run_last_segment(flow_t *flow, job_t *job, size_t first_top,
                                          flow_ending_t *ending, void *context) {
  job->seat->edges.top = first_top;
  flow->store.end = NULL;
  return ending(context, job, flow->error);
}

static pipeline_status_t run_segments(flow_t *flow, flow_ending_t *ending, void *context) {
  seat_t *seat = flow->store.seat;
  const size_t first_top = seat->edges.top;
  pipeline_status_t status = PIPELINE_OK;
  for (bool last = false; !last && !status;) {
    job_t job = {flow->model, seat, feed, {{.context = flow}}, 1};
    cached_plan_t *cached = NULL;
    status = reach_segment(flow);
    if (!status) status = model_take_plan(flow->model, seat, &flow->key, &cached, flow->error);
    if (!status) status = place_inputs(flow, &cached->plan);
    job.parts->cached = cached;
    last = !status && !cached->plan.stops_early;
    if (!status) {
      status =
          last ? run_last_segment(flow, &job, first_top, ending, context) : run_segment(flow, &job);
    }
    plan_cache_give_back(cached);
  }
  return status;
}

pipeline_status_t flow_run(model_t *model, seat_t *seat, const result_set_t *wanted,
                           const view_t *inputs, flow_ending_t *ending, void *context,
                           pipeline_error_t *error) {
  const graph_t *graph = model->graph;
  flow_t flow = {model, {seat}, {*wanted}, .error = error};
  flow.key.carried = flow.values = memory_zeroed(graph->value_count, sizeof(carried_t *));
  flow.live = memory_take(graph->value_count * sizeof(value_t *));
  pipeline_status_t status = flow.values && flow.live ? PIPELINE_OK : error_no_memory(error);
  for (size_t i = 0; i < graph->input_count && !status; i++) {
    held_t *input = NULL;
    status = held_borrow(&flow.store, &(carried_t){inputs[i]}, &input, error);
    assign(&flow, graph->inputs[i].value, input);
  }
  if (!status) status = run_segments(&flow, ending, context);
  move_to(&flow, graph->node_count + 1);
  store_clear(&flow.store);
  memory_free(flow.values);
  memory_free(flow.live);
  return status;
}
