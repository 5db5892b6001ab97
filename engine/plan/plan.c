#include "engine/plan/plan.h"

#include "base/trace.h"
#include "engine/operators/operators.h"
#include "engine/plan/concat_in_place.h"
#include "engine/plan/partial_argmax.h"
#include "engine/plan/scratch_guard.h"
#include "engine/plan/separable.h"

static void **address_of(kernel_t *kernel, int operand) {
  if (operand == 0) return &kernel->out.data;
  return operand <= KERNEL_INPUTS ? &kernel->in[operand - 1].data : &kernel->workspace;
}

static void advance(void **address, uintptr_t bytes) {
  *address = (void *)((uintptr_t)*address + bytes);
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

bool plan_keys_equal(const graph_t *graph, const plan_key_t *a, const plan_key_t *b) {
  for (size_t i = 0; i < graph->input_count; i++) {
    if (!shape_equal(&a->shapes[i], &b->shapes[i])) return false;
    if (!values_equal(values_in(graph, a, i), values_in(graph, b, i))) return false;
  }
  return a->wanted == b->wanted && a->stacked == b->stacked;
}

static bool keep_key(const graph_t *graph, const plan_key_t *key, plan_t *plan) {
  view_t *values =
      key->values ? arena_zeroed(&plan->arena, graph->input_count, sizeof *values) : NULL;
  plan->key = (plan_key_t){
      key->wanted, arena_copy(&plan->arena, key->shapes, graph->input_count * sizeof(shape_t)),
      values, key->stacked};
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
  const dtype_t dtype = dtype_is_float(port->dtype) ? DTYPE_F32 : port->dtype;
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
  }
}

static void add_nodes(builder_t *builder, tensor_t *computed) {
  for (size_t i = 0; i < builder->graph->node_count && !builder->status; i++) {
    const node_t *node = &builder->graph->nodes[i];
    const tensor_t *out = builder_run(builder, node, computed);
    if (builder->status) {
      error_prepend(builder->error, builder->status, "%s node '%s'", node->type, node->name);
      return;
    }
    for (size_t k = 0; k < node->output_count; k++) {
      if (node->outputs[k]) computed[node->outputs[k]->index] = out[k];
    }
  }
}

/* The argmax of a softmax is found from its input, which leaves the softmax itself unread. */
static tensor_t argmax_of_value(builder_t *builder, const value_t *value, tensor_t tensor,
                                const tensor_t *computed) {
  const node_t *producer = value->producer;
  const bool softmax = node_is(producer, "Softmax") &&
                       softmax_is_over_last_axis(builder, producer, tensor.shape.rank);
  if (softmax) tensor = builder_value(builder, producer->inputs[0], computed);
  const tensor_t best = argmax_by_partials(builder, tensor, softmax);
  return best.buffer ? best : argmax_of(builder, tensor, softmax);
}

static void add_results(builder_t *builder, plan_t *plan, const tensor_t *computed) {
  const graph_t *graph = builder->graph;
  for (size_t i = 0; i < graph->output_count * OUTPUT_FORMS && !builder->status; i++) {
    plan_port_t *port = &plan->results[i];
    port->block = -1;
    if (!(plan->key.wanted >> i & 1)) continue;
    const value_t *value = graph->outputs[i / OUTPUT_FORMS].value;
    tensor_t tensor = builder_value(builder, value, computed);
    if (i % OUTPUT_FORMS == OUTPUT_ARGMAX) {
      port->classes = tensor.shape.rank ? tensor.shape.dims[tensor.shape.rank - 1] : 0;
      tensor = argmax_of_value(builder, value, tensor, computed);
    }
    port->view = builder_place(builder, tensor, &port->block);
  }
  if (builder->fault.buffer) {
    plan->fault.view = builder_place(builder, builder->fault, &plan->fault.block);
  }
}

static void note_use(block_t *blocks, int32_t block, int64_t time) {
  if (block < 0) return;
  blocks[block].first = min_int(blocks[block].first, time);
  blocks[block].last = max_int(blocks[block].last, time);
}

