#ifndef TARN_BASE_THREAD_H
#define TARN_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* Starts one of the library's own threads, which takes none of the program's signals and has the
 * default floating-point mode. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* The cores that this thread may run on. */
int thread_core_count(void);

/* `deadline` is in monotonic_seconds(), and may be INFINITY. Like any wait on a condition, it may
 * return early. The condition must come from timed_condition_init. */
void timed_condition_init(pthread_cond_t *condition);
void timed_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline);

#endif
