/* Pairs the boxes where tracks are expected with the boxes that were detected, by their overlap. */
#ifndef TARN_PIPELINE_STEPS_TRACK_PAIRING_H
#define TARN_PIPELINE_STEPS_TRACK_PAIRING_H

#include "pipeline/steps/step.h"
#include "pipeline/steps/track/assignment.h"

/* A track's box or a detection's. */
typedef struct party {
  box_t box;
  uint32_t tag;  /* Only parties with the same tag are paired. */
  double weight; /* What its overlaps are multiplied by, from 0 to 1. */
  bool takes_part;
  size_t partner; /* An index among the other side, or UNPAIRED. */
} party_t;

typedef struct parties {
  party_t *at;
  size_t count;
} parties_t;

/* Pairs those that take part and have no partner yet, so that their weighted intersections over
 * union add up to the most. No pair overlaps by `least_iou` or less. */
pipeline_status_t pair_by_overlap(const step_call_t *call, parties_t tracks, parties_t detections,
                                  double least_iou, pipeline_error_t *error);

#endif
