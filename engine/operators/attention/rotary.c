/* RotaryEmbedding, the standard's and ONNX Runtime's. */
#include "engine/operators/attention/attention.h"

tensor_t rotate_heads(builder_t *builder, tensor_t x, tensor_t cosines, tensor_t sines,
                      bool interleaved) {
  if (!builder_expect_float(builder, cosines, 3, 3) ||
      !builder_expect_float(builder, sines, 3, 3)) {
    return x;
  }
  const int64_t pairs = cosines.shape.dims[2];
  const int64_t rest = x.shape.dims[3] - 2 * pairs;
  if (rest < 0) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "%lld angles are too many for heads of %d",
                 (long long)pairs, x.shape.dims[3]);
    return x;
  }
  const int64_t step = interleaved ? 2 : 1;
  const int64_t starts[] = {0, interleaved ? 1 : pairs};
  const tensor_t factors[] = {builder_affine(builder, sines, -1, 0), sines};
  tensor_t crossed[2];
  for (int i = 0; i < 2; i++) {
    crossed[i] = builder_binary(builder, MAP_MULTIPLY, tensor_slice(x, 3, starts[!i], pairs, step),
                                tensor_insert_axis(factors[i], 1));
  }
  const tensor_t out = new_heads(builder, x.shape);
  for (int i = 0; i < 2; i++) {
    const tensor_t terms[] = {tensor_slice(x, 3, starts[i], pairs, step),
                              tensor_insert_axis(cosines, 1), crossed[i]};
    builder_map_into(builder, tensor_slice(out, 3, starts[i], pairs, step), MAP_MULTIPLY_ADD, terms,
                     NULL);
  }
  builder_copy(builder, tensor_slice(out, 3, 2 * pairs, rest, 1),
               tensor_slice(x, 3, 2 * pairs, rest, 1));
  return out;
}

/* `tables` is the cosines and the sines, which the optional `positions` index. */
static tensor_t rotate(builder_t *builder, const node_t *node, tensor_t x, const tensor_t *tables,
                       tensor_t positions) {
  const int64_t turned = node_int(node, "rotary_embedding_dim", 0) / 2;
  tensor_t angles[] = {tables[0], tables[1]};
  for (int i = 0; i < 2; i++) {
    if (positions.buffer) angles[i] = gather_rows(builder, angles[i], positions);
    if (!builder_expect_float(builder, angles[i], 3, 3) || turned <= 0) continue;
    angles[i] = tensor_slice(angles[i], 2, 0, min_int(turned, angles[i].shape.dims[2]), 1);
  }
  if (builder->status) return x;
  int64_t heads = node_int(node, "num_heads", 0);
  if (!heads) heads = x.shape.dims[2] / max_int(2LL * angles[0].shape.dims[2], 1);
  const tensor_t out = rotate_heads(builder, split_heads(builder, x, heads), angles[0], angles[1],
                                    node_int(node, "interleaved", 0));
  return x.shape.rank == 3 ? join_heads(builder, out) : out;
}

void lower_rotary(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  *out = rotate(builder, node, in[0], in + 1, in[3]);
}

/* Here the positions come second, and a list of one is the first of a run. */
void lower_runtime_rotary(builder_t *builder, const node_t *node, const tensor_t *in,
                          tensor_t *out) {
  tensor_t positions = builder_cast(builder, in[1], DTYPE_I64);
  if (!builder_expect_rank(builder, in[0], 3, 4)) return;
  if (positions.shape.rank < 2) {
    const shape_t run = {2, {1, in[0].shape.dims[in[0].shape.rank - 2]}};
    positions = builder_binary(builder, MAP_ADD, builder_positions(builder, &run), positions);
  }
  *out = rotate(builder, node, in[0], in + 2, positions);
}
