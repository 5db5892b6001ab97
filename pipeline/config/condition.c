/* The tests of `when` and `where`. */
#include <float.h>

#include "base/numbers.h"
#include "pipeline/config/loader.h"

typedef struct bounds {
  double above;
  double below;
  double at_least;
  double at_most;
} bounds_t;

const param_t bounds_params[] = {
    {PARAM(bounds_t, above, PARAM_NUMBER), -FLT_MAX, FLT_MAX},
    {PARAM(bounds_t, below, PARAM_NUMBER), -FLT_MAX, FLT_MAX},
    {PARAM(bounds_t, at_least, PARAM_NUMBER), -FLT_MAX, FLT_MAX},
    {PARAM(bounds_t, at_most, PARAM_NUMBER), -FLT_MAX, FLT_MAX},
    {0},
};

static pipeline_status_t load_range(loader_t *loader, const tree_t *tree, test_t *test) {
  if (parse_number(tree->text, &test->low)) {
    test->high = test->low;
    return PIPELINE_OK;
  }
  if (tree->kind != TREE_MAP) {
    return tree_error(tree, loader->error,
                      "a number is tested with a number, or with bounds such as {above: 0.5}");
  }
  bounds_t bounds = {-INFINITY, INFINITY, -INFINITY, INFINITY};
  pipeline_status_t status =
      params_read(tree, "a test", bounds_params, NULL, &bounds, loader->error);
  test->low = fmax(nextafter(bounds.above, INFINITY), bounds.at_least);
  test->high = fmin(nextafter(bounds.below, -INFINITY), bounds.at_most);
  return status;
}

static pipeline_status_t check_possible(const tree_t *text, const slot_t *slot,
                                        pipeline_error_t *error) {
  if (text->kind != TREE_SCALAR) {
    return tree_error(text, error, "text is tested with text, or with a list of texts");
  }
  if (!slot->choices) return PIPELINE_OK;
  for (const char *const *choice = slot->choices; *choice; choice++) {
    if (strcmp(*choice, text->text) == 0) return PIPELINE_OK;
  }
  suggestion_t suggestion = {text->text};
  for (const char *const *choice = slot->choices; *choice; choice++) {
    suggestion_offer(&suggestion, *choice);
  }
  (void)tree_error(text, error, "'%s.%s' is never '%s'", slot->owner, slot->port, text->text);
  return suggestion_append(&suggestion, error);
}

pipeline_status_t check_texts(const tree_t *texts, const slot_t *slot, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < tree_entry_count(texts) && !status; i++) {
    status = check_possible(tree_entry(texts, i), slot, error);
  }
  return status;
}

static pipeline_status_t load_texts(loader_t *loader, const tree_t *tree, test_t *test) {
  const char **texts = arena_zeroed(loader->arena, tree_entry_count(tree) + 1, sizeof *texts);
  if (!texts) return error_no_memory(loader->error);
  test->texts = texts;
  for (size_t i = 0; i < tree_entry_count(tree); i++) texts[i] = tree_entry(tree, i)->text;
  return check_texts(tree, test->slot, loader->error);
}

static pipeline_status_t load_test(loader_t *loader, const tree_t *reference, const tree_t *tree,
                                   const char *subject, const scope_t **scope, test_t *test) {
  slot_t *slot = NULL;
  pipeline_status_t status = loader_read_value(loader, reference, subject, NULL, scope, &slot);
  if (status != PIPELINE_OK) return status;
  test->slot = slot;
  if (slot->kind == KIND_NUMBER) return load_range(loader, tree, test);
  if (slot->kind == KIND_TEXT) return load_texts(loader, tree, test);
  return tree_error(reference, loader->error, "'%s' is %s, but only numbers and text can be tested",
                    reference->text, kind_phrase(slot->kind));
}

pipeline_status_t load_condition(loader_t *loader, const tree_t *tree, const char *subject,
                                 const scope_t **scope, condition_t *out) {
  pipeline_status_t status = expect_map(tree, "a condition", loader->error);
  if (status != PIPELINE_OK) return status;
  test_t *tests = arena_zeroed(loader->arena, tree->count, sizeof *tests);
  if (!tests) return error_no_memory(loader->error);
  *out = (condition_t){tests, tree->count};
  for (size_t i = 0; i < tree->count && !status; i++) {
    status = load_test(loader, tree->keys[i], tree->items[i], subject, scope, &tests[i]);
  }
  return status;
}
