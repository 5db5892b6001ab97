/* Computing attention: in one kernel where it has no mask, and otherwise as two products. */
#include "engine/operators/attention/attention.h"

static bool is_narrow_head(const tensor_t *head, const tensor_t *queries) {
  const int32_t *dims = head->shape.dims;
  return head->buffer->dtype == DTYPE_F32 && head->shape.rank == 4 &&
         shape_elements(&head->shape) && dims[0] == queries->shape.dims[0] &&
         dims[1] == queries->shape.dims[1] &&
         dims[3] <= attention_widest_head(head->buffer->stored);
}

/* `heads` is the queries, the keys and the values. */
static bool fits_kernel(const tensor_t *heads) {
  for (int i = 0; i < 3; i++) {
    if (!is_narrow_head(&heads[i], &heads[0])) return false;
  }
  return heads[0].shape.dims[3] == heads[1].shape.dims[3] &&
         heads[1].shape.dims[2] == heads[2].shape.dims[2];
}

static tensor_t attend_by_kernel(builder_t *builder, tensor_t *heads, float scale) {
  for (int i = 0; i < 3; i++) {
    if (heads[i].strides[3] == 1 && heads[i].strides[2] >= heads[i].shape.dims[3]) continue;
    heads[i] = builder_pack(builder, heads[i], PACKING_ROWS);
  }
  shape_t shape = heads[0].shape;
  shape.dims[3] = heads[2].shape.dims[3];
  const tensor_t out = new_heads(builder, shape);
  builder_emit(builder, (kernel_t){KERNEL_ATTENTION, .attention_scale = scale}, out, heads, 3);
  return out;
}

/* ---- What fusion finds ----------------------------------------------------------------------- */

/* Moves a factor into `*scale` if it is one known number, and else applies it. */
static tensor_t without_factor(builder_t *builder, tensor_t tensor, tensor_t factor, float *scale) {
  if (!factor.buffer) return tensor;
  if (!factor.buffer->host || shape_elements(&factor.shape) != 1 ||
      factor.shape.rank > tensor.shape.rank) {
    return builder_binary(builder, MAP_MULTIPLY, tensor, factor);
  }
  *scale *= builder_float(builder, factor);
  return tensor;
}

/* The inputs are the queries, the keys transposed, the values, and an optional factor for each of
 * the first two. */
void lower_fused_attention(builder_t *builder, const node_t *node, const tensor_t *in,
                           tensor_t *out) {
  float scale = node->scalar;
  const tensor_t queries = without_factor(builder, in[0], in[3], &scale);
  const tensor_t keys = without_factor(builder, in[1], in[4], &scale);
  tensor_t heads[] = {queries, keys.shape.rank == 4 ? tensor_move_axis(keys, 2, 3) : keys, in[2]};
  if (fits_kernel(heads) && softmax_is_over_last_axis(builder, node->inner, 4)) {
    *out = attend_by_kernel(builder, heads, scale);
    return;
  }
  const tensor_t scores =
      multiply_matrices(builder, builder_affine(builder, queries, scale, 0), keys);
  *out = multiply_matrices(builder, softmax_of(builder, node->inner, scores), in[2]);
}

/* ---- In full --------------------------------------------------------------------------------- */

tensor_t split_heads(builder_t *builder, tensor_t tensor, int64_t heads) {
  const int32_t *dims = tensor.shape.dims;
  if (!builder_expect_float(builder, tensor, 3, 4) || tensor.shape.rank == 4) return tensor;
  const int32_t count = builder_dim(builder, heads);
  const shape_t shape = {4, {dims[0], dims[1], count, count ? dims[2] / count : 0}};
  return tensor_move_axis(builder_reshape(builder, tensor, &shape), 1, 2);
}

tensor_t new_heads(builder_t *builder, shape_t shape) {
  const shape_t by_time = {4, {shape.dims[0], shape.dims[2], shape.dims[1], shape.dims[3]}};
  return tensor_move_axis(builder_new(builder, DTYPE_F32, &by_time, PACKING_DENSE), 1, 2);
}

tensor_t join_heads(builder_t *builder, tensor_t tensor) {
  const int32_t *dims = tensor.shape.dims;
  if (builder->status) return tensor;
  const shape_t shape = {3, {dims[0], dims[2], builder_dim(builder, (int64_t)dims[1] * dims[3])}};
  return builder_reshape(builder, tensor_move_axis(tensor, 1, 2), &shape);
}

static void allow_only(builder_t *builder, tensor_t *allowed, map_op_t test, tensor_t a,
                       tensor_t b) {
  const tensor_t holds = builder_test(builder, test, (tensor_t[]){a, b});
  *allowed = allowed->buffer ? builder_binary(builder, MAP_MINIMUM, *allowed, holds) : holds;
}

