#include "pipeline/steps/detect/survey.h"

/* A box may reach past the image, and a quantised probability a little past its range. */
static const double LARGEST_FRACTION = 3;
static const double LARGEST_OFFSET = 12;
static const double SLACK = 0.05;

void survey_note_score(survey_t *survey, double score) {
  if (!isfinite(score)) return;
  survey->rows++;
  survey->below_zero += score < -SLACK;
  survey->above_one += score > 1 + SLACK;
  if (score < -SLACK || score > 1 + SLACK) survey->odd_score = score;
}

void survey_note(survey_t *survey, fields_t box, double score) {
  const double at[] = {field(box, 0), field(box, 1), field(box, 2), field(box, 3)};
  if (!isfinite(at[0] + at[1] + at[2] + at[3] + score)) return;
  const double first = fmax(fabs(at[0]), fabs(at[1]));
  const double largest = fmax(first, fmax(fabs(at[2]), fabs(at[3])));
  const bool padding = at[0] == at[1] && at[0] == at[2] && at[0] == at[3] && at[0] <= 0;
  if (padding) return;
  survey_note_score(survey, score);
  survey->past_fractions += first > LARGEST_FRACTION;
  survey->past_offsets += first > LARGEST_OFFSET;
  survey->past_corner += largest > LARGEST_FRACTION;
  survey->backwards += at[2] < at[0] || at[3] < at[1];
  survey->negative_sizes += fmin(at[2], at[3]) < -SLACK;
}

pipeline_status_t survey_expect_probabilities(const survey_t *survey, pipeline_error_t *error) {
  if (!survey_many(survey, survey->below_zero + survey->above_one)) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "the model gives %g as a score, where a probability is due; if its scores are "
                   "logits, export it with their sigmoid",
                   survey->odd_score);
}
