#include "pipeline/steps/track/motion.h"

#include <math.h>

/* Standard deviations, as shares of the box's side: of a detection, and of what a frame adds to a
 * measure and to its rate. */
static const double DETECTION_NOISE = 1.0 / 20;
static const double VALUE_NOISE = 1.0 / 20;
static const double RATE_NOISE = 1.0 / 160;
/* A new box's rate is unknown, within about this share of its side. */
static const double FIRST_RATE_NOISE = 1.0 / 16;

static double squared(double number) {
  return number * number;
}

static void measure(box_t box, double *out) {
  out[MOTION_X] = (box.left + box.right) / 2;
  out[MOTION_Y] = (box.top + box.bottom) / 2;
  out[MOTION_WIDTH] = box.right - box.left;
  out[MOTION_HEIGHT] = box.bottom - box.top;
}

/* The side that a measure lies along. It is never 0, so that no variance is. */
static double side_of(const motion_t *motion, int which) {
  const double LEAST_SIDE = 1e-6;
  return fmax(motion->of[MOTION_WIDTH + which % 2].value, LEAST_SIDE);
}

motion_t motion_begin(box_t seen) {
  double measures[MOTION_MEASURES];
  measure(seen, measures);
  motion_t motion = {0};
  for (int i = 0; i < MOTION_MEASURES; i++) motion.of[i].value = measures[i];
  for (int i = 0; i < MOTION_MEASURES; i++) {
    motion.of[i].value_variance = squared(2 * DETECTION_NOISE * side_of(&motion, i));
    motion.of[i].rate_variance = squared(FIRST_RATE_NOISE * side_of(&motion, i));
  }
  return motion;
}

void motion_predict(motion_t *motion, bool was_seen) {
  if (!was_seen) motion->of[MOTION_WIDTH].rate = motion->of[MOTION_HEIGHT].rate = 0;
  for (int i = 0; i < MOTION_MEASURES; i++) {
    const double side = side_of(motion, i);
    estimate_t *own = &motion->of[i];
    own->value += own->rate;
    own->value_variance += 2 * own->covariance + own->rate_variance + squared(VALUE_NOISE * side);
    own->covariance += own->rate_variance;
    own->rate_variance += squared(RATE_NOISE * side);
  }
}

void motion_correct(motion_t *motion, box_t seen) {
  double measures[MOTION_MEASURES];
  measure(seen, measures);
  for (int i = 0; i < MOTION_MEASURES; i++) {
    estimate_t *own = &motion->of[i];
    const double variance = own->value_variance + squared(DETECTION_NOISE * side_of(motion, i));
    const double value_gain = own->value_variance / variance;
    const double rate_gain = own->covariance / variance;
    const double surprise = measures[i] - own->value;
    own->value += value_gain * surprise;
    own->rate += rate_gain * surprise;
    own->rate_variance -= rate_gain * own->covariance;
    own->covariance *= 1 - value_gain;
    own->value_variance *= 1 - value_gain;
  }
}

box_t motion_box(const motion_t *motion) {
  const point_t centre = {motion->of[MOTION_X].value, motion->of[MOTION_Y].value};
  const point_t half = {side_of(motion, MOTION_WIDTH) / 2, side_of(motion, MOTION_HEIGHT) / 2};
  return (box_t){centre.x - half.x, centre.y - half.y, centre.x + half.x, centre.y + half.y};
}
