/* Sorting by content brings twins together. Tensors that differ nearly always do so in their first
 * bytes, so little is read apart from the twins themselves. */
#include "engine/plan/twins.h"

#include <stdlib.h>

#include "base/memory.h"
#include "engine/operators/table.h"

/* All that decides the bytes of one tensor on the device. */
typedef struct recipe {
  struct {
    int64_t elements;
    uintptr_t deferred; /* The address of elements that cannot be read now, or 0. */
    filter_shape_t shape;
    filter_format_t format;
    filter_origin_t origin;
    int32_t channels;
    dtype_t source_type;
    dtype_t stored_type;
  } form; /* `form` is compared as bytes, so a recipe must start as zeroed memory. */
  const void *source;
  const float *scale;
} recipe_t;

/* One of `value` and `filter` is set. */
typedef struct candidate {
  recipe_t recipes[2]; /* Only a gate has a second. */
  size_t position;
  value_t *value;
  filter_t *filter;
} candidate_t;

static void set_source(recipe_t *recipe, const graph_t *graph, const void *source, dtype_t dtype,
                       int64_t elements) {
  recipe->source = source;
  recipe->form.source_type = dtype;
  recipe->form.elements = elements;
  if (model_files_defers(graph->files, source)) recipe->form.deferred = (uintptr_t)source;
}

static void set_filter(recipe_t *recipe, const graph_t *graph, const filter_t *filter) {
  const filter_shape_t *shape = &filter->shape;
  set_source(
      recipe, graph, filter->source, filter->source_type,
      (int64_t)shape->groups * shape->outputs * shape->inputs * shape->size[0] * shape->size[1]);
  recipe->form.shape = *shape;
  recipe->form.format = filter->format;
  recipe->form.origin = filter->origin;
  recipe->form.channels = filter->channels;
  recipe->scale = filter->scale;
}

static int compare_bytes(const void *a, const void *b, size_t bytes) {
  return a == b ? 0 : memcmp(a, b, bytes);
}

static int compare_recipes(const recipe_t *a, const recipe_t *b) {
  int order = compare_bytes(&a->form, &b->form, sizeof a->form);
  if (!order) order = compare_bytes(a->scale, b->scale, a->form.channels * sizeof *a->scale);
  if (order) return order;
  return compare_bytes(a->source, b->source, a->form.elements * dtype_bytes(a->form.source_type));
}

static int compare_contents(const candidate_t *a, const candidate_t *b) {
  const int order = compare_recipes(&a->recipes[0], &b->recipes[0]);
  return order ? order : compare_recipes(&a->recipes[1], &b->recipes[1]);
}

static int compare_candidates(const void *left, const void *right) {
  const candidate_t *a = left;
  const candidate_t *b = right;
  const int order = compare_contents(a, b);
  return order ? order : (a->position > b->position) - (a->position < b->position);
}

/* Lists the constants and filters that go on the device, and returns how many there are. With NULL
 * `candidates`, it only counts them. */
static size_t list_candidates(const graph_t *graph, dtype_t float_type, candidate_t *candidates) {
  size_t count = 0;
  for (size_t i = 0; i < graph->value_count; i++) {
    value_t *value = graph->values[i];
    if (!value_belongs_on_device(value)) continue;
    if (candidates) {
      recipe_t *recipe = candidates[count].recipes;
      set_source(recipe, graph, value->data, value->dtype, shape_elements(&value->shape));
      recipe->form.stored_type = value_stored_type(value, float_type);
      candidates[count].value = value;
    }
    count++;
  }
  for (size_t position = 0; position < graph->node_count; position++) {
    const node_t *node = &graph->nodes[position];
    if (!node->filter) continue;
    if (candidates) {
      recipe_t *recipes = candidates[count].recipes;
      set_filter(&recipes[0], graph, node->filter);
      if (node_is(node, OP_GATE)) set_filter(&recipes[1], graph, node->inner->filter);
      candidates[count].filter = node->filter;
    }
    count++;
  }
  return count;
}

pipeline_status_t graph_find_twins(graph_t *graph, dtype_t float_type, pipeline_error_t *error) {
  const size_t count = list_candidates(graph, float_type, NULL);
  candidate_t *candidates = memory_zeroed(count, sizeof *candidates);
  if (!candidates) return error_no_memory(error);
  list_candidates(graph, float_type, candidates);
  for (size_t i = 0; i < count; i++) candidates[i].position = i;
  qsort(candidates, count, sizeof *candidates, compare_candidates);
  const candidate_t *first = candidates;
  for (size_t i = 1; i < count; i++) {
    const candidate_t *next = &candidates[i];
    if (compare_contents(first, next) != 0) {
      first = next;
    } else if (next->value) {
      next->value->twin = first->value;
    } else {
      next->filter->twin = first->filter;
    }
  }
  memory_free(candidates);
  return PIPELINE_OK;
}
