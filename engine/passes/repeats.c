/* Exporters often write the same work again in each layer, such as turning a mask into a bias. A
 * table of the nodes so far finds each repeat, whose readers then read the first. */
#include "base/memory.h"
#include "engine/passes/passes.h"

static bool is_small_constant(const value_t *value) {
  return value && value->constant && shape_elements(&value->shape) <= SMALL_TENSOR;
}

static bool values_match(const value_t *a, const value_t *b) {
  if (a == b || !is_small_constant(a) || !is_small_constant(b)) return a == b;
  const size_t bytes = tensor_bytes(a->dtype, &a->shape);
  return a->dtype == b->dtype && a->nibbles == b->nibbles && shape_equal(&a->shape, &b->shape) &&
         (!bytes || memcmp(a->data, b->data, bytes) == 0);
}

static bool attributes_match(const attribute_t *a, const attribute_t *b) {
  const size_t count = a->integers.count;
  return strcmp(a->name, b->name) == 0 && a->integer == b->integer && a->real == b->real &&
         strcmp(a->text, b->text) == 0 && a->tensor == b->tensor && count == b->integers.count &&
         (!count || memcmp(a->integers.at, b->integers.at, count * sizeof(int64_t)) == 0);
}

static bool nodes_match(const node_t *a, const node_t *b) {
  bool same = a->op == b->op && a->input_count == b->input_count && a->internal == b->internal &&
              a->attribute_count == b->attribute_count && a->least_rank == b->least_rank &&
              a->scalar == b->scalar && epilogues_equal(&a->epilogue, &b->epilogue);
  for (size_t i = 0; same && i < a->input_count; i++) {
    same = values_match(a->inputs[i], b->inputs[i]);
  }
  for (size_t i = 0; same && i < a->attribute_count; i++) {
    same = attributes_match(&a->attributes[i], &b->attributes[i]);
  }
  return same;
}

/* It uses no address, so that a model is compiled alike in every process. */
static uint64_t hash_of(const node_t *node) {
  const uint64_t mixer = 0x9e3779b97f4a7c15;
  uint64_t hash = 0;
  for (const char *letter = node->type; *letter; letter++) hash = (hash + (uint8_t)*letter) * mixer;
  for (size_t i = 0; i < node->input_count; i++) {
    const value_t *input = node->inputs[i];
    uint64_t start = 0;
    if (is_small_constant(input) && shape_elements(&input->shape)) {
      memcpy(&start, input->data, min_int(sizeof start, tensor_bytes(input->dtype, &input->shape)));
    } else if (input && !input->constant) {
      start = input->index;
    }
    hash = (hash ^ hash >> 32 ^ start) * mixer;
  }
  return hash >> 32;
}

/* What is computed in a subgraph cannot be read outside it. */
static bool can_be_shared(const node_t *node) {
  return !node->marker && !node->depth && !node->filter && !node->inner &&
         node->output_count == 1 && !node->op->between_plans;
}

pipeline_status_t graph_drop_repeats(graph_t *graph, pipeline_error_t *error) {
  /* Nodes that differ only in their attributes collide, so the search has an end. */
  enum { MOST_PROBES = 16 };
  const size_t slots = 2 * graph->node_count + MOST_PROBES;
  const node_t **table = memory_zeroed(slots + MOST_PROBES, sizeof(node_t *));
  if (!table) return error_no_memory(error);
  for (size_t i = 0; i < graph->node_count; i++) {
    node_t *node = &graph->nodes[i];
    node_follow_replacements(node);
    if (!can_be_shared(node)) continue;
    const node_t **slot = &table[hash_of(node) % slots];
    const node_t **const last = slot + MOST_PROBES;
    while (slot < last && *slot && !nodes_match(*slot, node)) slot++;
    if (slot < last && *slot) {
      node->outputs[0]->replacement = (*slot)->outputs[0];
    } else {
      *slot = node;
    }
  }
  memory_free(table);
  return graph_end_pass(graph, error);
}
