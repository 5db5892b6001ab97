/* Messages for the program's log function. They are only queued where they arise, and delivered
 * where the thread holds no lock, so that the function may call back into the library. */
#ifndef TARN_BASE_LOG_H
#define TARN_BASE_LOG_H

#include "base/error.h"

/* Past this many waiting messages, more are counted and dropped. */
enum { LOG_QUEUE_LIMIT = 256 };

/* Queues a message, as one line of UTF-8. It may be called under any lock, allocates nothing, and
 * costs only a branch unless the level is wanted. */
PRINTF_LIKE(2) void log_note(pipeline_log_level_t level, const char *format, ...);

/* Calls the log function with what any thread has queued. That function may call back into the
 * library, so the caller must hold no lock, no lane and no version of a pipeline. */
void log_deliver(void);

/* Implements pipeline_set_log, whose contract is in the public header. */
void log_set(pipeline_log_level_t least, pipeline_log_function_t *function, void *context);

#endif
