/* Choosing a class from rows of fp32 scores. A condition on the class may be tested on the host or
 * inside a kernel, so both use this code and come to exactly the same answer. */
#ifndef TARN_KERNELS_SHARED_CLASSES_H
#define TARN_KERNELS_SHARED_CLASSES_H

#include <math.h>

#include "kernels/shared/view.h"

/* The most classes, and the most rows of scores, that a class_test_t may have. */
enum { TESTED_CLASSES = 32, TESTED_ROWS = 16 };

/* What KERNEL_ARGMAX writes for a row. The probability is the softmax's, and may be left off. */
enum { ARGMAX_POSITION, ARGMAX_VALUE, ARGMAX_PROBABILITY, ARGMAX_FIELDS };

SHARED_INLINE double mean_score(const float *scores, size_t rows, size_t classes, size_t index) {
  double sum = 0;
  for (size_t row = 0; row < rows; row++) sum += scores[row * classes + index];
  return sum / (double)rows;
}

/* Returns the first class with the highest mean over the rows, and sets `*mean`, which is NaN only
 * if every class's mean is. */
SHARED_INLINE size_t top_class(const float *scores, size_t rows, size_t classes, double *mean) {
  size_t best = 0;
  *mean = mean_score(scores, rows, classes, 0);
  for (size_t index = 1; index < classes; index++) {
    const double next = mean_score(scores, rows, classes, index);
    if (!(next > *mean || (isnan(*mean) && !isnan(next)))) continue;
    best = index;
    *mean = next;
  }
  return best;
}

/* A condition on the top class. A kernel tests it on the device, so the host need not wait for the
 * scores. */
typedef struct class_test {
  const float *scores;
  double low; /* If `bounded`, the top class's mean must be from `low` to `high`. */
  double high;
  uint32_t passing; /* Bit i is set if class i passes. */
  uint8_t classes;
  uint8_t rows;
  bool bounded;
} class_test_t;

SHARED_INLINE bool class_test_holds(const class_test_t *test) {
  double mean = 0;
  const size_t best = top_class(test->scores, test->rows, test->classes, &mean);
  return test->passing >> best & 1 && (!test->bounded || (mean >= test->low && mean <= test->high));
}

#endif
