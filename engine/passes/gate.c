#include "engine/passes/passes.h"

/* One thread block computes a whole gate, which is slower than two convolutions once a layer has
 * more weights than this. */
enum { GATE_WEIGHT_LIMIT = 1 << 16 };

static bool is_gate_layer(const node_t *node) {
  if (!node_is(node, "Conv") || node->input_count != 1 || node->least_rank > 4) return false;
  const filter_shape_t *shape = &node->filter->shape;
  ints_t pads = node_ints(node, "pads");
  for (size_t i = 0; i < pads.count; i++) {
    if (pads.at[i]) return false;
  }
  return node->filter->origin == FILTER_CONV && node->filter->image_rank == 4 &&
         shape->groups == 1 && shape->size[0] == 1 && shape->size[1] == 1 &&
         shape->outputs <= GATE_MAX_CHANNELS &&
         (int64_t)shape->outputs * shape->inputs <= GATE_WEIGHT_LIMIT;
}

static bool is_mean_of_pixels(const node_t *node) {
  ints_t axes = reduced_axes(node, "ReduceMean");
  if (axes.count != 2) return node_is(node, "GlobalAveragePool");
  unsigned mask = 0;
  for (size_t i = 0; i < 2; i++) {
    mask |= axes.at[i] >= -4 && axes.at[i] < 4 ? 1U << (axes.at[i] & 3) : 0;
  }
  return mask == 0xc;
}

/* x * second(first(mean(x))), where the two layers go down to a few channels and back. The fused
 * node has the second layer's filter and epilogue. */
static pipeline_status_t fuse_gate(graph_t *graph, node_t *product, int side,
                                   pipeline_error_t *error) {
  const node_t *second = sole_producer(product->inputs[side]);
  const node_t *first = is_gate_layer(second) ? sole_producer(second->inputs[0]) : NULL;
  if (!first || !is_gate_layer(first)) return PIPELINE_OK;
  const node_t *mean = first->inputs[0]->producer;
  if (!is_mean_of_pixels(mean) || mean->inputs[0] != product->inputs[!side] ||
      first->filter->shape.inputs != second->filter->channels ||
      first->filter->channels != second->filter->shape.inputs) {
    return PIPELINE_OK;
  }
  product->inner = arena_copy(&graph->arena, first, sizeof *first);
  product->filter = second->filter;
  product->epilogue = second->epilogue;
  product->inputs[0] = mean->inputs[0];
  product->input_count = 1;
  op_assign(product, OP_GATE);
  return product->inner ? PIPELINE_OK : error_no_memory(error);
}

/* x + x * gate is x * (gate + 1). */
static void fuse_skip(node_t *add, int side) {
  node_t *gate = sole_producer(add->inputs[side]);
  if (!node_is(gate, OP_GATE) || gate->inputs[0] != add->inputs[!side]) return;
  if (!gate->epilogue.affine) gate->epilogue.scale = 1;
  gate->epilogue.affine = true;
  gate->epilogue.shift += 1;
  take_place(add, gate);
}

pipeline_status_t pass_gate(graph_t *graph, node_t *node, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (int side = 0; side < 2 && !status && epilogue_is_identity(&node->epilogue); side++) {
    if (node_is(node, "Mul")) status = fuse_gate(graph, node, side, error);
    if (node_is(node, "Add")) fuse_skip(node, side);
  }
  return status;
}
