#include "pipeline/steps/detect/survey.h"

/* A box may reach past the image, and a quantised probability a little past its range. */
static const double LARGEST_FRACTION = 3;
static const double LARGEST_OFFSET = 12;
static const double SLACK = 0.05;

void survey_note(survey_t *survey, fields_t box, double score) {
  const double at[] = {field(box, 0), field(box, 1), field(box, 2), field(box, 3)};
  if (!isfinite(at[0] + at[1] + at[2] + at[3] + score)) return;
  const double first = fmax(fabs(at[0]), fabs(at[1]));
  const double largest = fmax(first, fmax(fabs(at[2]), fabs(at[3])));
  const bool padding = at[0] == at[1] && at[0] == at[2] && at[0] == at[3] && at[0] <= 0;
  if (padding) return;
  survey->rows++;
  survey->past_fractions += first > LARGEST_FRACTION;
  survey->past_offsets += first > LARGEST_OFFSET;
  survey->past_corner += largest > LARGEST_FRACTION;
  survey->backwards += at[2] < at[0] || at[3] < at[1];
  survey->negative_sizes += fmin(at[2], at[3]) < -SLACK;
  survey->below_zero += score < -SLACK;
  survey->above_one += score > 1 + SLACK;
  if (score < -SLACK || score > 1 + SLACK) survey->odd_score = score;
}