/* Walks backwards, keeping the launches whose output something later reads. */
static void keep_live_launches(builder_t *builder, plan_t *plan, block_t *blocks) {
  const graph_t *graph = builder->graph;
  size_t kept = builder->launch_count;
  for (size_t i = 0; i < builder->block_count; i++) {
    blocks[i] = (block_t){builder->block_bytes[i], INT64_MAX, INT64_MIN, 0};
  }
  for (size_t i = 0; i < graph->output_count * OUTPUT_FORMS; i++) {
    note_use(blocks, plan->results[i].block, (int64_t)kept);
  }
  note_use(blocks, plan->fault.block, (int64_t)kept);
  for (size_t time = builder->launch_count; time > 0; time--) {
    const launch_t *launch = &builder->launches[time - 1];
    if (launch->blocks[0] < 0) continue;
    const int32_t updated = launch->blocks[1 + kernel_updated_input(&launch->kernel)];
    if (blocks[launch->blocks[0]].last < 0 && blocks[updated].last < 0) continue;
    for (int k = 0; k < LAUNCH_OPERANDS; k++) {
      note_use(blocks, launch->blocks[k], (int64_t)time - 1);
    }
    builder->launches[--kept] = *launch;
  }
  for (size_t i = 0; i < graph->input_count; i++) note_use(blocks, plan->inputs[i].block, -1);
  plan->launch_count = builder->launch_count - kept;
  plan->launches = arena_copy(&plan->arena, plan->launch_count ? builder->launches + kept : NULL,
                              plan->launch_count * sizeof(launch_t));
  builder_have_memory(builder, plan->launches);
}

static void settle_ports(plan_port_t *ports, size_t count, const block_t *blocks) {
  for (size_t i = 0; i < count; i++) {
    if (ports[i].block >= 0) advance(&ports[i].view.data, blocks[ports[i].block].offset);
  }
}

static void fix_ports(const plan_port_t *ports, size_t count, bool *fixed) {
  for (size_t i = 0; i < count; i++) {
    if (ports[i].block >= 0) fixed[ports[i].block] = true;
  }
}

static void place_blocks(builder_t *builder, plan_t *plan) {
  plan->block_count = builder->block_count;
  block_t *blocks = plan->blocks = arena_zeroed(&plan->arena, plan->block_count, sizeof *blocks);
  bool *fixed = arena_zeroed(&builder->arena, builder->block_count, sizeof *fixed);
  if (!builder_have_memory(builder, blocks && fixed)) return;
  fix_ports(plan->inputs, builder->graph->input_count, fixed);
  fix_ports(plan->results, builder->graph->output_count * OUTPUT_FORMS, fixed);
  concat_in_place(builder, fixed);
  join_separable_convolutions(builder, fixed);
  keep_live_launches(builder, plan, blocks);
  if (builder->status) return;
  builder->status =
      lay_out_scratch(blocks, builder->block_count, &plan->scratch_bytes, builder->error);
  settle_ports(&plan->fault, 1, blocks);
  settle_ports(plan->inputs, builder->graph->input_count, blocks);
  settle_ports(plan->results, builder->graph->output_count * OUTPUT_FORMS, blocks);
}

/* How many times the key's rows are those that the model declares, or 1. */
static int32_t stacking_of(const graph_t *graph, const plan_key_t *key) {
  const shape_t *declared = &graph->inputs[0].shape;
  const bool fixed = key->stacked && declared->rank > 0 && declared->dims[0] > 0;
  return fixed ? key->shapes[0].dims[0] / declared->dims[0] : 1;
}

/* Begins the plan and `*builder`, and lowers the nodes. Returns the values' tensors, or NULL if the
 * builder has failed. */
