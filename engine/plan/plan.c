#include "engine/plan/plan.h"

#include "base/trace.h"
#include "engine/plan/lowering.h"
#include "engine/plan/scratch_guard.h"
#include "engine/plan/segment.h"

static void **address_of(kernel_t *kernel, int operand) {
  if (operand == 0) return &kernel->out.data;
  return operand <= KERNEL_INPUTS ? &kernel->in[operand - 1].data : &kernel->workspace;
}

static void check_declared_shape(builder_t *builder, const port_t *port, const shape_t *shape) {
  shape_t declared = port->shape;
  if (declared.rank > 0 && declared.dims[0] > 0) declared.dims[0] *= builder->stacking;
  if (shape_matches(&declared, shape)) return;
  builder_fail(builder, PIPELINE_BAD_INPUT, "its input '%s' is %s, but it is given %s", port->name,
               shape_text(&port->shape).text, shape_text(shape).text);
}

static bool is_convolved(const graph_t *graph, const value_t *value, int rank) {
  for (size_t i = 0; i < graph->node_count; i++) {
    const node_t *node = &graph->nodes[i];
    if (node->filter && node->inputs[0] == value) {
      return rank >= 3 && node->filter->image_rank == rank &&
             node->filter->origin != FILTER_PATCHES &&
             node->filter->format.kernel != KERNEL_NARROW_CONV;
    }
  }
  return false;
}

/* An input's elements, or NULL unless the key gives them and they decide shapes. */
static const view_t *values_in(const graph_t *graph, const plan_key_t *key, size_t input) {
  return key->values && plan_needs_values(graph, input, &key->shapes[input]) ? &key->values[input]
                                                                             : NULL;
}

static bool values_equal(const view_t *a, const view_t *b) {
  if (!a || !b) return a == b;
  const size_t bytes = tensor_bytes(a->dtype, &a->shape);
  return a->dtype == b->dtype && (!bytes || memcmp(a->data, b->data, bytes) == 0);
}

bool plan_serves(const graph_t *graph, const plan_t *plan, const plan_key_t *key) {
  const plan_key_t *own = &plan->key;
  if (!plan->segment != !key->carried || own->start != key->start) return false;
  for (size_t i = 0; i < graph->input_count && !plan->segment; i++) {
    if (!shape_equal(&own->shapes[i], &key->shapes[i])) return false;
    if (!values_equal(values_in(graph, own, i), values_in(graph, key, i))) return false;
  }
  return own->stacked == key->stacked && own->in_company == key->in_company &&
         result_sets_equal(&own->wanted, &key->wanted) &&
         (!plan->segment || segment_reads_fit(plan, key->carried));
}

static bool keep_key(const graph_t *graph, const plan_key_t *key, plan_t *plan) {
  view_t *values =
      key->values ? arena_zeroed(&plan->arena, graph->input_count, sizeof *values) : NULL;
  plan->key = (plan_key_t){
      key->wanted, arena_copy(&plan->arena, key->shapes, graph->input_count * sizeof(shape_t)),
      values, key->stacked, key->in_company};
  for (size_t i = 0; values && i < graph->input_count; i++) {
    if (!values_in(graph, key, i)) continue;
    values[i] = key->values[i];
    values[i].data =
        arena_copy(&plan->arena, values[i].data, tensor_bytes(values[i].dtype, &values[i].shape));
    if (!values[i].data) return false;
  }
  return plan->key.shapes && (values || !key->values);
}

/* An input whose elements are known on the host. It has a place on the device too, where it is
 * written like any other input. */
static tensor_t known_input(builder_t *builder, dtype_t dtype, const view_t *values) {
  tensor_t tensor = builder_new(builder, dtype, &values->shape, PACKING_DENSE);
  const view_t to = view_dense(arena_zeroed(&builder->arena, SMALL_TENSOR, dtype_bytes(dtype)),
                               dtype, &values->shape);
  if (!builder_have_memory(builder, to.data)) return tensor;
  const kernel_t copy = kernel_copy(&to, values);
  kernel_evaluate(&copy);
  tensor.buffer->host = to.data;
  return tensor;
}

static tensor_t input_tensor(builder_t *builder, const plan_key_t *key, size_t input) {
  const port_t *port = &builder->graph->inputs[input];
  const shape_t *shape = &key->shapes[input];
  const dtype_t dtype = inner_dtype(port->dtype);
  check_declared_shape(builder, port, shape);
  const view_t *values = values_in(builder->graph, key, input);
  if (values) return known_input(builder, dtype, values);
  return is_convolved(builder->graph, port->value, shape->rank)
             ? builder_new_channels_last(builder, dtype, shape)
             : builder_new(builder, dtype, shape, PACKING_DENSE);
}

static void add_inputs(builder_t *builder, plan_t *plan, tensor_t *computed) {
  const graph_t *graph = builder->graph;
  for (size_t i = 0; i < graph->input_count; i++) {
    const value_t *value = graph->inputs[i].value;
    builder->wide = value->wide;
    const tensor_t tensor = computed[value->index] = input_tensor(builder, &plan->key, i);
    plan->inputs[i].view = builder_place(builder, tensor, &plan->inputs[i].block);
    plan->inputs[i].used = true;
  }
}

/* How many times the key's rows are those that the model declares, or 1. */
static int32_t stacking_of(const graph_t *graph, const plan_key_t *key) {
  const shape_t *declared = &graph->inputs[0].shape;
  const bool fixed = key->stacked && declared->rank > 0 && declared->dims[0] > 0;
  return fixed ? key->shapes[0].dims[0] / declared->dims[0] : 1;
}

