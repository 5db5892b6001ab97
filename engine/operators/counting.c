/* Operators that count along an axis. */
#include "engine/operators/operators.h"

static int64_t read_real_range(builder_t *builder, const tensor_t *in, ramp_t *ramp) {
  *ramp = (ramp_t){.real_start = builder_float(builder, in[0]),
                   .real_step = builder_float(builder, in[2])};
  const double count =
      ceil((builder_float(builder, in[1]) - ramp->real_start) / (double)ramp->real_step);
  return isfinite(count) ? (int64_t)fmin(fmax(count, 0), 0x1p62) : -1;
}

static int64_t read_whole_range(builder_t *builder, const tensor_t *in, ramp_t *ramp) {
  *ramp = (ramp_t){builder_int(builder, in[0]), builder_int(builder, in[2])};
  if (!ramp->step) return -1;
  const __int128 distance = (__int128)builder_int(builder, in[1]) - ramp->start;
  const __int128 count = (distance + ramp->step - (ramp->step > 0 ? 1 : -1)) / ramp->step;
  return count < 0 ? 0 : count > INT64_MAX ? INT64_MAX : (int64_t)count;
}

void lower_range(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  (void)node;
  const dtype_t dtype = in[0].buffer->dtype;
  kernel_t kernel = {KERNEL_FORMULA, .formula = {FORMULA_RAMP}};
  const int64_t count =
      (dtype == DTYPE_F32 ? read_real_range : read_whole_range)(builder, in, &kernel.formula.ramp);
  if (count < 0) builder_fail(builder, PIPELINE_BAD_INPUT, "its steps never reach its limit");
  *out = builder_new(builder, dtype, &(shape_t){1, {builder_dim(builder, count)}}, PACKING_DENSE);
  builder_emit(builder, kernel, *out, NULL, 0);
}

tensor_t running_sum(builder_t *builder, tensor_t in, int axis, bool exclusive, bool reversed) {
  const tensor_t out = builder_new(builder, in.buffer->dtype, &in.shape, PACKING_DENSE);
  if (builder->status || !shape_elements(&out.shape)) return out;
  const int32_t extent = in.shape.dims[axis];
  kernel_t kernel = {KERNEL_FORMULA, .formula = {FORMULA_RUNNING_SUM, {2}, .exclusive = exclusive}};
  tensor_t lines[] = {in, out};
  for (int i = 0; i < 2; i++) {
    if (reversed) {
      lines[i] = tensor_slice(lines[i], axis, extent - 1, extent, -1);
    }
    kernel.formula.lookup.extents[i] = extent;
    kernel.formula.lookup.strides[i] = lines[i].strides[axis];
    lines[i] = tensor_remove_axis(lines[i], axis);
  }
  builder_emit(builder, kernel, lines[1], lines, 1);
  return out;
}

void lower_cum_sum(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int axis = builder_axis(builder, builder_int(builder, in[1]), in[0].shape.rank);
  *out = running_sum(builder, in[0], axis, node_int(node, "exclusive", 0),
                     node_int(node, "reverse", 0));
}

void lower_trilu(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  if (!builder_expect_rank(builder, in[0], 2, MAX_RANK)) return;
  const int32_t *dims = in[0].shape.dims + in[0].shape.rank - 2;
  const tensor_t rows = builder_positions(builder, &(shape_t){2, {dims[0], 1}});
  const tensor_t columns = builder_positions(builder, &(shape_t){1, {dims[1]}});
  const tensor_t diagonals[] = {
      builder_binary(builder, MAP_SUBTRACT, columns, rows),
      in[1].buffer ? builder_cast(builder, in[1], DTYPE_I64)
                   : builder_number(builder, DTYPE_I64, 0),
  };
  const tensor_t operands[] = {
      in[0],
      builder_number(builder, in[0].buffer->dtype, 0),
      builder_test(builder, node_int(node, "upper", 1) ? MAP_GREATER_OR_EQUAL : MAP_LESS_OR_EQUAL,
                   diagonals),
  };
  *out = builder_map(builder, MAP_SELECT, operands, NULL);
}
