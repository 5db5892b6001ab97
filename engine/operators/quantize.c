/* Conversions between floats and the integers that stand for them. Each is one map, computed in
 * fp32 whatever the precision. */
#include "engine/onnx/import.h"
#include "engine/operators/operators.h"

enum { SCALE = 1, ZERO_POINT };

/* Repeats each of the parameter's elements along `axis` for a block of `x`. */
static tensor_t by_blocks(builder_t *builder, tensor_t parameter, const shape_t *x, int axis,
                          int64_t block) {
  shape_t shape = parameter.shape;
  block = min_int(block, max_int(x->dims[axis], 1));
  if (shape.rank != x->rank || shape.rank == MAX_RANK ||
      shape.dims[axis] != divide_up(x->dims[axis], block)) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "%s does not fit %s in blocks of %lld",
                 shape_text(&shape).text, shape_text(x).text, (long long)block);
    return parameter;
  }
  tensor_t repeated = tensor_insert_axis(parameter, axis + 1);
  repeated.shape.dims[axis + 1] = (int32_t)block;
  shape.dims[axis] = builder_dim(builder, shape.dims[axis] * block);
  return tensor_slice(builder_reshape(builder, repeated, &shape), axis, 0, x->dims[axis], 1);
}

/* A scale or a zero point, as a tensor that broadcasts over `x`. */
static tensor_t spread_over(builder_t *builder, const node_t *node, tensor_t parameter,
                            const shape_t *x) {
  const int64_t block = node_int(node, "block_size", 0);
  if (!parameter.buffer) return builder_scalar(builder, 0);
  if (shape_elements(&parameter.shape) == 1) {
    parameter.shape.rank = 0;
    return parameter.buffer->host ? builder_scalar(builder, builder_float(builder, parameter))
                                  : parameter;
  }
  if (block <= 0 && parameter.shape.rank > 1) return parameter;
  const int axis = builder_axis(builder, node_int(node, "axis", 1), x->rank);
  if (builder->status) return parameter;
  if (block > 0) return by_blocks(builder, parameter, x, axis, block);
  while (parameter.shape.rank < x->rank - axis) parameter = tensor_insert_axis(parameter, 1);
  return parameter;
}

static tensor_t convert(builder_t *builder, const node_t *node, const tensor_t *in, dtype_t dtype,
                        const epilogue_t *epilogue) {
  const bool wide = builder->wide;
  builder->wide = true;
  const tensor_t operands[] = {
      dtype == DTYPE_F32 ? in[0] : builder_cast(builder, in[0], DTYPE_F32),
      spread_over(builder, node, in[SCALE], &in[0].shape),
      spread_over(builder, node, in[ZERO_POINT], &in[0].shape),
  };
  builder->wide = wide;
  const tensor_t out = builder_new_like(builder, dtype, &in[0].shape, in[0]);
  builder_map_into(builder, out, node->op->variant, operands, epilogue);
  return out;
}

pipeline_status_t prepare_quantize(graph_t *graph, node_t *node, pipeline_error_t *error) {
  const int64_t code = node_int(node, "output_dtype", 0);
  const bool gives_floats = node->op->variant == MAP_DEQUANTIZE;
  dtype_t dtype = DTYPE_U8;
  const bool known = dtype_from_onnx(code, &dtype) || nibbles_from_onnx(code, &dtype);
  if (!code || (known && dtype_is_float(dtype) == gives_floats)) return PIPELINE_OK;
  return graph_refuse(graph, error, "%s to %s", node->type, onnx_type_name(code));
}

/* The variant is MAP_QUANTIZE or MAP_REQUANTIZE. */
void lower_quantize(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int64_t code = node_int(node, "output_dtype", 0);
  dtype_t dtype = DTYPE_U8;
  bool nibbles = !dtype_from_onnx(code, &dtype) && nibbles_from_onnx(code, &dtype);
  if (in[ZERO_POINT].buffer) {
    dtype = in[ZERO_POINT].buffer->dtype;
    nibbles |= node->inputs[ZERO_POINT]->nibbles;
  }
  if (dtype_bytes(dtype) > 2 || dtype == DTYPE_BOOL) {
    builder_fail(builder, PIPELINE_UNSUPPORTED, "it does not give %s", dtype_name(dtype));
    return;
  }
  const int shift = nibbles ? 4 : 0;
  const epilogue_t saturation = {ACTIVATION_CLIP, (float)(dtype_lowest(dtype) >> shift),
                                 (float)(dtype_highest(dtype) >> shift)};
  *out = convert(builder, node, in, dtype, &saturation);
}

void lower_dequantize(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  *out = convert(builder, node, in, DTYPE_F32, NULL);
}

/* The least or the greatest of 0 and the elements. It goes an axis at a time, since a device does
 * one long reduction slowly. */
