/* Operators that repeat a tensor, or move blocks between its channels and its pixels. */
#include "engine/operators/operators.h"

void lower_tile(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  (void)node;
  const shape_t repeats = builder_shape(builder, builder_ints(builder, in[1]));
  if (repeats.rank != in[0].shape.rank) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "its repeats do not fit %s",
                 shape_text(&in[0].shape).text);
  }
  *out = in[0];
  for (int axis = repeats.rank - 1; axis >= 0 && !builder->status; axis--) {
    if (repeats.dims[axis] == 1) continue;
    shape_t shape = out->shape;
    shape_t runs = {3,
                    {builder_dim(builder, shape_span(&shape, 0, axis)), 1,
                     builder_dim(builder, shape_span(&shape, axis, shape.rank))}};
    shape.dims[axis] = builder_dim(builder, (int64_t)shape.dims[axis] * repeats.dims[axis]);
    builder_dim(builder, shape_elements(&shape));
    if (builder->status) return;
    *out = builder_reshape(builder, *out, &runs);
    runs.dims[1] = repeats.dims[axis];
    tensor_broadcast(*out, &runs, out);
    *out = builder_reshape(builder, *out, &shape);
  }
}

static const char *const block_orders[] = {"DCR", "CRD", NULL};

pipeline_status_t prepare_blocks(graph_t *graph, node_t *node, pipeline_error_t *error) {
  enum { LARGEST_BLOCK = 1 << 14 };
  const int64_t side = node_int(node, "blocksize", 0);
  if (side >= 1 && side <= LARGEST_BLOCK) {
    return check_choice(graph, node, "mode", block_orders, error);
  }
  return error_set(error, PIPELINE_BAD_MODEL, "its blocksize must be from 1 to %d", LARGEST_BLOCK);
}

/* Views of both tensors as N, C, H, block row, W, block column. `wide` has a block's elements among
 * its pixels, and `deep` among its channels. */
static void view_as_blocks(builder_t *builder, const node_t *node, int32_t side, tensor_t *wide,
                           tensor_t *deep) {
  const int32_t *dims = deep->shape.dims;
  const int32_t channels = wide->shape.dims[1];
  const bool channel_first = node_choice(node, "mode", block_orders);
  const shape_t by_pixel = {6, {dims[0], channels, dims[2], side, dims[3], side}};
  const shape_t by_channel = channel_first
                                 ? (shape_t){6, {dims[0], channels, side, side, dims[2], dims[3]}}
                                 : (shape_t){6, {dims[0], side, side, channels, dims[2], dims[3]}};
  *wide = builder_reshape(builder, *wide, &by_pixel);
  *deep = tensor_permute(builder_reshape(builder, *deep, &by_channel),
                         channel_first ? (int[]){0, 1, 4, 2, 5, 3} : (int[]){0, 3, 4, 1, 5, 2});
}

/* The variant is true for DepthToSpace. */
void lower_blocks(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const bool to_space = node->op->variant;
  const int64_t side = node_int(node, "blocksize", 0);
  if (!builder_expect_rank(builder, in[0], 4, 4)) return;
  shape_t shape = in[0].shape;
  for (int axis = 1; axis < 4; axis++) {
    const int64_t factor = axis == 1 ? side * side : side;
    const bool shrinks = (axis == 1) == to_space;
    if (shrinks && shape.dims[axis] % factor) {
      builder_fail(builder, PIPELINE_BAD_INPUT, "%s does not divide into blocks of %d",
                   shape_text(&in[0].shape).text, (int)side);
    }
    shape.dims[axis] =
        builder_dim(builder, shrinks ? shape.dims[axis] / factor : shape.dims[axis] * factor);
  }
  if (builder->status) return;
  tensor_t to = *out = builder_new_like(builder, in[0].buffer->dtype, &shape, in[0]);
  tensor_t from = in[0];
  view_as_blocks(builder, node, (int32_t)side, to_space ? &to : &from, to_space ? &from : &to);
  builder_copy(builder, to, from);
}
