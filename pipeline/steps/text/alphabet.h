/* Which class of a CTC model stands for what: an entry of its alphabet, the space, or the blank.
 * Alphabets may or may not list the last two, so that is worked out from the number of classes. */
#ifndef TARN_PIPELINE_STEPS_TEXT_ALPHABET_H
#define TARN_PIPELINE_STEPS_TEXT_ALPHABET_H

#include "pipeline/definition/definition.h"

typedef enum blank_place { BLANK_UNSTATED = -1, BLANK_FIRST, BLANK_LAST } blank_place_t;
/* The config's names for BLANK_FIRST and BLANK_LAST, ending with NULL. */
extern const char *const blank_place_names[];

typedef struct alphabet {
  const words_t *words;
  int32_t first; /* The class of the first word. */
  int32_t blank;
} alphabet_t;

/* Fails if the words list the blank at both ends, or not where `stated` puts it. */
pipeline_status_t alphabet_check_blank(const words_t *words, blank_place_t stated,
                                       pipeline_error_t *error);
/* Lays words that have passed alphabet_check_blank over a model's classes, and fails if their
 * numbers do not agree. `out` borrows `words`. */
pipeline_status_t alphabet_fit(const words_t *words, blank_place_t stated, int32_t classes,
                               alphabet_t *out, pipeline_error_t *error);

/* The text of a class: NULL for the blank, and a space for the class past the last word. */
static inline const char *alphabet_entry(const alphabet_t *alphabet, int32_t index) {
  if (index == alphabet->blank) return NULL;
  const size_t word = (size_t)(index - alphabet->first);
  return word < alphabet->words->count ? alphabet->words->at[word] : " ";
}

#endif
