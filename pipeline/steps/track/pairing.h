/* Pairs the boxes where tracks are expected with the boxes that were detected, by their overlap. */
#ifndef TARN_PIPELINE_STEPS_TRACK_PAIRING_H
#define TARN_PIPELINE_STEPS_TRACK_PAIRING_H

#include "pipeline/steps/step.h"
#include "pipeline/steps/track/assignment.h"

/* A track's box or a detection's. */
typedef struct party {
  box_t box;
  uint32_t tag; /* Only parties with the same tag are paired. */
  double score; /* A detection's, from just above 0 to 1. */
  bool takes_part;
  size_t partner; /* An index among the other side, or UNPAIRED. */
} party_t;

typedef struct parties {
  party_t *at;
  size_t count;
} parties_t;

/* What a pair's intersection over union must be above. */
typedef struct least_overlap {
  double iou;
  bool times_score; /* Whether it is first multiplied by the detection's score. */
} least_overlap_t;

/* Pairs those that take part and have no partner yet, so that they gain the most in all. A pair
 * gains the square of its intersection over union, times the detection's score. */
pipeline_status_t pair_by_overlap(const step_call_t *call, parties_t tracks, parties_t detections,
                                  least_overlap_t least, pipeline_error_t *error);

#endif
