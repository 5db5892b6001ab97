/* Filling in a caller's pipeline_error_t, which may be NULL. The function that fails sets the
 * message, and each caller may put its own context in front. Nothing here allocates, so running out
 * of memory can be reported too. Whatever names it quotes, a message is one line of UTF-8, cut
 * short if it does not fit. */
#ifndef TARN_BASE_ERROR_H
#define TARN_BASE_ERROR_H

#include <stdarg.h>
#include <tarn/pipeline.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

void error_vformat(pipeline_error_t *error, pipeline_status_t status, const char *format,
                   va_list arguments);
PRINTF_LIKE(3)
void error_format(pipeline_error_t *error, pipeline_status_t status, const char *format, ...);
PRINTF_LIKE(3)
void error_prepend(pipeline_error_t *error, pipeline_status_t status, const char *format, ...);
PRINTF_LIKE(2) void error_append(pipeline_error_t *error, const char *format, ...);

/* error_set, error_prefix and error_no_memory fill in the error and evaluate to its status, so that
 * a function can return them. They are macros so that static analysers can see the value. */
#define error_set(error, status, ...) (error_format(error, status, __VA_ARGS__), (status))
/* Puts "PREFIX: " before the message. */
#define error_prefix(error, status, ...) (error_prepend(error, status, __VA_ARGS__), (status))
#define error_no_memory(error) error_set(error, PIPELINE_OUT_OF_MEMORY, "out of host memory")

#endif
