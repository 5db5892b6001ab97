#include "base/error.h"

#include "base/text.h"

void error_vformat(pipeline_error_t *error, pipeline_status_t status, const char *format,
                   va_list arguments) {
  if (!error) return;
  error->status = status;
  error->message[0] = '\0';
  text_append_formatted(error->message, sizeof error->message, format, arguments);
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
  text_append_formatted(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
}
