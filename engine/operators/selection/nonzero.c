/* The positions of a mask's set elements. One node counts them, and a second, which is planned once
 * the host has read the count, lists them. Both work on runs, so that a device has many threads. */
#include "engine/operators/operators.h"

enum { RUN = 512 };

/* The mask as int32 rows, with zeros after its end. */
static tensor_t in_runs(builder_t *builder, tensor_t mask) {
  const int64_t count = shape_elements(&mask.shape);
  const int32_t width = (int32_t)clamp_int(count, 1, RUN);
  const shape_t shape = {2, {builder_dim(builder, divide_up(count, width)), width}};
  const tensor_t runs = builder_new_filled(builder, DTYPE_I32, &shape, 0);
  const int32_t last = mask.shape.rank ? mask.shape.dims[mask.shape.rank - 1] : 1;
  builder_copy(builder, tensor_with_pitch(runs.buffer, 0, &mask.shape, last), mask);
  return runs;
}

static tensor_t sum_last_axis(builder_t *builder, tensor_t tensor) {
  return reduce_axes(builder, tensor, 1U << (tensor.shape.rank - 1), REDUCTION_SUM, false);
}

void lower_count(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  (void)node;
  *out = sum_last_axis(builder, sum_last_axis(builder, in_runs(builder, in[0])));
}

/* The row-major numbers of the set elements. Each of the others goes to one more, spare, place. */
static tensor_t set_numbers(builder_t *builder, tensor_t mask, int32_t count) {
  const tensor_t runs = in_runs(builder, mask);
  const tensor_t before = running_sum(builder, sum_last_axis(builder, runs), 0, true, false);
  const tensor_t choice[] = {
      builder_binary(builder, MAP_ADD, running_sum(builder, runs, 1, true, false),
                     tensor_insert_axis(before, 1)),
      builder_number(builder, DTYPE_I32, count), runs};
  const tensor_t places = builder_map(builder, MAP_SELECT, choice, NULL);
  const tensor_t numbers = builder_positions(builder, &runs.shape);
  const shape_t room = {1, {builder_dim(builder, count + 1LL)}};
  const tensor_t listed = builder_new(builder, DTYPE_I64, &room, PACKING_DENSE);
  scatter_along_axis(builder, listed, 0, places, numbers, true);
  return tensor_slice(listed, 0, 0, count, 1);
}

/* The inputs are the mask and its count. The output has a row of coordinates for each axis. */
void lower_positions(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  (void)node;
  const shape_t *shape = &in[0].shape;
  const tensor_t numbers =
      set_numbers(builder, in[0], builder_dim(builder, builder_int(builder, in[1])));
  *out = tensor_insert_axis(numbers, 0);
  if (shape->rank <= 1) return;
  int64_t strides[MAX_RANK];
  int64_t dims[MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) {
    strides[axis] = shape_span(shape, axis + 1, shape->rank);
    dims[axis] = shape->dims[axis];
  }
  const shape_t column = {2, {shape->rank, 1}};
  *out = builder_binary(builder, MAP_DIVIDE, *out,
                        builder_constant(builder, DTYPE_I64, &column, strides));
  *out = builder_binary(builder, MAP_MODULO, *out,
                        builder_constant(builder, DTYPE_I64, &column, dims));
}
