#include "base/error.h"

#include <stdio.h>

#include "base/text.h"

static void append(pipeline_error_t *error, const char *format, va_list arguments) {
  /* Longer than a message, so that a character that is cut in two here never shows. */
  char text[sizeof error->message + 4];
  vsnprintf(text, sizeof text, format, arguments);
  text_append_line(error->message, sizeof error->message, text);
}

void error_vformat(pipeline_error_t *error, pipeline_status_t status, const char *format,
                   va_list arguments) {
  if (!error) return;
  error->status = status;
  error->message[0] = '\0';
  append(error, format, arguments);
}

void error_format(pipeline_error_t *error, pipeline_status_t status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  error_vformat(error, status, format, arguments);
  va_end(arguments);
}

void error_prepend(pipeline_error_t *error, pipeline_status_t status, const char *format, ...) {
  if (!error) return;
  const pipeline_error_t cause = *error;
  va_list arguments;
  va_start(arguments, format);
  error_vformat(error, status, format, arguments);
  va_end(arguments);
  error_append(error, ": %s", cause.message);
}

void error_append(pipeline_error_t *error, const char *format, ...) {
  if (!error) return;
  va_list arguments;
  va_start(arguments, format);
  append(error, format, arguments);
  va_end(arguments);
}
