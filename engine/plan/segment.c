#include "engine/plan/segment.h"

#include "base/memory.h"
#include "engine/builder/op.h"
#include "engine/graph/flow.h"
#include "engine/plan/lowering.h"

typedef struct cut {
  lowering_t lowering; /* First, so that `read` can find the rest. */
  carried_t *const *carried;
  segment_read_t *reads;
  tensor_t *read_tensors;
  size_t read_count;
  size_t read_capacity;
  size_t tensor_capacity;
} cut_t;

/* What a plan may know of a value. Other elements would only make plans differ for nothing. */
static carried_t seen_of(const value_t *value, const carried_t *carried) {
  if (carried->is_sequence) return (carried_t){.is_sequence = true};
  const view_t *view = &carried->view;
  const void *host = value->decides_shapes ? carried->host : NULL;
  return (carried_t){{NULL, inner_dtype(view->dtype), view->shape},
                     shape_elements(&view->shape) ? host : ""};
}

bool segment_reads_fit(const plan_t *plan, carried_t *const *carried) {
  for (size_t i = 0; i < plan->input_count; i++) {
    const segment_read_t *read = &plan->segment->reads[i];
    const carried_t *then = &read->seen;
    const carried_t now = seen_of(read->value, carried[read->value->index]);
    if (now.is_sequence != then->is_sequence || now.view.dtype != then->view.dtype ||
        !shape_equal(&now.view.shape, &then->view.shape) || !now.host != !then->host ||
        (now.host &&
         memcmp(now.host, then->host, tensor_bytes(now.view.dtype, &now.view.shape)) != 0)) {
      return false;
    }
  }
  return true;
}

static const void *keep_elements(lowering_t *lowering, const void *host, const view_t *form) {
  const void *copy =
      arena_copy(&lowering->plan->arena, host, tensor_bytes(form->dtype, &form->shape));
  builder_have_memory(&lowering->builder, copy);
  return copy;
}

static tensor_t read_value(lowering_t *lowering, const value_t *value) {
  cut_t *cut = (cut_t *)lowering;
  builder_t *builder = &lowering->builder;
  carried_t seen = seen_of(value, cut->carried[value->index]);
  builder->wide = value->wide;
  tensor_t tensor;
  if (seen.is_sequence) {
    tensor = builder_number(builder, DTYPE_BOOL, 0);
  } else if (seen.host) {
    tensor = builder_constant(builder, seen.view.dtype, &seen.view.shape, seen.host);
    seen.host = keep_elements(lowering, seen.host, &seen.view);
  } else {
    tensor = builder_new(builder, seen.view.dtype, &seen.view.shape, PACKING_DENSE);
  }
  const size_t count = cut->read_count + 1;
  if (builder_have_memory(
          builder,
          memory_reserve(&cut->reads, &cut->read_capacity, count, sizeof *cut->reads) &&
              memory_reserve(&cut->read_tensors, &cut->tensor_capacity, count, sizeof tensor))) {
    tensor.buffer->is_sequence = seen.is_sequence;
    tensor.buffer->read_as = count;
    cut->reads[cut->read_count] = (segment_read_t){value, seen};
    cut->read_tensors[cut->read_count++] = tensor;
  }
  return tensor;
}

/* The value that `tensor` was read as, if it is still all of that; otherwise NULL. */
static const value_t *value_read_as(const cut_t *cut, const tensor_t *tensor) {
  const size_t number = tensor->buffer->read_as;
  if (!number) return NULL;
  return tensors_are_same(tensor, &cut->read_tensors[number - 1]) ? cut->reads[number - 1].value
                                                                  : NULL;
}

static bool is_written(const cut_t *cut, const value_t *value) {
  const tensor_t *tensor = &cut->lowering.computed[value->index];
  return tensor->buffer && value_is_live(value, cut->lowering.plan->stop) &&
         value_read_as(cut, tensor) != value;
}

