#include "pipeline/steps/text/alphabet.h"

#include <string.h>

const char *const blank_place_names[] = {"first", "last", NULL};

static bool names_blank(const char *word) {
  return strcmp(word, "blank") == 0 || strcmp(word, "<blank>") == 0 || strcmp(word, "[blank]") == 0;
}

static bool lists_blank_first(const words_t *words) {
  return words->count && (!*words->at[0] || names_blank(words->at[0]));
}

static bool lists_blank_last(const words_t *words) {
  return words->count > 1 && names_blank(words->at[words->count - 1]);
}

pipeline_status_t alphabet_check_blank(const words_t *words, blank_place_t stated,
                                       pipeline_error_t *error) {
  const bool first = lists_blank_first(words);
  const bool last = lists_blank_last(words);
  if (first && last) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "the alphabet's first entry, '%s', and its last, '%s', both stand for the "
                     "blank; keep only one",
                     words->at[0], words->at[words->count - 1]);
  }
  if (!(first && stated == BLANK_LAST) && !(last && stated == BLANK_FIRST)) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "'blank' is '%s', but the alphabet's %s entry, '%s', stands for the blank; "
                   "remove the setting or that entry",
                   blank_place_names[stated], first ? "first" : "last",
                   words->at[first ? 0 : words->count - 1]);
}

pipeline_status_t alphabet_fit(const words_t *words, blank_place_t stated, int32_t classes,
                               alphabet_t *out, pipeline_error_t *error) {
  const int32_t count = (int32_t)words->count;
  const bool listed = lists_blank_first(words) || lists_blank_last(words);
  if (listed) {
    *out = (alphabet_t){words, 0, lists_blank_first(words) ? 0 : count - 1};
  } else {
    *out = stated == BLANK_LAST ? (alphabet_t){words, 0, classes - 1} : (alphabet_t){words, 1, 0};
  }
  const int32_t with_space = classes - !listed;
  if (count == with_space || count == with_space - 1) return PIPELINE_OK;
  const bool ends_white = count && strchr(" \t", *words->at[count - 1]);
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "the alphabet has %d entries%s, but the model has %d classes, which calls for "
                   "%d (or %d, counting the space)%s",
                   count, listed ? " with its blank" : "", classes, with_space - 1, with_space,
                   ends_white ? "; its last line has only blanks, and counts as the space" : "");
}
