#include "pipeline/steps/track/motion.h"

#include <math.h>

/* Noise is a standard deviation, as a share of the box's side. These are the noise of a detection
 * that scores 1, and of one that scores 0. */
static const double BEST_NOISE = 0.05;
static const double WORST_NOISE = 0.2;

typedef struct noise {
  double value; /* What a frame adds to the measure. */
  double rate;  /* What a frame adds to its rate. */
  double first_rate;
} noise_t;

/* Things change their size much more slowly than their place. */
static const noise_t PLACE_NOISE = {1.0 / 50, 1.0 / 160, 1.0 / 16};
static const noise_t SIZE_NOISE = {1.0 / 160, 1.0 / 800, 1.0 / 80};

static const noise_t *noise_of(int which) {
  return which < MOTION_WIDTH ? &PLACE_NOISE : &SIZE_NOISE;
}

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
    motion.of[i].value_variance = squared(2 * BEST_NOISE * side_of(&motion, i));
    motion.of[i].rate_variance = squared(noise_of(i)->first_rate * side_of(&motion, i));
  }
  return motion;
}

void motion_predict(motion_t *motion, bool was_seen) {
  if (!was_seen) motion->of[MOTION_WIDTH].rate = motion->of[MOTION_HEIGHT].rate = 0;
  for (int i = 0; i < MOTION_MEASURES; i++) {
    const double side = side_of(motion, i);
    estimate_t *own = &motion->of[i];
    own->value += own->rate;
    own->value_variance +=
        2 * own->covariance + own->rate_variance + squared(noise_of(i)->value * side);
    own->covariance += own->rate_variance;
    own->rate_variance += squared(noise_of(i)->rate * side);
  }
}

/* An error of more than two standard deviations is taken for a change of course. The excess is
 * added to the estimate's doubt, so that it catches up at once. */
static void allow_for_turn(estimate_t *own, double error, double noise_variance) {
  const double SHARE_OF_RATE = 0.4;
  const double excess = squared(error) - 4 * (own->value_variance + noise_variance);
  if (excess <= 0) return;
  own->value_variance += excess;
  own->covariance += excess * SHARE_OF_RATE;
  own->rate_variance += excess * squared(SHARE_OF_RATE);
}

void motion_correct(motion_t *motion, box_t seen, double score) {
  const double noise = WORST_NOISE + score * (BEST_NOISE - WORST_NOISE);
  double measures[MOTION_MEASURES];
  measure(seen, measures);
  for (int i = 0; i < MOTION_MEASURES; i++) {
    estimate_t *own = &motion->of[i];
    const double noise_variance = squared(noise * side_of(motion, i));
    const double error = measures[i] - own->value;
    if (i < MOTION_WIDTH) allow_for_turn(own, error, noise_variance);
    const double value_gain = own->value_variance / (own->value_variance + noise_variance);
    const double rate_gain = own->covariance / (own->value_variance + noise_variance);
    own->value += value_gain * error;
    own->rate += rate_gain * error;
    own->rate_variance -= rate_gain * own->covariance;
    own->covariance *= 1 - value_gain;
    own->value_variance *= 1 - value_gain;
  }
}

void motion_shift(motion_t *motion, point_t shift) {
  const double LASTING_SHARE = 0.3;
  motion->of[MOTION_X].value += shift.x;
  motion->of[MOTION_Y].value += shift.y;
  motion->of[MOTION_X].rate += LASTING_SHARE * shift.x;
  motion->of[MOTION_Y].rate += LASTING_SHARE * shift.y;
}

box_t motion_box(const motion_t *motion) {
  const point_t centre = {motion->of[MOTION_X].value, motion->of[MOTION_Y].value};
  const point_t half = {side_of(motion, MOTION_WIDTH) / 2, side_of(motion, MOTION_HEIGHT) / 2};
  return (box_t){centre.x - half.x, centre.y - half.y, centre.x + half.x, centre.y + half.y};
}
