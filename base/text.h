/* Text from files, models and paths, which may be any bytes. */
#ifndef TARN_BASE_TEXT_H
#define TARN_BASE_TEXT_H

#include <stdarg.h>
#include <stddef.h>

/* The bytes of the character that `text` starts with, or 0 at its end or if it is not UTF-8. */
size_t text_character_bytes(const char *text);
/* The length of the longest start of `text` that is UTF-8. */
size_t text_utf8_span(const char *text);
/* Past a byte-order mark, if there is one. */
const char *text_after_mark(const char *text);

/* Appends `text` as one line of UTF-8: control characters and stray bytes become \xNN. Whole
 * characters that do not fit in `capacity` bytes are left out. */
void text_append_line(char *line, size_t capacity, const char *text);

/* The most bytes that text_append_formatted can fill. */
enum { TEXT_LINE_LIMIT = 2048 };
/* As text_append_line, for the text that printf would give. */
void text_append_formatted(char *line, size_t capacity, const char *format, va_list arguments);

#endif
