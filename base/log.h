/* Messages for the program's log function. They are only queued where they arise, and delivered
 * where the thread holds no lock, so that the function may call back into the library. */
#ifndef TARN_BASE_LOG_H
#define TARN_BASE_LOG_H

#include "base/error.h"

/* Past this many waiting messages, more are counted and dropped. */
enum { LOG_QUEUE_LIMIT = 256 };

/* It may be called under any lock, allocates nothing, and costs a branch unless the level is
 * wanted. The message becomes one line of UTF-8. */
PRINTF_LIKE(2) void log_note(pipeline_log_level_t level, const char *format, ...);

/* Delivers what any thread has queued. The caller holds no lock, lane or version. */
void log_deliver(void);

/* As pipeline_set_log. */
void log_set(pipeline_log_level_t least, pipeline_log_function_t *function, void *context);

#endif
