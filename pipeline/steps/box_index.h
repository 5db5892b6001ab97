/* Finds boxes by where they lie and how large they are, so that a step that compares the items of
 * sets need not compare every pair. Boxes that are alike are grouped in trees, and a search skips
 * each group whose summary rules it out. Boxes may be added between searches. */
#ifndef TARN_PIPELINE_STEPS_BOX_INDEX_H
#define TARN_PIPELINE_STEPS_BOX_INDEX_H

#include <stdint.h>

#include "base/arena.h"
#include "pipeline/image/geometry.h"

/* What is true of every box in a group. A single box is a group of one. */
typedef struct box_summary {
  box_t bounds;
  double widest;
  double tallest;
  /* Of the shapes that the boxes stand for. */
  double least_area;
  double most_area;
  /* Boxes with different tags, such as those of different classes, are grouped apart. */
  uint32_t least_tag;
  uint32_t most_tag;
} box_summary_t;

typedef struct box_index {
  struct box_entry *entries;
  box_summary_t *groups;
  size_t count;
  size_t work; /* The boxes and groups that searches have looked at, for tests. */
} box_index_t;

typedef struct box_search {
  /* False only if the search wants none of the group's boxes. */
  bool (*may_want)(void *context, const box_summary_t *group);
  /* Is given the item of each box that passes `may_want`, in no set order. True ends the search. */
  bool (*visit)(void *context, size_t item);
  void *context;
} box_search_t;

box_summary_t box_summary_of(box_t bounds, double area, uint32_t tag);

/* Starts an empty index with room for `capacity` boxes, in `arena`. False when out of memory. */
bool box_index_init(box_index_t *index, size_t capacity, arena_t *arena);
void box_index_add(box_index_t *index, const box_summary_t *box, size_t item);
/* Returns whether a visit ended the search. */
bool box_index_search(box_index_t *index, const box_search_t *search);

#endif