static tensor_t bound_of(builder_t *builder, tensor_t x, reduction_t reduction) {
  const row_order_t order = tensor_row_order(&x);
  x = tensor_permute(x, order.to_memory);
  while (x.shape.rank) {
    const int last = x.shape.rank - 1;
    x = x.shape.dims[last] == 1 ? tensor_remove_axis(x, last)
                                : reduce_axes(builder, x, 1U << last, reduction, false);
  }
  return builder_binary(builder, reduction == REDUCTION_MAX ? MAP_MAXIMUM : MAP_MINIMUM, x,
                        builder_scalar(builder, 0));
}

static tensor_t to_bytes(builder_t *builder, const tensor_t *operands) {
  const tensor_t out = builder_new_like(builder, DTYPE_U8, &operands[0].shape, operands[0]);
  builder_map_into(builder, out, MAP_QUANTIZE, operands,
                   &(epilogue_t){ACTIVATION_CLIP, 0, UINT8_MAX});
  return out;
}

/* A tensor of zeros has a scale of 1. */
void lower_dynamic_quantize(builder_t *builder, const node_t *node, const tensor_t *in,
                            tensor_t *out) {
  builder->wide = true;
  const tensor_t low = bound_of(builder, in[0], REDUCTION_MIN);
  const tensor_t range =
      builder_binary(builder, MAP_SUBTRACT, bound_of(builder, in[0], REDUCTION_MAX), low);
  const tensor_t step =
      builder_binary(builder, MAP_DIVIDE, range, builder_scalar(builder, UINT8_MAX));
  const tensor_t scale =
      builder_map(builder, MAP_SELECT, (tensor_t[]){step, builder_scalar(builder, 1), range}, NULL);
  const tensor_t zero = to_bytes(builder, (tensor_t[]){builder_affine(builder, low, -1, 0), scale,
                                                       builder_scalar(builder, 0)});
  const tensor_t results[] = {to_bytes(builder, (tensor_t[]){in[0], scale, zero}), scale, zero};
  memcpy(out, results, node->output_count * sizeof *out);
}

/* A list of parameters for the rows of a matrix becomes a column. */
void lower_by_rows(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  (void)builder;
  (void)node;
  const bool is_list = in[0].shape.rank == 1 && in[0].shape.dims[0] > 1;
  *out = is_list ? tensor_insert_axis(in[0], 1) : in[0];
}

/* ---- MatMulNBits ----------------------------------------------------------------------------- */

static tensor_t as_rows(builder_t *builder, tensor_t tensor, int32_t rows) {
  const shape_t shape = {2, {rows, (int32_t)(shape_elements(&tensor.shape) / rows)}};
  return builder_reshape(builder, tensor, &shape);
}

/* The first `count` numbers of each row of bytes, in which the low bits come first. */
static tensor_t unpacked(builder_t *builder, tensor_t bytes, int bits, int32_t count) {
  uint8_t shifts[8];
  for (int i = 0; i < 8 / bits; i++) shifts[i] = (uint8_t)(i * bits);
  if (bytes.buffer->dtype != DTYPE_U8 || (int64_t)bytes.shape.dims[1] * (8 / bits) < count) {
    builder_fail(builder, PIPELINE_BAD_MODEL, "its packed weights or zero points do not fit it");
    return bytes;
  }
  const tensor_t numbers =
      builder_binary(builder, MAP_SHIFT_RIGHT, tensor_insert_axis(bytes, 2),
                     builder_constant(builder, DTYPE_U8, &(shape_t){1, {8 / bits}}, shifts));
  builder_map_into(builder, numbers, MAP_BIT_AND,
                   (tensor_t[]){numbers, builder_number(builder, DTYPE_U8, (1 << bits) - 1)}, NULL);
  return tensor_slice(as_rows(builder, numbers, bytes.shape.dims[0]), 1, 0, count, 1);
}

/* The [K, N] floats that a MatMulNBits multiplies by, from its weights, scales and zero points. */
void lower_block_weights(builder_t *builder, const node_t *node, const tensor_t *in,
                         tensor_t *out) {
  const int64_t bits = node_int(node, "bits", 4);
  const int32_t rows = builder_dim(builder, node_int(node, "N", 0));
  const int32_t depth = builder_dim(builder, node_int(node, "K", 0));
  if (!rows || bits < 2 || 8 % bits) {
    builder_fail(builder, PIPELINE_UNSUPPORTED, "it takes 2, 4 or 8 bits, and an N above 0");
    return;
  }
  const bool wide = builder->wide;
  builder->wide = true;
  tensor_t operands[] = {unpacked(builder, as_rows(builder, in[0], rows), (int)bits, depth),
                         as_rows(builder, in[SCALE], rows),
                         builder_scalar(builder, (float)(1 << (bits - 1)))};
  if (in[ZERO_POINT].buffer) operands[ZERO_POINT] = as_rows(builder, in[ZERO_POINT], rows);
  if (operands[ZERO_POINT].buffer->dtype != DTYPE_F32) {
    operands[ZERO_POINT] =
        unpacked(builder, operands[ZERO_POINT], (int)bits, operands[SCALE].shape.dims[1]);
  }
  builder->wide = wide;
  if (!builder->status) {
    *out = tensor_move_axis(convert(builder, node, operands, DTYPE_F32, NULL), 0, 1);
  }
}
