/* Text from files, models and paths may be any bytes, but a message must be valid UTF-8 that is
 * safe to print on a terminal. These functions check and escape such text, in any locale. */
#ifndef TARN_BASE_TEXT_H
#define TARN_BASE_TEXT_H

#include <stdarg.h>
#include <stddef.h>

/* The bytes of the character that `text` starts with, or 0 at its end or if it is not UTF-8. */
size_t text_character_bytes(const char *text);
/* The length in bytes of the longest prefix of `text` that is valid UTF-8. */
size_t text_utf8_span(const char *text);
/* Returns `text`, moved past its UTF-8 byte-order mark if it starts with one. */
const char *text_after_mark(const char *text);
/* The entries of a Python dict that is numbered from 0, as Ultralytics writes a model's classes:
 * "{0: 'person', 1: 'bicycle'}". 0 for any other text. */
size_t text_numbered_entries(const char *text);

/* Appends `text` to the string in `line`, a buffer of `capacity` bytes. Control characters and
 * bytes that are not UTF-8 become \xNN. Text that does not fit is cut between characters. */
void text_append_line(char *line, size_t capacity, const char *text);

/* The most bytes that text_append_formatted can fill. */
enum { TEXT_LINE_LIMIT = 2048 };
/* Formats as vprintf does, and appends the result with text_append_line. */
void text_append_formatted(char *line, size_t capacity, const char *format, va_list arguments);

#endif
