#include "pipeline/steps/suppression.h"

#include <math.h>
#include <string.h>

#include "pipeline/definition/hash.h"

/* For quads whose area is at least THINNEST of their size times their distance from the origin,
 * rounding moves quad_overlap by far less than ROUNDING. */
static const double THINNEST = 1e-6;
static const double ROUNDING = 1e-7;

typedef struct trial {
  const suppression_t *suppression;
  rival_t own;
  box_summary_t box;
  bool repeats; /* Whether the very same quad and label have been kept. */
} trial_t;

static bool is_convex(const quadrangle_t *quad) {
  int turns = 0;
  for (int i = 0; i < 4; i++) {
    const point_t a = quad->corners[i];
    const point_t b = quad->corners[(i + 1) % 4];
    const point_t c = quad->corners[(i + 2) % 4];
    const double turn = (b.x - a.x) * (c.y - b.y) - (b.y - a.y) * (c.x - b.x);
    turns += (turn > 0) - (turn < 0);
  }
  return turns == 4 || turns == -4;
}

/* Labels that share a tag are told apart later. */
static uint32_t tag_of(const char *label) {
  return (uint32_t)hash_text(label);
}

/* The area of a twisted quad or a sliver says nothing of its overlaps, and is given as infinite. */
static box_summary_t summary_of(rival_t rival, double area) {
  const box_t box = quad_bounds(rival.quad);
  const double reach = fabs(box.left) + fabs(box.right) + fabs(box.top) + fabs(box.bottom);
  const double size = box.right - box.left + box.bottom - box.top;
  const bool sound = area >= THINNEST * reach * size && is_convex(rival.quad);
  return box_summary_of(box, sound ? area : INFINITY, tag_of(rival.label));
}

static bool may_suppress(void *context, const box_summary_t *group) {
  const trial_t *trial = context;
  const box_summary_t *own = &trial->box;
  if (!(own->bounds.left < group->bounds.right && group->bounds.left < own->bounds.right &&
        own->bounds.top < group->bounds.bottom && group->bounds.top < own->bounds.bottom) ||
      own->least_tag < group->least_tag || own->least_tag > group->most_tag) {
    return false;
  }
  if (isinf(own->most_area) || isinf(group->most_area)) return true;
  const box_t both = box_intersection(own->bounds, group->bounds);
  const double room =
      fmin(both.right - both.left, group->widest) * fmin(both.bottom - both.top, group->tallest);
  const double most_shared = fmin(room, fmin(own->most_area, group->most_area));
  const double least_union = own->most_area + fmax(group->least_area - most_shared, 0);
  return most_shared > (trial->suppression->iou - ROUNDING) * least_union;
}

static bool quads_equal(const quadrangle_t *a, const quadrangle_t *b) {
  for (int i = 0; i < 4; i++) {
    if (a->corners[i].x != b->corners[i].x || a->corners[i].y != b->corners[i].y) return false;
  }
  return true;
}

static bool suppresses(void *context, size_t item) {
  trial_t *trial = context;
  const rival_t *kept = &trial->suppression->kept[item];
  if (strcmp(trial->own.label, kept->label) != 0) return false;
  trial->repeats |= quads_equal(trial->own.quad, kept->quad);
  return quad_overlap(trial->own.quad, kept->quad) > trial->suppression->iou;
}

bool suppression_init(suppression_t *suppression, double iou, size_t capacity, arena_t *arena) {
  *suppression = (suppression_t){iou, arena_take(arena, capacity * sizeof(rival_t))};
  return suppression->kept && box_index_init(&suppression->index, capacity, arena);
}

/* A quad with no area overlaps nothing, and a repeat drops nothing that its first does not, so the
 * index needs neither. */
bool suppression_keep(suppression_t *suppression, rival_t rival) {
  const double area = quad_area(rival.quad);
  if (area == 0) return true;
  trial_t trial = {suppression, rival, summary_of(rival, area)};
  box_index_t *index = &suppression->index;
  if (box_index_search(index, &(box_search_t){may_suppress, suppresses, &trial})) return false;
  if (trial.repeats) return true;
  suppression->kept[index->count] = rival;
  box_index_add(index, &trial.box, index->count);
  return true;
}
