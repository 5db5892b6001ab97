/* Output for people. */
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"

short_text_t show_bytes(double bytes) {
  short_text_t shown;
  bool large = bytes >= 0x1p30;
  snprintf(shown.text, sizeof shown.text, "%.1f %s", bytes / (large ? 0x1p30 : 0x1p20),
           large ? "GiB" : "MiB");
  return shown;
}

short_text_t show_shape(const pipeline_value_t *shape) {
  if (pipeline_result_kind(shape) != PIPELINE_VALUE_LIST) return (short_text_t){"any shape"};
  short_text_t shown = {"scalar"};
  char *end = shown.text;
  for (size_t axis = 0; axis < pipeline_result_count(shape); axis++) {
    double size = pipeline_result_number(pipeline_result_item(shape, axis));
    if (axis) *end++ = 'x';
    end += isnan(size) ? sprintf(end, "?") : sprintf(end, "%.0f", size);
  }
  return shown;
}

short_text_t show_page(size_t page) {
  short_text_t shown = {""};
  if (page) snprintf(shown.text, sizeof shown.text, " (page %zu)", page);
  return shown;
}

char *format_text(const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  const int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  return length < 0 ? NULL : text;
}

const pipeline_value_t *child_of(const pipeline_value_t *value, size_t index) {
  const char *name = pipeline_result_field_name(value, index);
  return name ? pipeline_result_field(value, name) : pipeline_result_item(value, index);
}

const char *text_at(const pipeline_value_t *record, const char *name) {
  return pipeline_result_text(pipeline_result_field(record, name));
}

double number_at(const pipeline_value_t *record, const char *name) {
  return pipeline_result_number(pipeline_result_field(record, name));
}

short_text_t next_character(const char **text) {
  const size_t bytes = text_character_bytes(*text);
  char character[8] = "";
  memcpy(character, *text, bytes ? bytes : 1);
  *text += strlen(character);
  short_text_t shown = {""};
  text_append_line(shown.text, sizeof shown.text, character);
  return shown;
}

void print_plain(FILE *file, const char *text, int width) {
  while (*text) {
    const short_text_t shown = next_character(&text);
    fputs(shown.text, file);
    width -= *shown.text == '\\' ? (int)strlen(shown.text) : 1;
  }
  fprintf(file, "%*s", width > 0 ? width : 0, "");
}

json_t *json_of_bytes(const char *text) {
  char *escaped = malloc(strlen(text) * strlen("\\xNN") + 1);
  if (!escaped) return NULL;
  char *end = escaped;
  while (*text) {
    const size_t span = text_utf8_span(text);
    end = mempcpy(end, text, span);
    text += span;
    if (*text) end = stpcpy(end, next_character(&text).text);
  }
  json_t *string = json_stringn(escaped, end - escaped);
  free(escaped);
  return string;
}

void print_json_text(const char *json) {
  for (;;) {
    const size_t span = strcspn(json, "\x7f\xc2");
    fwrite(json, 1, span, stdout);
    json += span;
    if (!*json) return;
    /* U+0080 to U+00BF are 0xc2 and then their own number. */
    json += *json != 0x7f;
    const unsigned char code = *json++;
    printf(code < 0xa0 ? "\\u%04x" : "\xc2%c", code);
  }
}

int print_json_line(const char *json) {
  if (!json) return complain("out of host memory");
  print_json_text(json);
  putchar('\n');
  return EXIT_SUCCESS;
}

int print_json(const pipeline_result_t *result) {
  return print_json_line(pipeline_result_json(result));
}

void print_accounts(pipeline_t *pipeline) {
  pipeline_result_t *table = NULL;
  if (pipeline_accounts_table(pipeline, &table, NULL) != PIPELINE_OK) return;
  fputs(pipeline_result_text(pipeline_result_outputs(table)), stdout);
  pipeline_result_release(table);
}
