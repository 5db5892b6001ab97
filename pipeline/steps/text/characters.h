/* A line of recognised text, as the characters that a model gave for it. They are kept apart so
 * that each keeps its score and position when the line is reordered or trimmed. */
#ifndef TARN_PIPELINE_STEPS_TEXT_CHARACTERS_H
#define TARN_PIPELINE_STEPS_TEXT_CHARACTERS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

/* One entry of an alphabet, which may be several code points of UTF-8. */
typedef struct character {
  const char *text;
  float score;
  int32_t first; /* The model gave it at the positions from `first` up to `end`. */
  int32_t end;
} character_t;

typedef struct characters {
  character_t *at;
  size_t count;
} characters_t;

/* Whether there is nothing but white space, as Unicode defines it. */
bool characters_are_white(const characters_t *line);
/* Drops the white space at both ends. It returns false when out of memory. */
bool characters_trim(characters_t *line, arena_t *arena);

/* The characters' texts as one string in `arena`; NULL when out of memory. */
const char *characters_text(const characters_t *line, arena_t *arena);
/* The mean of the characters' scores, or 0 if there are none. */
double characters_score(const characters_t *line);

#endif
