/* The standard's Attention, and ONNX Runtime's MultiHeadAttention and GroupQueryAttention. Each has
 * the outputs: the result, all the keys, all the values, and the scores. */
#include "engine/operators/attention/attention.h"

enum { QUERIES, KEYS, VALUES };
enum { RESULT, ALL_KEYS, ALL_VALUES, SCORES };

static attention_t begin_attention(builder_t *builder, const node_t *node, const tensor_t *in,
                                   int64_t heads, bool causal) {
  const int64_t groups = node_int(node, "kv_num_heads", heads);
  return (attention_t){
      .queries = split_heads(builder, in[QUERIES], heads),
      .keys = split_heads(builder, in[KEYS], groups),
      .values = split_heads(builder, in[VALUES], groups),
      .scale = node_float(node, "scale", 0),
      .cap = node_float(node, "softcap", 0),
      .first_position = builder_number(builder, DTYPE_I64, 0),
      .reach_back = node_int(node, "left_window_size", -1),
      .reach_ahead = causal ? 0 : node_int(node, "right_window_size", -1),
      .wanted = SCORES_NONE,
  };
}

/* `past` is the earlier keys and values. */
static void prepend_past(builder_t *builder, attention_t *attention, const tensor_t *past) {
  if (!past[0].buffer || !past[1].buffer || builder->status) return;
  attention->keys = concatenate(builder, (tensor_t[]){past[0], attention->keys}, 2, 2);
  attention->values = concatenate(builder, (tensor_t[]){past[1], attention->values}, 2, 2);
  attention->first_position = builder_number(builder, DTYPE_I64, past[0].shape.dims[2]);
}

static void finish_attention(builder_t *builder, const node_t *node, const attention_t *attention,
                             bool joins, tensor_t *out) {
  tensor_t results[] = {{0}, attention->keys, attention->values, {0}};
  results[RESULT] = attend(builder, attention, &results[SCORES]);
  if (joins) results[RESULT] = join_heads(builder, results[RESULT]);
  memcpy(out, results, node->output_count * sizeof *out);
}

/* A list with a number for each row, as int64 B, 1, 1, 1. */
static tensor_t by_row(builder_t *builder, const attention_t *attention, tensor_t list) {
  const shape_t shape = {4, {attention->queries.shape.dims[0], 1, 1, 1}};
  return builder_reshape(builder, builder_cast(builder, list, DTYPE_I64), &shape);
}

/* Keys past the end of a short mask are hidden. */
static tensor_t for_all_keys(builder_t *builder, tensor_t mask, int32_t keys) {
  const int last = mask.shape.rank - 1;
  if (last < 0 || mask.shape.dims[last] >= keys) return mask;
  shape_t shape = mask.shape;
  shape.dims[last] = keys;
  const dtype_t dtype = mask.buffer->dtype;
  const tensor_t whole =
      builder_new_filled(builder, dtype, &shape, dtype == DTYPE_F32 ? -INFINITY : 0);
  builder_copy(builder, tensor_slice(whole, last, 0, mask.shape.dims[last], 1), mask);
  return whole;
}

void lower_attention(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  enum { MASK = VALUES + 1, PAST, LENGTHS = PAST + 2 };
  attention_t attention = begin_attention(builder, node, in, node_int(node, "q_num_heads", 0),
                                          node_int(node, "is_causal", 0));
  prepend_past(builder, &attention, in + PAST);
  if (builder->status) return;
  if (in[MASK].buffer) {
    *(in[MASK].buffer->dtype == DTYPE_BOOL ? &attention.allowed : &attention.bias) =
        for_all_keys(builder, in[MASK], attention.keys.shape.dims[2]);
  }
  if (in[LENGTHS].buffer) {
    attention.lengths = by_row(builder, &attention, in[LENGTHS]);
    attention.first_position =
        builder_binary(builder, MAP_SUBTRACT, attention.lengths,
                       builder_number(builder, DTYPE_I64, attention.queries.shape.dims[2]));
  }
  if (node->output_count > SCORES) {
    attention.wanted = clamp_int(node_int(node, "qk_matmul_output_mode", 0), 0, SCORES_NORMALIZED);
  }
  finish_attention(builder, node, &attention, in[QUERIES].shape.rank == 3, out);
}