/* Returns whether it has lowered every node. */
static bool lower_graph(lowering_t *lowering, const program_t *program, launcher_t *launcher,
                        const plan_key_t *key, plan_t *plan, pipeline_error_t *error) {
  const graph_t *graph = program->graph;
  builder_t *builder = &lowering->builder;
  if (!lowering_begin(lowering, program, launcher, plan, error)) return false;
  plan->inputs = arena_zeroed(&plan->arena, graph->input_count, sizeof(plan_port_t));
  if (!builder_have_memory(builder, keep_key(graph, key, plan) && plan->inputs)) return false;
  plan->input_count = graph->input_count;
  builder->stacking = stacking_of(graph, key);
  builder->in_company = key->in_company;
  add_inputs(builder, plan, lowering->computed);
  lower_nodes(lowering, 0);
  return !builder->status && !plan->stops_early;
}

pipeline_status_t plan_build(const program_t *program, launcher_t *launcher, const plan_key_t *key,
                             plan_t *plan, pipeline_error_t *error) {
  if (key->carried) return segment_build(program, launcher, key, plan, error);
  lowering_t lowering;
  if (lower_graph(&lowering, program, launcher, key, plan, error)) {
    lower_outputs(&lowering);
    if (!lowering.builder.status) lowering_finish(&lowering);
  }
  builder_clear(&lowering.builder);
  return lowering.builder.status;
}

pipeline_status_t plan_inspect(const program_t *program, launcher_t *launcher,
                               const plan_key_t *key, plan_inspector_t *inspect, void *context,
                               pipeline_error_t *error) {
  lowering_t lowering;
  plan_t plan;
  if (lower_graph(&lowering, program, launcher, key, &plan, error)) {
    inspect(context, &lowering.builder, lowering.computed);
  }
  builder_clear(&lowering.builder);
  plan_clear(&plan);
  return lowering.builder.status;
}

void plan_clear(plan_t *plan) {
  arena_clear(&plan->arena);
}

static plan_port_t *move_ports(const plan_port_t *ports, size_t count, const block_t *from,
                               const block_t *to, arena_t *arena) {
  plan_port_t *moved = arena_copy(arena, ports, count * sizeof *ports);
  for (size_t i = 0; moved && i < count; i++) {
    const int32_t block = ports[i].block;
    if (block >= 0) advance_address(&moved[i].view.data, to[block].offset - from[block].offset);
  }
  return moved;
}

bool plan_move(const plan_t *plan, block_t *blocks, arena_t *arena, plan_t *moved) {
  *moved = *plan;
  moved->blocks = blocks;
  moved->inputs = move_ports(plan->inputs, plan->input_count, plan->blocks, blocks, arena);
  moved->results = move_ports(plan->results, plan->result_count, plan->blocks, blocks, arena);
  return moved->inputs && moved->results;
}

view_t plan_view(const plan_port_t *port, char *scratch) {
  view_t view = port->view;
  if (port->split.rank) view.shape = port->split;
  if (port->block >= 0) advance_address(&view.data, (uintptr_t)scratch);
  return view;
}

void plan_kernel(const plan_t *plan, size_t launch, const plan_memory_t *memory, kernel_t *kernel) {
  const int32_t *blocks = plan->launches[launch].blocks;
  *kernel = plan->launches[launch].kernel;
  for (int k = 0; k < LAUNCH_OPERANDS; k++) {
    if (blocks[k] < 0) continue;
    const int64_t kept = memory->kept ? plan->kept_offsets[blocks[k]] : -1;
    advance_address(address_of(kernel, k),
                    kept >= 0 ? (uintptr_t)memory->kept + kept
                              : (uintptr_t)memory->scratch + plan->blocks[blocks[k]].offset);
  }
}

pipeline_status_t plan_launch_kernels(launcher_t *launcher, const node_t *node, kernel_t *kernels,
                                      size_t count, pipeline_error_t *error) {
  const bool traced = trace_wants_operators();
  if (traced && node) trace_begin_format(TRACE_OPERATOR, "%s %s", node->type, node->name);
  if (traced && !node) trace_begin(TRACE_OPERATOR, "results");
  const pipeline_status_t status = kernels_launch(launcher, kernels, count, error);
  if (traced) trace_end();
  return status;
}

static pipeline_status_t launch_turn(const plan_t *plan, const plan_turn_t *turn,
                                     launcher_t *launcher, const plan_memory_t *memory,
                                     pipeline_error_t *error) {
  kernel_t kernels[RAGGED_PARTS];
  for (size_t i = turn->first; i < turn->end; i++) {
    plan_kernel(plan, i, memory, &kernels[i - turn->first]);
    scratch_guard_launch(plan, i, memory->scratch, false);
  }
  launcher->overlaps = turn->overlaps;
  launcher->ends_wave = turn + 1 == plan->turns + plan->turn_count || !turn[1].overlaps;
  const pipeline_status_t status = plan_launch_kernels(launcher, plan->launches[turn->first].node,
                                                       kernels, turn->end - turn->first, error);
  launcher->overlaps = launcher->ends_wave = false;
  for (size_t i = turn->first; i < turn->end; i++) {
    scratch_guard_launch(plan, i, memory->scratch, true);
  }
  return status;
}

pipeline_status_t plan_launch(const plan_t *plan, launcher_t *launcher, const plan_memory_t *memory,
                              pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  scratch_guard(memory->scratch, plan->scratch_bytes, true);
  for (size_t i = 0; i < plan->turn_count && !status; i++) {
    const plan_turn_t *turn = &plan->turns[i];
    if (memory->is_filled && plan->launches[turn->first].is_shape_only) continue;
    status = launch_turn(plan, turn, launcher, memory, error);
  }
  scratch_guard(memory->scratch, plan->scratch_bytes, false);
  return status;
}
