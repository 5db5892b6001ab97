/* Filling in a caller's pipeline_error_t, which may be NULL. Whatever names it quotes, a message
 * is one line of UTF-8. */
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

/* These evaluate to `status`. They are macros so that analysers can see that. */
#define error_set(error, status, ...) (error_format(error, status, __VA_ARGS__), (status))
/* Puts "PREFIX: " before the message. */
#define error_prefix(error, status, ...) (error_prepend(error, status, __VA_ARGS__), (status))
#define error_no_memory(error) error_set(error, PIPELINE_OUT_OF_MEMORY, "out of host memory")

#endif