/* ---- MultiHeadAttention ---------------------------------------------------------------------- */

/* Whether each key is padding. The mask is a flag for each key, or for each query and key; or each
 * row's end, perhaps followed by each row's start. */
static tensor_t padding_of(builder_t *builder, const attention_t *attention, tensor_t mask) {
  const int32_t rows = attention->queries.shape.dims[0];
  if (!builder_expect_rank(builder, mask, 1, 3)) return mask;
  if (mask.shape.rank > 1) {
    while (mask.shape.rank < 4) mask = tensor_insert_axis(mask, 1);
    return builder_test(builder, MAP_IS_ZERO, &mask);
  }
  const bool has_starts = mask.shape.dims[0] == 2LL * rows;
  const tensor_t keys = builder_positions(builder, &(shape_t){1, {attention->keys.shape.dims[2]}});
  const tensor_t ends =
      by_row(builder, attention, has_starts ? tensor_slice(mask, 0, 0, rows, 1) : mask);
  const tensor_t after = builder_test(builder, MAP_GREATER_OR_EQUAL, (tensor_t[]){keys, ends});
  if (!has_starts) return after;
  const tensor_t starts = by_row(builder, attention, tensor_slice(mask, 0, rows, rows, 1));
  return builder_binary(builder, MAP_MAXIMUM, after,
                        builder_test(builder, MAP_LESS, (tensor_t[]){keys, starts}));
}

/* Keys and values that come already split into heads have had their biases. */
static void add_biases(builder_t *builder, tensor_t *heads, tensor_t biases) {
  int64_t first = 0;
  if (!builder_expect_float(builder, biases, 1, 1)) return;
  for (int i = QUERIES; i <= VALUES && heads[i].shape.rank == 3; i++) {
    const int32_t width = heads[i].shape.dims[2];
    if (first + width > biases.shape.dims[0]) {
      builder_fail(builder, PIPELINE_BAD_INPUT, "its bias is too short for its inputs");
      return;
    }
    heads[i] = builder_binary(builder, MAP_ADD, heads[i], tensor_slice(biases, 0, first, width, 1));
    first += width;
  }
}

void lower_multi_head_attention(builder_t *builder, const node_t *node, const tensor_t *in,
                                tensor_t *out) {
  enum { BIASES = VALUES + 1, MASK, SCORE_BIAS, PAST };
  tensor_t heads[] = {in[QUERIES], in[KEYS], in[VALUES]};
  if (in[BIASES].buffer) add_biases(builder, heads, in[BIASES]);
  attention_t attention = begin_attention(builder, node, heads, node_int(node, "num_heads", 0),
                                          node_int(node, "unidirectional", 0));
  prepend_past(builder, &attention, in + PAST);
  if (builder->status) return;
  attention.bias = in[SCORE_BIAS];
  if (in[MASK].buffer) {
    const tensor_t terms[] = {
        builder_scalar(builder, node_float(node, "mask_filter_value", -10000)),
        padding_of(builder, &attention, in[MASK]),
        attention.bias.buffer ? attention.bias : builder_scalar(builder, 0)};
    attention.bias = builder_map(builder, MAP_MULTIPLY_ADD, terms, NULL);
  }
  finish_attention(builder, node, &attention, true, out);
}

/* ---- GroupQueryAttention --------------------------------------------------------------------- */

pipeline_status_t prepare_group_attention(graph_t *graph, node_t *node, pipeline_error_t *error) {
  if (node_int(node, "smooth_softmax", 0) != 1 && !node_int(node, "sliding_window_cache", 0) &&
      node_int(node, "causal", 1) && !node_input(node, KEYS) == !node_input(node, VALUES)) {
    return PIPELINE_OK;
  }
  return graph_refuse(graph, error, "%s with these options", node->type);
}

