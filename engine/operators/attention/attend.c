/* Computing attention: in one kernel where the device has one, and otherwise as two products. */
#include "engine/operators/attention/attention.h"

/* `heads` is the queries, the keys and the values. */
static bool fits_kernel(const builder_t *builder, const tensor_t *heads) {
  kernel_t kernel = {KERNEL_ATTENTION, builder->tf32};
  for (int i = 0; i < 3; i++) {
    const shape_t *shape = &heads[i].shape;
    if (!heads[i].buffer || heads[i].buffer->dtype != DTYPE_F32 || shape->rank != 4 ||
        !shape_elements(shape) || shape->dims[0] != heads->shape.dims[0] ||
        shape->dims[1] != heads->shape.dims[1]) {
      return false;
    }
    kernel.in[i] = (view_t){.dtype = builder->float_type, .shape = *shape};
  }
  const backend_t *backend = builder->launcher->backend;
  return heads[0].shape.dims[3] == heads[1].shape.dims[3] &&
         heads[1].shape.dims[2] == heads[2].shape.dims[2] &&
         backend->ops->supports(backend, &kernel);
}

static shape_t shape_of_scores(const tensor_t *heads) {
  shape_t shape = heads[0].shape;
  shape.dims[3] = heads[1].shape.dims[2];
  return shape;
}

/* Views floats as a bias of this shape. False if they do not broadcast to it. */
static bool as_bias(builder_t *builder, tensor_t term, const shape_t *shape, tensor_t *bias) {
  if (term.buffer->dtype != DTYPE_F32) return false;
  if (term.buffer->stored != builder->float_type) {
    term = map_without_repeats(builder, MAP_COPY, &term, NULL);
  }
  return tensor_broadcast(term, shape, bias);
}

/* The fp16 kernel reads a bias far faster if its rows are aligned. Layers often share one mask, so
 * the latest copy is remembered. */
static tensor_t aligned_bias(builder_t *builder, tensor_t bias) {
  tensor_t *latest = builder->aligned_bias;
  if (!bias.buffer || builder->float_type != DTYPE_F16 || !bias.strides[3]) return bias;
  if (tensors_are_same(&bias, &latest[0])) return latest[1];
  latest[0] = bias;
  bool aligned = bias.strides[3] == 1 && bias.offset % CHANNEL_GROUP == 0;
  for (int axis = 0; axis < 3; axis++) {
    if (!bias.strides[axis]) bias.shape.dims[axis] = 1;
    aligned &= bias.shape.dims[axis] == 1 || bias.strides[axis] % CHANNEL_GROUP == 0;
  }
  tensor_broadcast(aligned ? bias : builder_pack(builder, bias, PACKING_ALIGNED), &latest[0].shape,
                   &latest[1]);
  return latest[1];
}