static tensor_t *lower_graph(const program_t *program, launcher_t *launcher, const plan_key_t *key,
                             plan_t *plan, builder_t *builder, pipeline_error_t *error) {
  const graph_t *graph = program->graph;
  *plan = (plan_t){.fault.block = -1};
  plan->inputs = arena_zeroed(&plan->arena, graph->input_count, sizeof(plan_port_t));
  plan->results =
      arena_zeroed(&plan->arena, graph->output_count * OUTPUT_FORMS, sizeof(plan_port_t));
  *builder = (builder_t){
      .graph = graph,
      .launcher = launcher,
      .weights = program->weights,
      .float_type = program->float_type,
      .tf32 = program->tf32,
      .host_limit = SMALL_TENSOR,
      .stacking = stacking_of(graph, key),
      .literals = &plan->arena,
      .error = error,
  };
  tensor_t *computed = arena_take(&builder->arena, graph->value_count * sizeof *computed);
  if (!builder_have_memory(
          builder, keep_key(graph, key, plan) && plan->inputs && plan->results && computed)) {
    return NULL;
  }
  add_inputs(builder, plan, computed);
  add_nodes(builder, computed);
  builder->node = NULL;
  return builder->status ? NULL : computed;
}

pipeline_status_t plan_build(const program_t *program, launcher_t *launcher, const plan_key_t *key,
                             plan_t *plan, pipeline_error_t *error) {
  builder_t builder;
  const tensor_t *computed = lower_graph(program, launcher, key, plan, &builder, error);
  if (computed) add_results(&builder, plan, computed);
  if (!builder.status) place_blocks(&builder, plan);
  builder_clear(&builder);
  return builder.status;
}

pipeline_status_t plan_inspect(const program_t *program, launcher_t *launcher,
                               const plan_key_t *key, plan_inspector_t *inspect, void *context,
                               pipeline_error_t *error) {
  builder_t builder;
  plan_t plan;
  const tensor_t *computed = lower_graph(program, launcher, key, &plan, &builder, error);
  if (computed) inspect(context, &builder, computed);
  builder_clear(&builder);
  plan_clear(&plan);
  return builder.status;
}

void plan_clear(plan_t *plan) {
  arena_clear(&plan->arena);
}

static plan_port_t *move_ports(const plan_port_t *ports, size_t count, const block_t *from,
                               const block_t *to, arena_t *arena) {
  plan_port_t *moved = arena_copy(arena, ports, count * sizeof *ports);
  for (size_t i = 0; moved && i < count; i++) {
    const int32_t block = ports[i].block;
    if (block >= 0) advance(&moved[i].view.data, to[block].offset - from[block].offset);
  }
  return moved;
}

bool plan_move(const graph_t *graph, const plan_t *plan, block_t *blocks, arena_t *arena,
               plan_t *moved) {
  *moved = *plan;
  moved->blocks = blocks;
  moved->inputs = move_ports(plan->inputs, graph->input_count, plan->blocks, blocks, arena);
  moved->results =
      move_ports(plan->results, graph->output_count * OUTPUT_FORMS, plan->blocks, blocks, arena);
  return moved->inputs && moved->results;
}

view_t plan_view(const plan_port_t *port, char *scratch) {
  view_t view = port->view;
  if (port->block >= 0) advance(&view.data, (uintptr_t)scratch);
  return view;
}

void plan_kernel(const plan_t *plan, size_t launch, char *scratch, kernel_t *kernel) {
  const int32_t *blocks = plan->launches[launch].blocks;
  *kernel = plan->launches[launch].kernel;
  for (int k = 0; k < LAUNCH_OPERANDS; k++) {
    if (blocks[k] >= 0) {
      advance(address_of(kernel, k), (uintptr_t)scratch + plan->blocks[blocks[k]].offset);
    }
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

pipeline_status_t plan_launch(const plan_t *plan, launcher_t *launcher, char *scratch,
                              pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  scratch_guard(scratch, plan->scratch_bytes, true);
  for (size_t i = 0; i < plan->launch_count && !status; i++) {
    kernel_t kernel;
    plan_kernel(plan, i, scratch, &kernel);
    scratch_guard_launch(plan, i, scratch, false);
    status = plan_launch_kernels(launcher, plan->launches[i].node, &kernel, 1, error);
    scratch_guard_launch(plan, i, scratch, true);
  }
  scratch_guard(scratch, plan->scratch_bytes, false);
  return status;
}
