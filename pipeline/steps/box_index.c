/* The entries are a k-d tree for each bit that is set in their count, the largest first, and then
 * fewer than a leaf's worth in no order. Adding one joins trees as a binary counter carries, which
 * is Bentley and Saxe's method. A tree is a range of entries, and its halves are its children. */
#include "pipeline/steps/box_index.h"

#include <math.h>

#include "base/numbers.h"

enum { LEAF = 16 };
/* Boxes whose widths or heights differ by more than this factor are parted by that, not by place.
 */
enum { SIZE_RATIO = 16 };

/* What entries can be ordered by. */
typedef enum axis { LEFT, TOP, RIGHT, BOTTOM, WIDTH, HEIGHT, TAG } axis_t;

typedef struct box_entry {
  box_summary_t box;
  size_t item;
} box_entry_t;

box_summary_t box_summary_of(box_t bounds, double area, uint32_t tag) {
  return (box_summary_t){
      bounds, bounds.right - bounds.left, bounds.bottom - bounds.top, area, area, tag, tag};
}

static box_t box_around_both(box_t a, box_t b) {
  return (box_t){lesser(a.left, b.left), lesser(a.top, b.top), greater(a.right, b.right),
                 greater(a.bottom, b.bottom)};
}

static void widen(box_summary_t *group, const box_summary_t *more) {
  group->bounds = box_around_both(group->bounds, more->bounds);
  group->widest = greater(group->widest, more->widest);
  group->tallest = greater(group->tallest, more->tallest);
  group->least_area = lesser(group->least_area, more->least_area);
  group->most_area = greater(group->most_area, more->most_area);
  if (more->least_tag < group->least_tag) group->least_tag = more->least_tag;
  if (more->most_tag > group->most_tag) group->most_tag = more->most_tag;
}

static double key_of(const box_entry_t *entry, axis_t axis) {
  const box_t *box = &entry->box.bounds;
  if (axis == TAG) return entry->box.least_tag;
  if (axis == WIDTH || axis == HEIGHT) {
    return axis == WIDTH ? entry->box.widest : entry->box.tallest;
  }
  if (axis == LEFT || axis == TOP) return axis == LEFT ? box->left : box->top;
  return axis == RIGHT ? box->right : box->bottom;
}

/* Entries are parted by tag, then by size, and then by the side on which they differ most. */
static axis_t parting_axis(const box_entry_t *entries, size_t count) {
  axis_t widest = LEFT;
  double widest_spread = 0;
  for (int axis = TAG; axis >= LEFT; axis--) {
    double low = INFINITY;
    double high = -INFINITY;
    for (size_t i = 0; i < count; i++) {
      low = lesser(low, key_of(&entries[i], axis));
      high = greater(high, key_of(&entries[i], axis));
    }
    if (axis > BOTTOM) {
      if (high > low * (axis == TAG ? 1 : SIZE_RATIO)) return axis;
    } else if (high - low > widest_spread) {
      widest = axis;
      widest_spread = high - low;
    }
  }
  return widest;
}

/* Moves the entries with the lower keys into the first half, by Hoare's selection. The pivots are
 * scattered, so that no regular order is slow. */
static void halve(box_entry_t *entries, int64_t count, axis_t axis) {
  uint64_t scatter = count;
  for (int64_t first = 0, last = count - 1; first < last;) {
    scatter = scatter * 6364136223846793005U + 1;
    const double pivot = key_of(&entries[first + (scatter >> 33) % (last - first + 1)], axis);
    int64_t low = first;
    int64_t high = last;
    while (low <= high) {
      while (key_of(&entries[low], axis) < pivot) low++;
      while (key_of(&entries[high], axis) > pivot) high--;
      if (low > high) break;
      const box_entry_t lower = entries[high];
      entries[high--] = entries[low];
      entries[low++] = lower;
    }
    if (high < count / 2) first = low;
    if (low > count / 2) last = high;
  }
}

/* Each tree and subtree has its own middle, in halves of a leaf. */
static box_summary_t *group_of(const box_index_t *index, size_t first, size_t count) {
  return &index->groups[(2 * first + count) / LEAF];
}

static void build_tree(box_index_t *index, size_t first, size_t count) {
  box_entry_t *entries = index->entries + first;
  box_summary_t group = entries->box;
  for (size_t i = 1; i < count; i++) widen(&group, &entries[i].box);
  *group_of(index, first, count) = group;
  if (count == LEAF) return;
  halve(entries, (int64_t)count, parting_axis(entries, count));
  build_tree(index, first, count / 2);
  build_tree(index, first + count / 2, count / 2);
}

bool box_index_init(box_index_t *index, size_t capacity, arena_t *arena) {
  *index = (box_index_t){arena_take(arena, capacity * sizeof(box_entry_t)),
                         arena_take(arena, capacity / LEAF * 2 * sizeof(box_summary_t))};
  return index->entries && index->groups;
}

static size_t lowest_bit(size_t count) {
  return count & -count;
}

void box_index_add(box_index_t *index, const box_summary_t *box, size_t item) {
  index->entries[index->count++] = (box_entry_t){*box, item};
  const size_t joined = lowest_bit(index->count);
  if (joined >= LEAF) build_tree(index, index->count - joined, joined);
}

static bool search_entries(box_index_t *index, const box_search_t *search, size_t first,
                           size_t count) {
  for (size_t i = first; i < first + count; i++) {
    const box_entry_t *entry = &index->entries[i];
    index->work++;
    if (search->may_want(search->context, &entry->box) &&
        search->visit(search->context, entry->item)) {
      return true;
    }
  }
  return false;
}

static bool search_tree(box_index_t *index, const box_search_t *search, size_t first,
                        size_t count) {
  index->work++;
  if (!search->may_want(search->context, group_of(index, first, count))) return false;
  if (count == LEAF) return search_entries(index, search, first, count);
  return search_tree(index, search, first, count / 2) ||
         search_tree(index, search, first + count / 2, count / 2);
}

bool box_index_search(box_index_t *index, const box_search_t *search) {
  const size_t loose = index->count % LEAF;
  for (size_t end = index->count - loose; end; end -= lowest_bit(end)) {
    if (search_tree(index, search, end - lowest_bit(end), lowest_bit(end))) return true;
  }
  return search_entries(index, search, index->count - loose, loose);
}