/* With no keys, the first input has the queries, the keys and the values side by side. */
static void unpack_heads(builder_t *builder, const node_t *node, tensor_t *heads) {
  const int64_t count = builder_dim(builder, node_int(node, "num_heads", 0));
  const int64_t groups = builder_dim(builder, node_int(node, "kv_num_heads", 0));
  if (heads[KEYS].buffer || !builder_expect_rank(builder, heads[QUERIES], 3, 3)) return;
  const tensor_t all = split_heads(builder, heads[QUERIES], count + 2 * groups);
  heads[QUERIES] = tensor_slice(all, 1, 0, count, 1);
  heads[KEYS] = tensor_slice(all, 1, count, groups, 1);
  heads[VALUES] = tensor_slice(all, 1, count + groups, groups, 1);
}

/* A cache of at least `length` positions, with the past in it and then `fresh` at `places`. */
static tensor_t cached(builder_t *builder, tensor_t past, tensor_t fresh, tensor_t places,
                       int32_t length) {
  const int32_t kept = past.buffer ? past.shape.dims[2] : 0;
  shape_t shape = fresh.shape;
  shape.dims[2] = (int32_t)max_int(length, kept);
  const tensor_t cache = builder_new_filled(builder, DTYPE_F32, &shape, 0);
  if (kept && builder_expect_float(builder, past, 4, 4)) {
    builder_copy(builder, tensor_slice(cache, 2, 0, kept, 1), past);
  }
  scatter_along_axis(builder, cache, 2, places, fresh, false);
  return cache;
}

/* Each row has a length of its own. A first prompt starts at 0, and is padded at its end; later
 * tokens end at the row's length. */
void lower_group_attention(builder_t *builder, const node_t *node, const tensor_t *in,
                           tensor_t *out) {
  enum {
    PAST = VALUES + 1,
    LAST_PLACES = PAST + 2,
    LONGEST,
    COSINES,
    SINES,
    POSITIONS,
    SCORE_BIAS
  };
  tensor_t heads[] = {in[QUERIES], in[KEYS], in[VALUES]};
  const bool rotates = node_int(node, "do_rotary", 0);
  if (!in[LAST_PLACES].buffer || !in[LONGEST].buffer ||
      (rotates && !(in[COSINES].buffer && in[SINES].buffer))) {
    builder_fail(builder, PIPELINE_BAD_MODEL, "it lacks its lengths, or its sines and cosines");
  }
  unpack_heads(builder, node, heads);
  if (builder->status) return;
  attention_t attention =
      begin_attention(builder, node, heads, node_int(node, "num_heads", 0), true);
  const int32_t longest = builder_dim(builder, builder_int(builder, in[LONGEST]));
  if (builder->status) return;
  const int32_t *dims = attention.queries.shape.dims;
  attention.reach_back = max_int(node_int(node, "local_window_size", -1), 0) - 1;
  attention.bias = in[SCORE_BIAS];
  attention.lengths = builder_binary(builder, MAP_ADD, by_row(builder, &attention, in[LAST_PLACES]),
                                     builder_number(builder, DTYPE_I64, 1));
  if (longest != dims[2]) {
    attention.first_position = builder_binary(builder, MAP_SUBTRACT, attention.lengths,
                                              builder_number(builder, DTYPE_I64, dims[2]));
  }
  const tensor_t places =
      builder_binary(builder, MAP_ADD, attention.first_position,
                     builder_positions(builder, &(shape_t){4, {1, 1, dims[2], 1}}));
  if (rotates) {
    const tensor_t positions =
        in[POSITIONS].buffer ? in[POSITIONS] : tensor_at(tensor_at(places, 3, 0), 1, 0);
    const tensor_t cosines = gather_rows(builder, in[COSINES], positions);
    const tensor_t sines = gather_rows(builder, in[SINES], positions);
    const bool interleaved = node_int(node, "rotary_interleaved", 0);
    attention.queries = rotate_heads(builder, attention.queries, cosines, sines, interleaved);
    attention.keys = rotate_heads(builder, attention.keys, cosines, sines, interleaved);
  }
  attention.keys = cached(builder, in[PAST], attention.keys, places, longest);
  attention.values = cached(builder, in[PAST + 1], attention.values, places, longest);
  finish_attention(builder, node, &attention, true, out);
}
