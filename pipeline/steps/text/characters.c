#include "pipeline/steps/text/characters.h"

#include <string.h>

#include "base/numbers.h"

/* The bytes of the white space character that `text` starts with, or 0 if it starts with none. */
static size_t white_bytes(const char *text) {
  static const char *const wide[] = {"\xc2\x85", "\u00a0", "\u1680", "\u2000", "\u2001",
                                     "\u2002",   "\u2003", "\u2004", "\u2005", "\u2006",
                                     "\u2007",   "\u2008", "\u2009", "\u200a", "\u2028",
                                     "\u2029",   "\u202f", "\u205f", "\u3000"};
  if ((unsigned char)*text < 0x80) return *text == ' ' || (*text >= '\t' && *text <= '\r');
  for (size_t i = 0; i < COUNT_OF(wide); i++) {
    if (strncmp(text, wide[i], strlen(wide[i])) == 0) return strlen(wide[i]);
  }
  return 0;
}

static const char *after_white(const char *text) {
  for (size_t bytes; (bytes = white_bytes(text));) text += bytes;
  return text;
}

bool characters_are_white(const characters_t *line) {
  size_t i = 0;
  while (i < line->count && !*after_white(line->at[i].text)) i++;
  return i == line->count;
}

bool characters_trim(characters_t *line, arena_t *arena) {
  for (; line->count && !*after_white(line->at->text); line->count--) line->at++;
  while (line->count && !*after_white(line->at[line->count - 1].text)) line->count--;
  if (!line->count) return true;

  /* An entry may itself start or end with white space, as pieces of words do. */
  line->at->text = after_white(line->at->text);
  character_t *last = &line->at[line->count - 1];
  size_t length = 0;
  while (*after_white(last->text + length)) length++;
  if (last->text[length]) last->text = arena_text(arena, last->text, length);
  return last->text != NULL;
}

const char *characters_text(const characters_t *line, arena_t *arena) {
  size_t bytes = 1;
  for (size_t i = 0; i < line->count; i++) bytes += strlen(line->at[i].text);
  char *text = arena_zeroed(arena, bytes, 1);
  char *end = text;
  for (size_t i = 0; text && i < line->count; i++) end = stpcpy(end, line->at[i].text);
  return text;
}

double characters_score(const characters_t *line) {
  double total = 0;
  for (size_t i = 0; i < line->count; i++) total += line->at[i].score;
  return line->count ? total / (double)line->count : 0;
}
