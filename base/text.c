#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The C library decodes UTF-8 only in a locale that the program may not have chosen. */
size_t text_character_bytes(const char *text) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const unsigned char first = *text;
  if (first < 0x80) return first != 0;
  if (first < 0xc0 || first > 0xf7) return 0;
  const size_t bytes = 2 + (first >= 0xe0) + (first >= 0xf0);
  uint32_t code = first & 0x7f >> bytes;
  for (size_t i = 1; i < bytes; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= least[bytes] && code <= 0x10ffff && !surrogate ? bytes : 0;
}

size_t text_utf8_span(const char *text) {
  size_t span = 0;
  for (size_t bytes; (bytes = text_character_bytes(text + span));) span += bytes;
  return span;
}

const char *text_after_mark(const char *text) {
  static const char mark[] = "\xef\xbb\xbf";
  return strncmp(text, mark, strlen(mark)) == 0 ? text + strlen(mark) : text;
}

/* `character` is one whole UTF-8 character. Terminals obey U+0080 to U+009F too. */
static bool is_control(const unsigned char *character) {
  return *character < ' ' || *character == 0x7f || (*character == 0xc2 && character[1] < 0xa0);
}

size_t text_numbered_entries(const char *text) {
  if (strncmp(text, "{0: ", strlen("{0: ")) != 0) return 0;
  size_t count = 0;
  for (char key[32]; text; text = strstr(text, key)) snprintf(key, sizeof key, ", %zu: ", ++count);
  return count;
}

void text_append_line(char *line, size_t capacity, const char *text) {
  size_t used = strlen(line);
  while (*text) {
    char escape[sizeof "\\xff"];
    const size_t bytes = text_character_bytes(text);
    const bool plain = bytes && !is_control((const unsigned char *)text);
    const size_t length =
        plain ? bytes : (size_t)snprintf(escape, sizeof escape, "\\x%02x", (unsigned char)*text);
    if (used + length >= capacity) break;
    memcpy(line + used, plain ? text : escape, length);
    used += length;
    text += plain ? bytes : 1;
  }
  line[used] = '\0';
}

void text_append_formatted(char *line, size_t capacity, const char *format, va_list arguments) {
  /* Longer than any line, so that a character that is cut in two here never shows. */
  char text[TEXT_LINE_LIMIT + 4];
  vsnprintf(text, sizeof text, format, arguments);
  text_append_line(line, capacity, text);
}
