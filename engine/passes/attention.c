/* Attention as exporters spell it: softmax(scale * q k + biases) v, with the scale anywhere. */
#include "engine/passes/match.h"

/* Takes a constant factor off `*value`, if it has one. Paddle adds 0 after each. */
static void collect_scale(match_t *match, value_t **value) {
  float scalar = 1;
  if (scalar_operand(produced_by(*value, "Add"), &scalar) && scalar == 0) {
    *value = through_scalar(match, *value, "Add", &scalar);
  }
  value_t *operand = through_scalar(match, *value, "Mul", &scalar);
  if (operand) {
    match->node.scalar *= scalar;
  } else if ((operand = through_scalar(match, *value, "Div", &scalar))) {
    match->node.scalar /= scalar;
  }
  if (operand) *value = operand;
}

static bool comes_from_shapes(const value_t *value, int depth) {
  const node_t *node = value ? value->producer : NULL;
  if (!node || value->constant) return !value || value->constant;
  if (node->op->unread_inputs & 1) return true;
  for (size_t i = 0; i < node->input_count; i++) {
    if (!depth || node->input_count > 4 || !comes_from_shapes(node->inputs[i], depth - 1)) {
      return false;
    }
  }
  return true;
}

/* Takes off `*value` a factor that is worked out from shapes, which is known only when planning. */
static value_t *collect_late_scale(value_t **value) {
  enum { DEEPEST = 8 };
  const node_t *product = produced_by(*value, "Mul");
  if (!product || product->inputs[1]->constant || !comes_from_shapes(product->inputs[1], DEEPEST)) {
    return NULL;
  }
  *value = product->inputs[0];
  return product->inputs[1];
}

/* What lies between the two products, from the last node to the first. */
typedef struct between {
  const node_t *softmax;
  const node_t *reshapes[2];
  bool zeroes_nan;
  bool is_transposed; /* The last product is v' weights', and so gives the result's transpose. */
} between_t;

/* PyTorch writes where(isnan(weights), 0, weights), for queries that see no key. */
static const node_t *softmax_behind(const value_t *weights, between_t *between) {
  const node_t *last = sole_producer(weights);
  if (!node_is(last, "Where")) return last;
  const node_t *test = sole_producer(last->inputs[0]);
  const value_t *plain = last->inputs[2];
  float fill = 1;
  between->zeroes_nan = node_is(test, "IsNaN") && test->inputs[0] == plain && plain->readers == 2 &&
                        value_as_scalar(last->inputs[1], &fill) && fill == 0 &&
                        last->inputs[1]->shape.rank <= 1;
  return between->zeroes_nan ? plain->producer : NULL;
}

/* Whether `scores` is a product, perhaps scaled. */
static bool is_product(value_t *scores) {
  match_t unused = {0};
  collect_scale(&unused, &scores);
  return produced_by(scores, "MatMul");
}

static bool is_reshape(value_t *scores) {
  return produced_by(scores, "Reshape");
}

/* If `*scores` is the sum of something that `is_next` and a bias, takes the bias off it. */
static value_t *collect_bias(value_t **scores, bool (*is_next)(value_t *)) {
  const node_t *sum = produced_by(*scores, "Add");
  for (int side = 0; sum && side < 2; side++) {
    if (!is_next(sum->inputs[side])) continue;
    *scores = sum->inputs[side];
    return sum->inputs[!side];
  }
  return NULL;
}

/* Windowed attention splits the batch into images and windows to add each window's mask, and then
 * joins them again. */
static void collect_window_mask(match_t *match, value_t **scores, between_t *between) {
  const node_t *joining = produced_by(*scores, "Reshape");
  if (!joining) return;
  value_t *split = joining->inputs[0];
  value_t *mask = collect_bias(&split, is_reshape);
  if (!mask) return;
  const node_t *splitting = split->producer;
  match->inputs[ATTENTION_SHAPE] = splitting->inputs[1];
  match->inputs[ATTENTION_WINDOW_MASK] = mask;
  match->inputs[ATTENTION_LAST_SHAPE] = joining->inputs[1];
  between->reshapes[0] = joining;
  between->reshapes[1] = splitting;
  *scores = splitting->inputs[0];
}

static bool swaps_last_axes(const node_t *node) {
  const ints_t order = node_is(node, "Transpose") ? node_ints(node, "perm") : (ints_t){0};
  for (size_t i = 0; i + 2 < order.count; i++) {
    if (order.at[i] != (int64_t)i) return false;
  }
  return order.count >= 2 && order.at[order.count - 2] == (int64_t)order.count - 1 &&
         order.at[order.count - 1] == (int64_t)order.count - 2;
}

static bool match_attention(match_t *match, const node_t *node, between_t *between) {
  if (!node_is(node, "MatMul")) return false;
  const node_t *swap = sole_producer(node->inputs[1]);
  between->is_transposed = swaps_last_axes(swap) && produced_by(swap->inputs[0], "Softmax");
  between->softmax = softmax_behind((between->is_transposed ? swap : node)->inputs[0], between);
  if (!node_is(between->softmax, "Softmax")) return false;
  value_t *scores = between->softmax->inputs[0];
  collect_window_mask(match, &scores, between);
  match->inputs[ATTENTION_BIAS] = collect_bias(&scores, is_product);
  match->node.scalar = 1;
  collect_scale(match, &scores);
  const node_t *product = produced_by(scores, "MatMul");
  if (!product) return false;
  match->inputs[0] = product->inputs[0];
  match->inputs[1] = product->inputs[1];
  match->inputs[2] = node->inputs[!between->is_transposed];
  collect_scale(match, &match->inputs[0]);
  collect_scale(match, &match->inputs[1]);
  match->inputs[ATTENTION_QUERY_FACTOR] = collect_late_scale(&match->inputs[0]);
  match->inputs[ATTENTION_KEY_FACTOR] = collect_late_scale(&match->inputs[1]);
  op_assign(&match->node, OP_ATTENTION);
  match->node.input_count = ATTENTION_INPUTS;
  return match->node.least_rank <= 1;
}

/* Pruning moves nodes, so those that the fused one needs are kept as copies, each the `inner` of
 * the one before. False when out of memory. */
static bool keep_nodes(graph_t *graph, node_t *fused, const between_t *between) {
  const node_t *const kept[] = {between->softmax, between->reshapes[0], between->reshapes[1]};
  for (size_t i = 0; i < COUNT_OF(kept) && kept[i]; i++) {
    node_t *copy = arena_copy(&graph->arena, kept[i], sizeof *copy);
    if (!copy) return false;
    fused->inner = copy;
    fused = copy;
  }
  return true;
}

pipeline_status_t pass_attention(graph_t *graph, node_t *node, pipeline_error_t *error) {
  static const attribute_t flags[] = {{"zeroes_nan", .integer = 1, .text = ""},
                                      {"is_transposed", .integer = 1, .text = ""}};
  match_t match = {0};
  between_t between = {0};
  if (!match_attention(&match, node, &between)) return PIPELINE_OK;
  match.node.attributes = &flags[!between.zeroes_nan];
  match.node.attribute_count = between.zeroes_nan + between.is_transposed;
  return keep_nodes(graph, &match.node, &between) ? match_replace(graph, node, &match, error)
                                                  : error_no_memory(error);
}
