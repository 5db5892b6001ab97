#include "pipeline/reading/paragraphs.h"

#include <math.h>
#include <string.h>

/* How many lines further on in the list to look for the line below. */
enum { LOOK_AHEAD = 64 };

/* Lengths and distances, in heights of a line's outline. */
static const double SHORT_LINE = 4.5; /* About three words. */
static const double LONG_LINE = 10;
static const double DEEPEST_INDENT = 3;
static const double SINGLE_SPACING = 1.6;
static const double DOUBLE_SPACING = 2.3;
/* The ratio from which one space between lines looks wider than another. */
static const double WIDER = 1.25;

typedef enum opening { OPENS_UNKNOWN, OPENS_SMALL, OPENS_CAPITAL_OR_DIGIT } opening_t;

/* For the Latin, Greek and Cyrillic alphabets, whose two cases lie in these ranges of UTF-8. */
static opening_t opening_of(const char *text) {
  static const struct {
    const char *first;
    const char *last;
    opening_t opening;
  } ranges[] = {
      {"0", "9", OPENS_CAPITAL_OR_DIGIT},
      {"A", "Z", OPENS_CAPITAL_OR_DIGIT},
      {"a", "z", OPENS_SMALL},
      {"À", "Þ", OPENS_CAPITAL_OR_DIGIT},
      {"ß", "ÿ", OPENS_SMALL},
      {"Ά", "Ω", OPENS_CAPITAL_OR_DIGIT},
      {"ά", "ώ", OPENS_SMALL},
      {"Ѐ", "Я", OPENS_CAPITAL_OR_DIGIT},
      {"а", "џ", OPENS_SMALL},
  };
  for (size_t i = 0; text && i < sizeof ranges / sizeof *ranges; i++) {
    const size_t bytes = strlen(ranges[i].first);
    if (strncmp(text, ranges[i].first, bytes) >= 0 && strncmp(text, ranges[i].last, bytes) <= 0) {
      return ranges[i].opening;
    }
  }
  return OPENS_UNKNOWN;
}

/* The nearest line that starts under the start of `lines[index]`, or NULL. */
static text_line_t *line_below(text_line_t *lines, size_t count, size_t index) {
  const placed_t *own = &lines[index].placed;
  for (size_t i = index + 1; i < count && i <= index + LOOK_AHEAD; i++) {
    const placed_t *other = &lines[i].placed;
    const double drop = other->y - own->y;
    if (drop > DOUBLE_SPACING * own->height) break;
    if (drop > own->height / 2 && fabs(other->left - own->left) < DEEPEST_INDENT * own->height) {
      return &lines[i];
    }
  }
  return NULL;
}

static double chance_of_wrapping(const text_line_t *line, const text_line_t *below) {
  const placed_t *own = &line->placed;
  const double length = placed_width(own) / own->height;
  const double fill = placed_width(own) / placed_width(&below->placed);
  const opening_t opening = opening_of(below->text);
  if (!(length >= SHORT_LINE && fill >= 0.7)) return 0;
  if (opening == OPENS_SMALL) return !line->text || strchr(line->text, ' ') ? 1 : 0;
  if (below->placed.y - own->y > SINGLE_SPACING * own->height || fill < 0.8) return 0;
  if (length < LONG_LINE) return opening == OPENS_UNKNOWN ? 0.5 : 0;
  const bool justified = fabs(below->placed.right - own->right) < own->height / 3;
  return justified || opening == OPENS_UNKNOWN ? 1 : 0.5;
}

/* The distance down to the line below, or 0 if the line does not wrap. */
static double drop_of(text_line_t *lines, size_t count, size_t index) {
  if (lines[index].wraps == 0) return 0;
  return line_below(lines, count, index)->placed.y - lines[index].placed.y;
}

static double mean_drop(text_line_t *lines, size_t count) {
  double drops = 0;
  double weights = 0;
  for (size_t i = 0; i < count; i++) {
    drops += drop_of(lines, count, i) * lines[i].wraps;
    weights += lines[i].wraps;
  }
  return weights > 0 ? drops / weights : 0;
}

double find_paragraphs(text_line_t *lines, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const text_line_t *below = line_below(lines, count, i);
    lines[i].wraps = below ? chance_of_wrapping(&lines[i], below) : 0;
    lines[i].in_paragraph = false;
  }
  /* A heading, or a paragraph's last line, shows by a wider space under it than is usual on the
   * page or in the text that follows. */
  const double usual = mean_drop(lines, count);
  for (size_t i = 0; i < count; i++) {
    text_line_t *below = lines[i].wraps > 0 ? line_below(lines, count, i) : NULL;
    if (!below) continue;
    if (drop_of(lines, count, i) > WIDER * fmax(usual, drop_of(lines, count, below - lines))) {
      lines[i].wraps = 0;
    } else {
      lines[i].in_paragraph = below->in_paragraph = true;
    }
  }
  return mean_drop(lines, count);
}