/* `in` is the queries, the keys, the values and the optional bias. */
static tensor_t attend_by_kernel(builder_t *builder, tensor_t *in, attention_params_t how) {
  for (int i = 0; i < 3; i++) {
    if (in[i].strides[3] == 1 && in[i].strides[2] >= in[i].shape.dims[3]) continue;
    in[i] = builder_pack(builder, in[i], PACKING_ROWS);
  }
  in[3] = aligned_bias(builder, in[3]);
  shape_t shape = in[0].shape;
  shape.dims[3] = in[2].shape.dims[3];
  const tensor_t out = new_heads(builder, shape);
  builder_emit(builder, (kernel_t){KERNEL_ATTENTION, .attention = how}, out, in, 4);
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

static tensor_t plus(builder_t *builder, tensor_t scores, tensor_t bias) {
  const tensor_t terms[] = {scores, bias};
  if (!bias.buffer || !builder_expect_same_type(builder, terms, 2)) return scores;
  return map_without_repeats(builder, MAP_ADD, terms, NULL);
}

static tensor_t reshaped_by(builder_t *builder, const node_t *reshape, tensor_t scores,
                            tensor_t sizes) {
  const shape_t shape = reshaped_shape(builder, reshape, scores, sizes);
  return builder->status ? scores : builder_reshape(builder, scores, &shape);
}

static tensor_t with_window_mask(builder_t *builder, const node_t *node, const tensor_t *in,
                                 tensor_t scores) {
  const node_t *joining = node->inner->inner;
  if (!joining) return scores;
  scores = reshaped_by(builder, joining->inner, scores, in[ATTENTION_SHAPE]);
  return reshaped_by(builder, joining, plus(builder, scores, in[ATTENTION_WINDOW_MASK]),
                     in[ATTENTION_LAST_SHAPE]);
}

/* Sets `heads[3]` to all that is added to the scores. False if that would change their shape. */
static bool find_bias(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *heads) {
  const shape_t shape = shape_of_scores(heads);
  const tensor_t given = in[ATTENTION_BIAS];
  if (!given.buffer && !in[ATTENTION_WINDOW_MASK].buffer) return true;
  if (!as_bias(builder, given.buffer ? given : builder_scalar(builder, 0), &shape, &heads[3])) {
    return false;
  }
  heads[3] = with_window_mask(builder, node, in, heads[3]);
  return shape_equal(&heads[3].shape, &shape);
}

/* A batch of matrices with no axis for heads counts as the heads of one item. */
static tensor_t as_heads(tensor_t tensor, int rank) {
  return rank == 3 && tensor.shape.rank == 3 ? tensor_insert_axis(tensor, 0) : tensor;
}

/* A vector is its own transpose. */
static tensor_t transposed(tensor_t tensor) {
  const int last = tensor.shape.rank - 1;
  return last > 0 ? tensor_move_axis(tensor, last - 1, last) : tensor;
}

void lower_fused_attention(builder_t *builder, const node_t *node, const tensor_t *in,
                           tensor_t *out) {
  attention_params_t how = {node->scalar, node_int(node, "zeroes_nan", 0)};
  const tensor_t queries = without_factor(builder, in[0], in[ATTENTION_QUERY_FACTOR], &how.scale);
  const tensor_t keys = without_factor(builder, in[1], in[ATTENTION_KEY_FACTOR], &how.scale);
  const bool is_transposed = node_int(node, "is_transposed", 0);
  const int rank = queries.shape.rank;
  const tensor_t bias = in[ATTENTION_BIAS];
  tensor_t heads[4] = {as_heads(queries, rank), as_heads(transposed(keys), rank),
                       as_heads(is_transposed ? transposed(in[2]) : in[2], rank)};
  const bool ranks_agree = keys.shape.rank == rank && in[2].shape.rank == rank &&
                           bias.shape.rank <= rank && (rank == 4 || !node->inner->inner);
  if (ranks_agree && fits_kernel(builder, heads) &&
      softmax_is_over_last_axis(builder, node->inner, rank) &&
      find_bias(builder, node, in, heads)) {
    *out = attend_by_kernel(builder, heads, how);
    if (rank == 3) *out = tensor_remove_axis(*out, 0);
    if (is_transposed) *out = transposed(*out);
    return;
  }
  const tensor_t scores =
      multiply_matrices(builder, builder_affine(builder, queries, how.scale, 0), keys);
  const tensor_t biased = with_window_mask(builder, node, in, plus(builder, scores, bias));
  const tensor_t weights = softmax_of(builder, node->inner, biased);
  if (how.zeroes_blind_queries && !builder->status) {
    const tensor_t choice[] = {builder_scalar(builder, 0), weights,
                               builder_test(builder, MAP_IS_NAN, &weights)};
    builder_map_into(builder, weights, MAP_SELECT, choice, NULL);
  }
  *out = is_transposed ? multiply_matrices(builder, in[2], transposed(weights))
                       : multiply_matrices(builder, weights, in[2]);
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

/* The attention's bias with minus infinity for the keys that are not allowed, for queries that have
 * been regrouped as the keys are. Omitted if there is neither. */
static tensor_t bias_for_groups(builder_t *builder, const attention_t *attention,
                                tensor_t allowed) {
  tensor_t bias = attention->bias;
  if (allowed.buffer) {
    const tensor_t choice[] = {bias.buffer ? bias : builder_scalar(builder, 0),
                               builder_scalar(builder, -INFINITY), allowed};
    bias = map_without_repeats(builder, MAP_SELECT, choice, NULL);
  }
  if (!bias.buffer || builder->status) return (tensor_t){0};
  const shape_t shape = shape_of_scores((tensor_t[]){attention->queries, attention->keys});
  if (as_bias(builder, bias, &shape, &bias)) {
    return regrouped(builder, bias, attention->keys.shape.dims[1]);
  }
  builder_fail(builder, PIPELINE_BAD_INPUT, "its mask of %s does not broadcast to scores of %s",
               shape_text(&bias.shape).text, shape_text(&shape).text);
  return (tensor_t){0};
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
  tensor_t heads[4] = {regrouped(builder, attention->queries, keys[1]), attention->keys,
                       attention->values};
  if (attention->cap == 0 && attention->wanted == SCORES_NONE && fits_kernel(builder, heads)) {
    heads[3] = bias_for_groups(builder, attention, allowed);
    const tensor_t mixed = attend_by_kernel(builder, heads, (attention_params_t){scale, true});
    return regrouped(builder, mixed, queries[1]);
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
