/* A Kalman filter for a box that moves and grows at a steady rate. Its centre and its sides are
 * taken to be disturbed independently, so it is four small filters and needs no matrices. Noise is
 * in proportion to the box's size, so the filter acts alike at any resolution. */
#ifndef TARN_PIPELINE_STEPS_TRACK_MOTION_H
#define TARN_PIPELINE_STEPS_TRACK_MOTION_H

#include "pipeline/image/geometry.h"

/* One measure of a box and its change in a frame, with their variances and covariance. */
typedef struct estimate {
  double value;
  double rate;
  double value_variance;
  double covariance;
  double rate_variance;
} estimate_t;

enum { MOTION_X, MOTION_Y, MOTION_WIDTH, MOTION_HEIGHT, MOTION_MEASURES };

typedef struct motion {
  estimate_t of[MOTION_MEASURES];
} motion_t;

motion_t motion_begin(box_t seen);
/* Moves on by a frame. A box that was not seen in the last one keeps its size. */
void motion_predict(motion_t *motion, bool was_seen);
/* `score` is from 0 to 1, and a box with a lower one is trusted less. */
void motion_correct(motion_t *motion, box_t seen, double score);
/* Follows a move of the whole picture, which is likely to go on. */
void motion_shift(motion_t *motion, point_t shift);
box_t motion_box(const motion_t *motion);

#endif
