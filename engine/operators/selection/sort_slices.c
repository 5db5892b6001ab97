/* The part of Unique whose size is known: sorting a tensor's slices along an axis. */
#include "engine/operators/operators.h"

/* Each column of `columns` is a slice. Sorts are stable, so sorting by each row from the last to
 * the first gives the order of a dictionary. */
static tensor_t order_of(builder_t *builder, tensor_t columns) {
  const int32_t count = columns.shape.dims[1];
  tensor_t order = builder_positions(builder, &(shape_t){1, {count}});
  for (int32_t row = columns.shape.dims[0] - 1; row >= 0 && count > 1 && !builder->status; row--) {
    const tensor_t keys = gather_along_last_axis(builder, tensor_at(columns, 0, row), order);
    order = gather_along_last_axis(builder, order, best_positions(builder, keys, count, false));
  }
  return order;
}

/* The outputs are the slices' positions in order, and whether each differs from the one before. */
void lower_sort_slices(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int rank = in[0].shape.rank;
  const int axis = builder_axis(builder, node_int(node, "axis", 0), rank);
  if (builder->status) return;
  const tensor_t moved = tensor_move_axis(in[0], axis, rank - 1);
  const int32_t count = moved.shape.dims[rank - 1];
  const shape_t shape = {2, {builder_dim(builder, shape_span(&moved.shape, 0, rank - 1)), count}};
  const tensor_t columns = builder_reshape(builder, moved, &shape);
  tensor_t places = out[0] = order_of(builder, columns);
  if (node->output_count == 1) return;
  tensor_broadcast(places, &shape, &places);
  const tensor_t sorted = gather_along_last_axis(builder, columns, places);
  const int64_t pairs = max_int(count - 1, 0);
  const tensor_t neighbours[] = {tensor_slice(sorted, 1, 0, pairs, 1),
                                 tensor_slice(sorted, 1, 1, pairs, 1)};
  const tensor_t differs =
      reduce_axes(builder, builder_test(builder, MAP_UNEQUAL, neighbours), 1, REDUCTION_MAX, false);
  out[1] = builder_new_filled(builder, DTYPE_BOOL, &out[0].shape, 1);
  builder_copy(builder, tensor_slice(out[1], 0, 1, pairs, 1), differs);
}