static void add_write(cut_t *cut, const value_t *value, segment_write_t *write, plan_port_t *port) {
  builder_t *builder = &cut->lowering.builder;
  const tensor_t tensor = cut->lowering.computed[value->index];
  *write = (segment_write_t){value, value_read_as(cut, &tensor)};
  *port = (plan_port_t){.block = -1};
  if (write->same_as) return;
  if (tensor.buffer->host && shape_elements(&tensor.shape) <= SMALL_TENSOR) {
    const void *elements = builder_elements(builder, tensor, tensor.buffer->dtype);
    write->known.view = view_dense(NULL, tensor.buffer->dtype, &tensor.shape);
    if (elements) write->known.host = keep_elements(&cut->lowering, elements, &write->known.view);
  } else {
    port->view = builder_place(builder, tensor, &port->block);
    port->used = true;
  }
}

/* A node that is done between plans cannot reach the weights, so its constants are left for it. */
static void add_writes(cut_t *cut) {
  builder_t *builder = &cut->lowering.builder;
  plan_t *plan = cut->lowering.plan;
  const graph_t *graph = builder->graph;
  const node_t *next = &graph->nodes[plan->stop];
  for (size_t i = 0; i < next->input_count && next->op->between_plans; i++) {
    const value_t *input = next->inputs[i];
    if (input && input->constant) {
      cut->lowering.computed[input->index] = builder_value(builder, input, NULL);
    }
  }
  size_t count = 0;
  for (size_t i = 0; i < graph->value_count; i++) count += is_written(cut, graph->values[i]);
  segment_write_t *writes = plan->segment->writes =
      arena_zeroed(&plan->arena, count, sizeof *writes);
  plan->results = arena_zeroed(&plan->arena, count, sizeof *plan->results);
  if (!builder_have_memory(builder, writes && plan->results)) return;
  for (size_t i = 0; i < graph->value_count && !builder->status; i++) {
    if (!is_written(cut, graph->values[i])) continue;
    add_write(cut, graph->values[i], &writes[plan->result_count],
              &plan->results[plan->result_count]);
    plan->result_count++;
  }
}

/* lowering_finish marks those that a launch or a result uses. */
static void add_reads(cut_t *cut) {
  builder_t *builder = &cut->lowering.builder;
  plan_t *plan = cut->lowering.plan;
  plan->segment->reads = arena_copy(&plan->arena, cut->reads, cut->read_count * sizeof *cut->reads);
  plan->inputs = arena_zeroed(&plan->arena, cut->read_count, sizeof *plan->inputs);
  if (!builder_have_memory(builder, plan->segment->reads && plan->inputs)) return;
  plan->input_count = cut->read_count;
  for (size_t i = 0; i < cut->read_count; i++) {
    plan_port_t *port = &plan->inputs[i];
    port->block = -1;
    if (!cut->read_tensors[i].buffer->host) {
      port->view = builder_place(builder, cut->read_tensors[i], &port->block);
    }
  }
}

pipeline_status_t segment_build(const program_t *program, launcher_t *launcher,
                                const plan_key_t *key, plan_t *plan, pipeline_error_t *error) {
  cut_t cut = {.carried = key->carried};
  builder_t *builder = &cut.lowering.builder;
  if (lowering_begin(&cut.lowering, program, launcher, plan, error)) {
    cut.lowering.read = read_value;
    plan->key = (plan_key_t){key->wanted, .start = key->start};
    plan->segment = arena_zeroed(&plan->arena, 1, sizeof *plan->segment);
    if (builder_have_memory(builder, plan->segment)) lower_nodes(&cut.lowering, key->start);
  }
  if (!builder->status && plan->stops_early) add_writes(&cut);
  if (!builder->status && !plan->stops_early) lower_outputs(&cut.lowering);
  if (!builder->status) add_reads(&cut);
  if (!builder->status) lowering_finish(&cut.lowering);
  builder_clear(builder);
  memory_free(cut.reads);
  memory_free(cut.read_tensors);
  return builder->status;
}
