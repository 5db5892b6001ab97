/* A YAML file as a tree, with aliases and merge keys resolved. */
#ifndef TARN_PIPELINE_DEFINITION_TREE_H
#define TARN_PIPELINE_DEFINITION_TREE_H

#include "base/arena.h"

typedef enum tree_kind { TREE_EMPTY, TREE_SCALAR, TREE_LIST, TREE_MAP } tree_kind_t;

typedef struct tree {
  tree_kind_t kind;
  const char *file;
  size_t line;
  size_t column;
  const char *text; /* Of a scalar; else "". */
  size_t count;
  const struct tree **keys; /* Scalars, each different. */
  const struct tree **items;
  size_t expanded_size;
  int height;
  bool has_anchor;
} tree_t;

/* The tree lies in `arena`, and borrows `path`, which only names the file in messages. */
pipeline_status_t tree_read(const char *path, const char *text, size_t bytes, arena_t *arena,
                            const tree_t **out, pipeline_error_t *error);

/* NULL if `map` is not a map, or lacks the key, or leaves it empty. */
const tree_t *tree_get(const tree_t *map, const char *key);

/* For where one value may stand for a list of one. */
static inline size_t tree_entry_count(const tree_t *tree) {
  return tree->kind == TREE_LIST ? tree->count : 1;
}

static inline const tree_t *tree_entry(const tree_t *tree, size_t index) {
  return tree->kind == TREE_LIST ? tree->items[index] : tree;
}

/* A copy of `map` in which `key` has `value`, or NULL when out of memory. */
const tree_t *tree_with(arena_t *arena, const tree_t *map, const char *key, const tree_t *value);

/* Gives a failure, and only that, its place in the file. */
pipeline_status_t tree_locate(const tree_t *tree, pipeline_status_t status,
                              pipeline_error_t *error);
void tree_locate_error(const tree_t *tree, pipeline_status_t status, pipeline_error_t *error);

/* Reports a fault at a place in the file, and evaluates to PIPELINE_BAD_CONFIG. */
#define tree_error(tree, error, ...)                      \
  (error_format(error, PIPELINE_BAD_CONFIG, __VA_ARGS__), \
   tree_locate_error(tree, PIPELINE_BAD_CONFIG, error), PIPELINE_BAD_CONFIG)

#endif