/* Which keys each query sees; omitted if it sees all. */
static tensor_t visible_keys(builder_t *builder, const attention_t *attention) {
  const tensor_t keys = builder_positions(builder, &(shape_t){1, {attention->keys.shape.dims[2]}});
  tensor_t allowed = attention->allowed;
  if (attention->lengths.buffer) allow_only(builder, &allowed, MAP_LESS, keys, attention->lengths);
  if (attention->reach_back < 0 && attention->reach_ahead < 0) return allowed;
  const shape_t column = {2, {attention->queries.shape.dims[2], 1}};
  const tensor_t own = builder_binary(builder, MAP_ADD, builder_positions(builder, &column),
                                      attention->first_position);
  const tensor_t ahead = builder_binary(builder, MAP_SUBTRACT, keys, own);
  if (attention->reach_ahead >= 0) {
    allow_only(builder, &allowed, MAP_LESS_OR_EQUAL, ahead,
               builder_number(builder, DTYPE_I64, attention->reach_ahead));
  }
  if (attention->reach_back >= 0) {
    allow_only(builder, &allowed, MAP_GREATER_OR_EQUAL, ahead,
               builder_number(builder, DTYPE_I64, -attention->reach_back));
  }
  return allowed;
}

static tensor_t map_like(builder_t *builder, map_op_t op, const tensor_t *in) {
  const tensor_t out = builder_new(builder, DTYPE_F32, &in[0].shape, PACKING_DENSE);
  builder_map_into(builder, out, op, in, NULL);
  return out;
}

/* Takes `stages[SCORES_RAW]` through the later stages. */
static void normalize_scores(builder_t *builder, const attention_t *attention, tensor_t allowed,
                             tensor_t *stages) {
  const tensor_t hidden = builder_scalar(builder, -INFINITY);
  const float cap = attention->cap;
  tensor_t scores = stages[SCORES_RAW];
  if (cap != 0) {
    scores = builder_unary(builder, MAP_TANH, builder_affine(builder, scores, 1 / cap, 0));
    scores = builder_affine(builder, scores, cap, 0);
  }
  stages[SCORES_CAPPED] = scores;
  if (attention->bias.buffer) {
    scores = map_like(builder, MAP_ADD, (tensor_t[]){scores, attention->bias});
  }
  if (allowed.buffer) scores = map_like(builder, MAP_SELECT, (tensor_t[]){scores, hidden, allowed});
  stages[SCORES_MASKED] = scores;
  stages[SCORES_NORMALIZED] = softmax_of_rows(builder, scores);
  if (!allowed.buffer && !attention->bias.buffer) return;
  const tensor_t best[] = {reduce_axes(builder, scores, 1 << 3, REDUCTION_MAX, true), hidden};
  const tensor_t choice[] = {stages[SCORES_NORMALIZED], builder_scalar(builder, 0),
                             builder_test(builder, MAP_UNEQUAL, best)};
  builder_map_into(builder, choice[0], MAP_SELECT, choice, NULL);
}

/* Gives each head, or each group of heads, its own position of the second axis. */
static tensor_t regrouped(builder_t *builder, tensor_t tensor, int32_t heads) {
  const int32_t *dims = tensor.shape.dims;
  const shape_t shape = {
      4, {dims[0], heads, builder_dim(builder, (int64_t)dims[1] * dims[2] / heads), dims[3]}};
  return builder_reshape(builder, tensor, &shape);
}

tensor_t attend(builder_t *builder, const attention_t *attention, tensor_t *scores) {
  const int32_t *queries = attention->queries.shape.dims;
  const int32_t *keys = attention->keys.shape.dims;
  if (builder->status) return attention->queries;
  if (!keys[1] || !queries[1] || queries[1] % keys[1] || queries[0] != keys[0] ||
      memcmp(keys, attention->values.shape.dims, 3 * sizeof *keys) != 0) {
    builder_fail(
        builder, PIPELINE_BAD_INPUT, "queries of %s do not fit keys of %s and values of %s",
        shape_text(&attention->queries.shape).text, shape_text(&attention->keys.shape).text,
        shape_text(&attention->values.shape).text);
    return attention->queries;
  }
  const float scale = attention->scale != 0 ? attention->scale : 1 / sqrtf((float)queries[3]);
  const tensor_t allowed = visible_keys(builder, attention);
  tensor_t heads[] = {regrouped(builder, attention->queries, keys[1]), attention->keys,
                      attention->values};
  if (!allowed.buffer && !attention->bias.buffer && attention->cap == 0 &&
      attention->wanted == SCORES_NONE && fits_kernel(heads)) {
    return regrouped(builder, attend_by_kernel(builder, heads, scale), queries[1]);
  }
  const tensor_t raw = multiply_matrices(builder, builder_affine(builder, heads[0], scale, 0),
                                         tensor_move_axis(heads[1], 2, 3));
  if (builder->status) return raw;
  tensor_t stages[SCORES_NONE] = {regrouped(builder, raw, queries[1])};
  normalize_scores(builder, attention, allowed, stages);
  if (attention->wanted != SCORES_NONE) *scores = stages[attention->wanted];
  const tensor_t weights = regrouped(builder, stages[SCORES_NORMALIZED], keys[1]);
  return regrouped(builder, multiply_matrices(builder, weights, heads[2]), queries[1]);
}
