#include "pipeline/steps/track/pairing.h"

#include "pipeline/steps/box_index.h"

/* A track is offered only its best few detections, which bounds the work when boxes are heaped. */
enum { MOST_OFFERS = 32 };

/* The search for one track's offers. */
typedef struct search {
  const party_t *track;
  const party_t *detections;
  least_overlap_t least;
  offer_t offers[MOST_OFFERS]; /* The best first. */
  size_t count;
} search_t;

static double box_area(box_t box) {
  return box_has_area(box) ? (box.right - box.left) * (box.bottom - box.top) : 0;
}

static bool is_free(const party_t *party) {
  return party->takes_part && party->partner == UNPAIRED;
}

static bool may_overlap(void *context, const box_summary_t *group) {
  const search_t *search = context;
  const party_t *track = search->track;
  if (track->tag < group->least_tag || track->tag > group->most_tag) return false;
  const double most_shared =
      fmin(box_area(box_intersection(track->box, group->bounds)), group->most_area);
  return most_shared > search->least.iou * fmax(box_area(track->box), group->least_area);
}

static bool consider(void *context, size_t item) {
  search_t *search = context;
  const party_t *track = search->track;
  const party_t *detection = &search->detections[item];
  const double shared = box_area(box_intersection(track->box, detection->box));
  const double iou = shared / (box_area(track->box) + box_area(detection->box) - shared);
  const offer_t offer = {item, iou * iou * detection->score};
  const double overlap = search->least.times_score ? iou * detection->score : iou;
  if (!(overlap > search->least.iou && offer.gain > 0)) return false;
  size_t place = search->count;
  for (; place && search->offers[place - 1].gain < offer.gain; place--) {
    if (place < MOST_OFFERS) search->offers[place] = search->offers[place - 1];
  }
  if (place < MOST_OFFERS) search->offers[place] = offer;
  search->count += search->count < MOST_OFFERS;
  return false;
}

pipeline_status_t pair_by_overlap(const step_call_t *call, parties_t tracks, parties_t detections,
                                  least_overlap_t least, pipeline_error_t *error) {
  arena_t *arena = &call->request->arena;
  box_index_t index;
  if (!box_index_init(&index, detections.count, arena)) return error_no_memory(error);
  for (size_t i = 0; i < detections.count; i++) {
    const party_t *detection = &detections.at[i];
    const box_summary_t box =
        box_summary_of(detection->box, box_area(detection->box), detection->tag);
    if (is_free(detection)) box_index_add(&index, &box, i);
  }
  if (!index.count) return PIPELINE_OK;
  assignment_t *assignment = assignment_begin(tracks.count, detections.count, arena);
  if (!assignment) return error_no_memory(error);
  for (size_t i = 0; i < tracks.count; i++) {
    const pipeline_status_t status = step_check_at(call, i, error);
    if (status != PIPELINE_OK) return status;
    search_t search = {&tracks.at[i], detections.at, least};
    if (is_free(search.track)) {
      box_index_search(&index, &(box_search_t){may_overlap, consider, &search});
    }
    const offer_t *offers = arena_copy(arena, search.offers, search.count * sizeof *offers);
    if (!offers) return error_no_memory(error);
    assignment_add_row(assignment, (offers_t){offers, search.count});
  }
  for (size_t i = 0; i < tracks.count; i++) {
    const size_t column = assignment_column(assignment, i);
    if (column == UNPAIRED) continue;
    tracks.at[i].partner = column;
    detections.at[column].partner = i;
  }
  return PIPELINE_OK;
}
