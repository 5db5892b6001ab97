#include "server/repository/pbtxt.h"

#include <ctype.h>
#include <stdlib.h>

enum { DEPTH_LIMIT = 32, TEXT_LIMIT = 1 << 20 };

typedef struct parser {
  const char *name;
  const char *text;
  const char *at;
  char *scratch; /* As long as the text, for one name or string. */
  failure_t *failure;
} parser_t;

static json_t *refuse(const parser_t *parser, const char *expected) {
  size_t line = 1;
  for (const char *at = parser->text; at < parser->at; at++) line += *at == '\n';
  const int shown = (int)MIN(strcspn(parser->at, "\r\n"), 24);
  failure_note(parser->failure, OUTCOME_INVALID, "%s:%zu: expected %s, but found %s%.*s%s",
               parser->name, line, expected, shown ? "'" : "the end", shown, parser->at,
               shown ? "'" : "");
  return NULL;
}

/* Moves past blanks and comments, and gives the character that follows them. */
static char peek(parser_t *parser) {
  for (;;) {
    parser->at += strspn(parser->at, " \t\r\n\f\v");
    if (*parser->at != '#') return *parser->at;
    parser->at += strcspn(parser->at, "\r\n");
  }
}

static bool skip(parser_t *parser, char mark) {
  const bool found = peek(parser) == mark;
  parser->at += found;
  return found;
}

/* Copies a name or a number into `scratch`. False if there is none. */
static bool read_word(parser_t *parser) {
  size_t length = 0;
  peek(parser);
  for (; isalnum((unsigned char)*parser->at) || (*parser->at && strchr("_.+-", *parser->at));
       parser->at++) {
    parser->scratch[length++] = *parser->at;
  }
  parser->scratch[length] = '\0';
  return length;
}

/* Reads what follows a backslash: a letter, up to three octal digits, or x and two hexadecimal. */
static char read_escape(parser_t *parser) {
  static const char letters[] = "abfnrtv";
  const bool is_hex = *parser->at == 'x';
  const char *first = parser->at + is_hex;
  const size_t count = strspn(first, is_hex ? "0123456789abcdefABCDEF" : "01234567");
  if (count) {
    char digits[4] = "";
    memcpy(digits, first, MIN(count, is_hex ? 2U : 3U));
    parser->at = first + strlen(digits);
    return (char)strtol(digits, NULL, is_hex ? 16 : 8);
  }
  const char letter = *parser->at++;
  const char *known = strchr(letters, letter);
  return known ? "\a\b\f\n\r\t\v"[known - letters] : letter;
}

/* Strings that follow one another are one. */
static json_t *read_string(parser_t *parser) {
  size_t length = 0;
  for (char quote; (quote = peek(parser)) == '"' || quote == '\''; parser->at++) {
    for (parser->at++; *parser->at != quote;) {
      if (!*parser->at || *parser->at == '\n') return refuse(parser, "a closing quote");
      const char next = *parser->at++;
      parser->scratch[length++] = next == '\\' && *parser->at ? read_escape(parser) : next;
    }
  }
  json_t *string = json_stringn(parser->scratch, length);
  return string ? string : refuse(parser, "the string before this to be UTF-8");
}

static json_t *read_message(parser_t *parser, char closer, int depth);

static json_t *read_value(parser_t *parser, int depth) {
  if (skip(parser, '{')) return read_message(parser, '}', depth + 1);
  if (skip(parser, '<')) return read_message(parser, '>', depth + 1);
  if (peek(parser) == '"' || peek(parser) == '\'') return read_string(parser);
  return read_word(parser) ? json_string(parser->scratch) : refuse(parser, "a value");
}

static bool read_values(parser_t *parser, json_t *values, int depth) {
  const bool is_list = skip(parser, '[');
  do {
    if (is_list && skip(parser, ']')) return true;
    if (json_array_append_new(values, read_value(parser, depth)) != 0) return false;
  } while (is_list && skip(parser, ','));
  return !is_list || skip(parser, ']') || refuse(parser, "',' or ']'");
}

static bool read_field(parser_t *parser, json_t *message, int depth) {
  if (!read_word(parser)) return refuse(parser, depth ? "a field or a closing brace" : "a field");
  json_t *values = json_object_get(message, parser->scratch);
  if (!values && json_object_set_new(message, parser->scratch, values = json_array()) != 0) {
    return false;
  }
  if (!skip(parser, ':') && (!peek(parser) || !strchr("{<[", peek(parser)))) {
    return refuse(parser, "':' or '{'");
  }
  if (!read_values(parser, values, depth)) return false;
  if (!skip(parser, ',')) skip(parser, ';');
  return true;
}

static json_t *read_message(parser_t *parser, char closer, int depth) {
  if (depth > DEPTH_LIMIT) return refuse(parser, "less nesting");
  json_t *message = json_object();
  while (message && !skip(parser, closer)) {
    if (read_field(parser, message, depth)) continue;
    json_decref(message);
    return NULL;
  }
  return message;
}

json_t *pbtxt_parse(const char *name, const char *text, failure_t *failure) {
  if (strlen(text) > TEXT_LIMIT) {
    failure_note(failure, OUTCOME_INVALID, "%s is over the limit of 1 MiB", name);
    return NULL;
  }
  parser_t parser = {name, text, text, malloc(strlen(text) + 1), failure};
  json_t *message = parser.scratch ? read_message(&parser, '\0', 0) : NULL;
  free(parser.scratch);
  if (!message) (void)fail_no_memory(failure);
  return message;
}

json_t *pbtxt_value(const json_t *message, const char *field) {
  const json_t *values = json_object_get(message, field);
  return json_array_get(values, json_array_size(values) - 1);
}

const char *pbtxt_text(const json_t *message, const char *field) {
  return json_string_value(pbtxt_value(message, field));
}
