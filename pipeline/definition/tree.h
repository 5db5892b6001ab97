/* A YAML file as a tree, with aliases and merge keys resolved. Every node keeps its place in the
 * file, so that any later check can say where the fault is. */
#ifndef TARN_PIPELINE_DEFINITION_TREE_H
#define TARN_PIPELINE_DEFINITION_TREE_H

#include "base/arena.h"

typedef enum tree_kind { TREE_EMPTY, TREE_SCALAR, TREE_LIST, TREE_MAP } tree_kind_t;

typedef struct tree {
  tree_kind_t kind;
  const char *file;
  size_t line;
  size_t column;
  const char *text; /* A scalar's text; "" for any other kind. */
  size_t count;
  const struct tree **keys; /* A map's keys, which are scalars and all differ. */
  const struct tree **items;
  /* The number of values with aliases expanded, which is limited, as `height` is. */
  size_t expanded_size;
  int height;
  bool has_anchor;
} tree_t;

/* Parses `text` into a tree in `arena`. The tree borrows `path`, which only names the file in
 * messages. */
pipeline_status_t tree_read(const char *path, const char *text, size_t bytes, arena_t *arena,
                            const tree_t **out, pipeline_error_t *error);

/* The value of `key`. NULL if `map` is not a map, or lacks the key, or leaves it empty. */
const tree_t *tree_get(const tree_t *map, const char *key);

/* The length of a list, where any other value stands for a list of one. tree_entry gives the
 * entries. */
static inline size_t tree_entry_count(const tree_t *tree) {
  return tree->kind == TREE_LIST ? tree->count : 1;
}

static inline const tree_t *tree_entry(const tree_t *tree, size_t index) {
  return tree->kind == TREE_LIST ? tree->items[index] : tree;
}

/* A copy of `map` in which `key` has `value`, or NULL when out of memory. */
const tree_t *tree_with(arena_t *arena, const tree_t *map, const char *key, const tree_t *value);

/* Returns `status`. If that is a failure, puts the tree's file, line and column before the
 * message. */
pipeline_status_t tree_locate(const tree_t *tree, pipeline_status_t status,
                              pipeline_error_t *error);
/* Puts the tree's file, line and column before the error's message. */
void tree_locate_error(const tree_t *tree, pipeline_status_t status, pipeline_error_t *error);

/* Reports a fault at a place in the file, and evaluates to PIPELINE_BAD_CONFIG. */
#define tree_error(tree, error, ...)                      \
  (error_format(error, PIPELINE_BAD_CONFIG, __VA_ARGS__), \
   tree_locate_error(tree, PIPELINE_BAD_CONFIG, error), PIPELINE_BAD_CONFIG)

#endif
