/* Evidence of what a detector's numbers are. Outputs of one shape may hold pixels or fractions,
 * corners or sizes, probabilities or logits, and a decoder that takes one for another gives wrong
 * boxes in silence. So a decoder notes some rows here, and refuses what they contradict.
 *
 * A verdict rests on many rows, or on all, and rows of zeros count for nothing. So neither a blank
 * image, nor a table's padding, nor a few wild numbers raise an alarm. */
#ifndef TARN_PIPELINE_STEPS_DETECT_SURVEY_H
#define TARN_PIPELINE_STEPS_DETECT_SURVEY_H

#include "pipeline/steps/detect/detector.h"

/* Start with zeros. Each count is of the rows that were noted. */
typedef struct survey {
  int64_t rows;
  int64_t past_fractions; /* The first two numbers are too large for fractions of a side. */
  int64_t past_offsets;   /* They are too large for offsets from a cell, in strides. */
  int64_t past_corner;    /* Some number is too large for a fraction of a side. */
  int64_t backwards;      /* As two corners, the second comes before the first. */
  int64_t negative_sizes; /* The third or the fourth number is well below zero. */
  int64_t below_zero;     /* The score is. */
  int64_t above_one;
  double odd_score; /* One that is below 0 or above 1, for a message. */
} survey_t;

/* Notes a row's four numbers and its score, unless they are all zeros or some are not finite. */
void survey_note(survey_t *survey, fields_t box, double score);

/* Notes a row that has a score, but no such four numbers. */
void survey_note_score(survey_t *survey, double score);

/* How far apart the rows are that a survey of a long table takes. */
static inline int64_t survey_spacing(int64_t rows) {
  enum { SURVEYED_ROWS = 256 };
  return rows / SURVEYED_ROWS | 1;
}

/* Whether a count is too large a part of the rows to be chance. */
static inline bool survey_many(const survey_t *survey, int64_t count) {
  return 4 * count > survey->rows;
}

/* Whether the boxes, read as pixels, would all lie in a speck at the top left. */
static inline bool survey_finds_fractions(const survey_t *survey) {
  return survey->rows && !survey->past_corner;
}

static inline bool survey_finds_pixels(const survey_t *survey) {
  return survey_many(survey, survey->past_fractions);
}

/* Fails if many of the scores are not probabilities. */
pipeline_status_t survey_expect_probabilities(const survey_t *survey, pipeline_error_t *error);

#endif
