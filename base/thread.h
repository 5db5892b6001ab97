/* Threads and timed waits for a library that lives in someone else's program. Its threads must not
 * take that program's signals or floating-point mode, and its deadlines must not move when the
 * system's clock is set. */
#ifndef TARN_BASE_THREAD_H
#define TARN_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* Starts one of the library's own threads, with all signals blocked and the default floating-point
 * mode. Returns false if the system refuses. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* The number of cores that the calling thread may run on, or the container's quota if that is
 * fewer. */
int thread_core_count(void);

/* Initialises a condition whose waits are timed by the monotonic clock. */
void timed_condition_init(pthread_cond_t *condition);
/* Waits on a condition from timed_condition_init, with `lock` held. `deadline` is in
 * monotonic_seconds(), and may be INFINITY. Like any wait on a condition, it may return early. */
void timed_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline);

#endif
