#include "engine/plan/lowering.h"

#include "engine/operators/operators.h"
#include "engine/plan/absorb_gates.h"
#include "engine/plan/absorb_maps.h"
#include "engine/plan/chain_maps.h"
#include "engine/plan/concat_in_place.h"
#include "engine/plan/partial_argmax.h"
#include "engine/plan/result_sources.h"
#include "engine/plan/schedule.h"
#include "engine/plan/series.h"
#include "engine/plan/shape_only.h"
#include "engine/plan/siblings.h"

bool lowering_begin(lowering_t *lowering, const program_t *program, launcher_t *launcher,
                    plan_t *plan, pipeline_error_t *error) {
  *plan = (plan_t){.fault.block = -1};
  *lowering = (lowering_t){.plan = plan};
  builder_t *builder = &lowering->builder;
  *builder = (builder_t){
      .graph = program->graph,
      .launcher = launcher,
      .weights = program->weights,
      .float_type = program->float_type,
      .tf32 = program->tf32,
      .host_limit = SMALL_TENSOR,
      .literals = &plan->arena,
      .error = error,
  };
  lowering->computed = arena_zeroed(&builder->arena, program->graph->value_count, sizeof(tensor_t));
  return builder_have_memory(builder, lowering->computed);
}

/* ---- Nodes ----------------------------------------------------------------------------------- */

static tensor_t tensor_of(lowering_t *lowering, const value_t *value) {
  if (value && !value->constant && !lowering->computed[value->index].buffer) {
    lowering->computed[value->index] = lowering->read(lowering, value);
  }
  return builder_value(&lowering->builder, value, lowering->computed);
}

/* Reads the node's inputs, and returns whether all that it must know is known. */
static bool can_lower(lowering_t *lowering, const node_t *node) {
  bool known = !node->op->between_plans;
  for (size_t i = 0; i < node->input_count && !node->op->between_plans; i++) {
    const value_t *input = node->inputs[i];
    if (!input || input->constant) continue;
    known &= tensor_of(lowering, input).buffer->host || !op_marks(node->op->known_inputs, i);
  }
  return known;
}

/* Returns the position of the next node. */
static size_t lower_node(lowering_t *lowering, size_t position) {
  builder_t *builder = &lowering->builder;
  const node_t *node = &builder->graph->nodes[position];
  const tensor_t *out = builder_run(builder, node, lowering->computed);
  const bool enters = node->marker == MARKER_IF && !builder->status &&
                      builder_int(builder, tensor_of(lowering, node->inputs[0]));
  if (builder->status) {
    error_prepend(builder->error, builder->status, "%s node '%s'", node->type, node->name);
  }
  for (size_t k = 0; k < node->output_count && !builder->status; k++) {
    if (node->outputs[k]) lowering->computed[node->outputs[k]->index] = out[k];
  }
  return node->marker && !enters ? node->jump : position + 1;
}

void lower_nodes(lowering_t *lowering, size_t position) {
  builder_t *builder = &lowering->builder;
  const graph_t *graph = builder->graph;
  while (!builder->status && position < graph->node_count &&
         can_lower(lowering, &graph->nodes[position])) {
    position = lower_node(lowering, position);
  }
  lowering->plan->stop = position;
  lowering->plan->stops_early = position < graph->node_count;
  builder->node = NULL;
}

/* ---- Results --------------------------------------------------------------------------------- */

/* The argmax of a softmax is found from its input, which leaves the softmax itself unread. */
static tensor_t argmax_of_value(builder_t *builder, const value_t *value, tensor_t tensor,
                                const tensor_t *computed) {
  const node_t *producer = value->producer;
  const bool softmax = node_is(producer, "Softmax") &&
                       builder_value(builder, producer->inputs[0], computed).buffer &&
                       softmax_is_over_last_axis(builder, producer, tensor.shape.rank);
  if (softmax) tensor = builder_value(builder, producer->inputs[0], computed);
  const tensor_t best = argmax_by_partials(builder, tensor, softmax);
  return best.buffer ? best : argmax_of(builder, tensor, softmax);
}

void lower_outputs(lowering_t *lowering) {
  builder_t *builder = &lowering->builder;
  plan_t *plan = lowering->plan;
  const graph_t *graph = builder->graph;
  plan->results =
      arena_zeroed(&plan->arena, graph->output_count * OUTPUT_FORMS, sizeof(plan_port_t));
  if (!builder_have_memory(builder, plan->results)) return;
  plan->result_count = graph->output_count * OUTPUT_FORMS;
  for (size_t i = 0; i < plan->result_count; i++) {
    plan_port_t *port = &plan->results[i];
    *port = (plan_port_t){.block = -1, .used = result_set_has(&plan->key.wanted, i)};
    if (!port->used) continue;
    const value_t *value = graph->outputs[i / OUTPUT_FORMS].value;
    tensor_t tensor = tensor_of(lowering, value);
    builder->wide = false;
    if (!builder_expect_tensor(builder, tensor)) return;
    if (i % OUTPUT_FORMS == OUTPUT_ARGMAX) {
      port->classes = tensor.shape.rank ? tensor.shape.dims[tensor.shape.rank - 1] : 0;
      tensor = argmax_of_value(builder, value, tensor, lowering->computed);
    }
    port->view = builder_place(builder, tensor, &port->block);
  }
}

