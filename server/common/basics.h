/* The clock, the log, and small helpers that all of the server uses. */
#ifndef TARN_SERVER_COMMON_BASICS_H
#define TARN_SERVER_COMMON_BASICS_H

#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The exit status of a server that could not start. */
enum { EXIT_CANNOT_START = 2 };

/* Seconds on a clock that is never set. */
double clock_now(void);
void sleep_for(double seconds);

/* Starts a thread, or exits the process. */
pthread_t start_thread(const char *name, void *(*run)(void *), void *argument);
/* A count of threads for work that gains by more cores: one for every `cores_each`, within bounds.
 */
size_t threads_for_cores(size_t cores_each, size_t fewest, size_t most);

/* Formats one line of UTF-8. Clients and file names may give any bytes, so control characters
 * become '?', as do all that are not ASCII if the line would otherwise not be UTF-8. */
void format_line(char *line, size_t capacity, const char *format, va_list arguments);
/* Writes a line to standard error. */
PRINTF_LIKE(1) void log_line(const char *format, ...);

/* False unless `text` is only decimal digits, and their value fits. */
bool parse_count(const char *text, int64_t *out);

/* False if `text` is NULL. */
static inline bool text_is(const char *text, const char *other) {
  return text && strcmp(text, other) == 0;
}

/* The position of `text` among `names`, which end with NULL, or -1. `text` may be NULL. */
int text_position(const char *text, const char *const *names);

#endif
