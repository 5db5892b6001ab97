/* KERNEL_SUPPRESSION, for one class of one image. Each member keeps a list of its own candidates.
 * In each step the team picks the best of all, and the members drop those that overlap it. So
 * nothing is sorted, and a class with few candidates costs one pass. */
#ifndef TARN_KERNELS_SHARED_SUPPRESSION_H
#define TARN_KERNELS_SHARED_SUPPRESSION_H

#include "kernels/shared/epilogue.h"
#include "kernels/shared/reduce.h"
#include "kernels/shared/team.h"

typedef struct box_rules {
  float most_overlap; /* As intersection over union. */
  float least_score;  /* A box must score more than this, unless it is NaN. */
  bool centred;       /* Boxes are a centre and a size, and not two corners. */
} box_rules_t;

typedef struct extents {
  float low[2];
  float high[2];
} extents_t;

SHARED_INLINE extents_t box_extents(const box_rules_t *how, const view_t *boxes, int32_t start) {
  extents_t box;
  EACH_OF(2) {
    const float first = load_float(boxes->data, boxes->dtype, start + i * boxes->strides[3]);
    const float second = load_float(boxes->data, boxes->dtype, start + (i + 2) * boxes->strides[3]);
    box.low[i] = how->centred ? first - second / 2 : first < second ? first : second;
    box.high[i] = how->centred ? first + second / 2 : first < second ? second : first;
  }
  return box;
}

SHARED_INLINE float area_of(const extents_t *box) {
  return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

SHARED_INLINE bool overlap_too_much(const box_rules_t *how, const extents_t *a,
                                    const extents_t *b) {
  extents_t both;
  EACH_OF(2) {
    both.low[i] = a->low[i] > b->low[i] ? a->low[i] : b->low[i];
    both.high[i] = a->high[i] < b->high[i] ? a->high[i] : b->high[i];
    if (both.high[i] <= both.low[i]) return false;
  }
  const float shared = area_of(&both);
  return shared / (area_of(a) + area_of(b) - shared) > how->most_overlap;
}

/* Higher for a better score, then for an earlier box, and never 0. */
SHARED_INLINE uint64_t merit_of(float score, int32_t box) {
  return order_of_float(score) | (uint32_t)~box;
}

SHARED_INLINE void suppress(const box_rules_t *how, const view_t *out, const view_t *in,
                            int32_t team) {
  const int32_t boxes = team_offset(&in[0], team);
  const int32_t scores = team_offset(&in[1], team);
  /* A member's list is every team_size()-th number of the room, up to `end`. */
  int32_t *list = (int32_t *)in[2].data + team_offset(&in[2], team);
  int64_t end = team_member();
  uint64_t best = 0;
  for (int64_t box = team_member(); box < in[1].shape.dims[2]; box += team_size()) {
    const float score = load_float(in[1].data, in[1].dtype, scores + box * in[1].strides[2]);
    if (!(score > how->least_score) && how->least_score == how->least_score) continue;
    list[end] = (int32_t)box;
    end += team_size();
    if (merit_of(score, box) > best) best = merit_of(score, box);
  }
  int64_t *picks = (int64_t *)out->data + team_offset(out, team);
  int64_t count = 0;
  for (; count < out->shape.dims[2] && (best = team_highest(best)); count++) {
    const int32_t pick = (int32_t) ~(uint32_t)best;
    const extents_t picked = box_extents(how, &in[0], boxes + pick * in[0].strides[2]);
    const int64_t listed = end;
    if (!team_member()) picks[count] = pick;
    best = 0;
    end = team_member();
    for (int64_t place = end; place < listed; place += team_size()) {
      const int32_t box = list[place];
      const extents_t other = box_extents(how, &in[0], boxes + box * in[0].strides[2]);
      if (box == pick || overlap_too_much(how, &picked, &other)) continue;
      const uint64_t merit =
          merit_of(load_float(in[1].data, in[1].dtype, scores + box * in[1].strides[2]), box);
      list[end] = box;
      end += team_size();
      if (merit > best) best = merit;
    }
  }
  for (count += team_member(); count < out->shape.dims[2]; count += team_size()) picks[count] = -1;
}

#endif
