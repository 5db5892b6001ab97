/* The argument of --pages. */
#include <ctype.h>
#include <stdlib.h>

#include "cli/cli.h"

typedef struct range {
  size_t first;
  size_t last;
} range_t;

static size_t read_number(const char **text, size_t otherwise) {
  if (!isdigit((unsigned char)**text)) return otherwise;
  char *end = NULL;
  const size_t number = strtoull(*text, &end, 10);
  *text = end;
  return number;
}

static void skip_spaces(const char **text) {
  while (**text == ' ') ++*text;
}

/* Reads N, N-M or N-, and moves `*text` past it. False if that is not a range of pages. */
static bool read_range(const char **text, range_t *out) {
  skip_spaces(text);
  out->first = out->last = read_number(text, 0);
  if (**text == '-') {
    ++*text;
    out->last = read_number(text, SIZE_MAX);
  }
  skip_spaces(text);
  return out->first >= 1 && out->first <= out->last;
}

bool is_page_list(const char *list) {
  for (range_t range; read_range(&list, &range); list++) {
    if (*list != ',') return !*list;
  }
  return false;
}

size_t next_page(const char *list, size_t after, size_t count) {
  size_t lowest = list ? SIZE_MAX : after + 1;
  for (range_t range; list && read_range(&list, &range); list += *list == ',') {
    const size_t page = range.first > after ? range.first : after + 1;
    if (page <= range.last && page < lowest) lowest = page;
  }
  return lowest <= count ? lowest : 0;
}
