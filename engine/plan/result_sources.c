#include "engine/plan/result_sources.h"

#include "engine/plan/block_uses.h"

static bool only_copies(const kernel_t *kernel, const view_t *result) {
  const view_t *out = &kernel->out;
  return kernel->kind == KERNEL_MAP && kernel->map.op == MAP_COPY &&
         epilogue_is_identity(&kernel->epilogue) && kernel->in[0].dtype == result->dtype &&
         out->dtype == result->dtype && out->data == result->data &&
         shape_elements(&out->shape) == shape_elements(&result->shape);
}

/* The outermost axis of `out` that is part of a line of `length` elements, `stride` apart. -1 if
 * there is none. */
static int outer_axis_of(const view_t *out, int32_t length, int64_t stride) {
  for (int axis = 0; axis < out->shape.rank; axis++) {
    const int32_t dim = out->shape.dims[axis];
    if (dim > 1 && length % dim == 0 && out->strides[axis] == length / dim * stride) return axis;
  }
  return -1;
}

/* Describes the result's elements in the copy's input. False unless each of its axes is some whole
 * axes of the copy's, and its first, by which a batch is dealt out, at most one. */
static bool find_source(const kernel_t *copy, const view_t *result, view_t *source) {
  shape_t *shape = &source->shape;
  *source = (view_t){copy->in[0].data, result->dtype, {result->shape.dims[0] == 1, {1}}};
  for (int axis = 0; axis < result->shape.rank; axis++) {
    for (int32_t left = result->shape.dims[axis]; left > 1;) {
      const int found = outer_axis_of(&copy->out, left, result->strides[axis]);
      if (found < 0 || shape->rank == MAX_RANK) return false;
      source->strides[shape->rank] = copy->in[0].strides[found];
      left /= shape->dims[shape->rank++] = copy->out.shape.dims[found];
    }
  }
  return shape->dims[0] == result->shape.dims[0];
}

/* A result of many channels is transposed as it is copied out, which is quick only in long runs. */
static bool may_move(const view_t *result) {
  const int rank = result->shape.rank;
  return rank && shape_elements(&result->shape) && result->strides[rank - 1] <= CHANNEL_GROUP;
}

void take_results_from_sources(builder_t *builder, plan_t *plan) {
  const block_uses_t *uses = count_block_uses(builder);
  for (size_t i = 0; uses && i < plan->result_count; i++) {
    plan_port_t *port = &plan->results[i];
    if (port->block < 0 || uses[port->block].writes != 1 || uses[port->block].reads) continue;
    const launch_t *copy = uses[port->block].last_writer;
    view_t source;
    if (copy->blocks[FIRST_INPUT] < 0 || !may_move(&port->view) ||
        !only_copies(&copy->kernel, &port->view) || !inputs_are_final(uses, copy) ||
        !find_source(&copy->kernel, &port->view, &source)) {
      continue;
    }
    port->block = copy->blocks[FIRST_INPUT];
    port->split = source.shape;
    source.shape = port->view.shape;
    port->view = source;
  }
}