/* ---- Scratch --------------------------------------------------------------------------------- */

static void note_use(block_t *blocks, int32_t block, int64_t time) {
  if (block < 0) return;
  blocks[block].first = min_int(blocks[block].first, time);
  blocks[block].last = max_int(blocks[block].last, time);
}

static void note_results(const plan_t *plan, block_t *blocks, int64_t time) {
  for (size_t i = 0; i < plan->result_count; i++) note_use(blocks, plan->results[i].block, time);
  note_use(blocks, plan->fault.block, time);
}

static void forget_uses(const builder_t *builder, block_t *blocks) {
  for (size_t i = 0; i < builder->block_count; i++) {
    blocks[i] = (block_t){builder->block_bytes[i], INT64_MAX, INT64_MIN, 0};
  }
}

/* Walks backwards, keeping the launches whose output something later reads. */
static void drop_dead_launches(builder_t *builder, const plan_t *plan, block_t *blocks) {
  size_t kept = builder->launch_count;
  forget_uses(builder, blocks);
  note_results(plan, blocks, 0);
  for (size_t time = builder->launch_count; time > 0; time--) {
    const launch_t *launch = &builder->launches[time - 1];
    if (launch->blocks[0] < 0) continue;
    const int32_t updated = launch_updated_block(launch);
    if (blocks[launch->blocks[0]].last < 0 && blocks[updated].last < 0) continue;
    for (int k = 0; k < LAUNCH_OPERANDS; k++) note_use(blocks, launch->blocks[k], 0);
    builder->launches[--kept] = *launch;
  }
  builder->launch_count -= kept;
  for (size_t i = 0; kept && i < builder->launch_count; i++) {
    builder->launches[i] = builder->launches[kept + i];
  }
}

/* Launches that may run together have one time. */
static void find_lifetimes(const builder_t *builder, plan_t *plan, block_t *blocks) {
  int64_t time = -1;
  forget_uses(builder, blocks);
  for (const plan_turn_t *turn = plan->turns; turn < plan->turns + plan->turn_count; turn++) {
    time += !turn->overlaps;
    for (size_t i = turn->first; i < turn->end; i++) {
      for (int k = 0; k < LAUNCH_OPERANDS; k++) note_use(blocks, plan->launches[i].blocks[k], time);
    }
  }
  note_results(plan, blocks, time + 1);
  for (plan_port_t *port = plan->inputs; port < plan->inputs + plan->input_count; port++) {
    port->used |= port->block >= 0 && blocks[port->block].last >= 0;
    if (port->used) note_use(blocks, port->block, -1);
  }
}

static void settle_ports(plan_port_t *ports, size_t count, const block_t *blocks) {
  for (size_t i = 0; i < count; i++) {
    if (ports[i].block >= 0) advance_address(&ports[i].view.data, blocks[ports[i].block].offset);
  }
}

static void fix_ports(const plan_port_t *ports, size_t count, bool *fixed) {
  for (size_t i = 0; i < count; i++) {
    if (ports[i].block >= 0) fixed[ports[i].block] = true;
  }
}

void lowering_finish(lowering_t *lowering) {
  builder_t *builder = &lowering->builder;
  plan_t *plan = lowering->plan;
  if (builder->fault.buffer) {
    plan->fault.view = builder_place(builder, builder->fault, &plan->fault.block);
  }
  plan->block_count = builder->block_count;
  block_t *blocks = plan->blocks = arena_zeroed(&plan->arena, plan->block_count, sizeof *blocks);
  bool *fixed = arena_zeroed(&builder->arena, builder->block_count, sizeof *fixed);
  if (!builder_have_memory(builder, blocks && fixed)) return;
  drop_dead_launches(builder, plan, blocks); /* They would count as readers. */
  if (!plan->stops_early) take_results_from_sources(builder, plan);
  fix_ports(plan->inputs, plan->input_count, fixed);
  fix_ports(plan->results, plan->result_count, fixed);
  drop_dead_launches(builder, plan, blocks);
  absorb_maps(builder, fixed);
  concat_in_place(builder, fixed);
  drop_dead_launches(builder, plan, blocks); /* They would stand between neighbours. */
  join_series(builder, fixed);
  absorb_gates(builder, fixed);
  mark_shape_only(builder, fixed, plan->fault.block);
  chain_maps(builder, fixed);
  drop_dead_launches(builder, plan, blocks);
  plan->launch_count = builder->launch_count;
  plan->launches =
      arena_copy(&plan->arena, builder->launches, plan->launch_count * sizeof(launch_t));
  if (!builder_have_memory(builder, plan->launches) || builder->status) return;
  gather_siblings(plan->launches, plan->launch_count);
  schedule_launches(builder, plan);
  lay_out_kept_blocks(builder, plan);
  if (builder->status) return;
  find_lifetimes(builder, plan, blocks);
  builder->status =
      lay_out_scratch(blocks, builder->block_count, &plan->scratch_bytes, builder->error);
  settle_ports(&plan->fault, 1, blocks);
  settle_ports(plan->inputs, plan->input_count, blocks);
  settle_ports(plan->results, plan->result_count, blocks);
}
