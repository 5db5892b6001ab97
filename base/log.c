#include "base/log.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/text.h"

typedef struct message {
  pipeline_log_level_t level;
  char text[sizeof(pipeline_error_t) + 256];
} message_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t call_ended = PTHREAD_COND_INITIALIZER;

static atomic_int least_wanted = INT_MAX;
static struct listener {
  pipeline_log_function_t *function;
  void *context;
  uint64_t generation;
} listener;
static size_t current_calls;
static size_t replaced_calls;

static message_t queue[LOG_QUEUE_LIMIT];
static size_t first;
static atomic_size_t waiting;
static size_t dropped;

static _Thread_local bool delivering;

void log_note(pipeline_log_level_t level, const char *format, ...) {
  if ((int)level < atomic_load_explicit(&least_wanted, memory_order_relaxed)) return;
  message_t message = {level};
  va_list arguments;
  va_start(arguments, format);
  text_append_formatted(message.text, sizeof message.text, format, arguments);
  va_end(arguments);
  pthread_mutex_lock(&lock);
  if (waiting == LOG_QUEUE_LIMIT) {
    dropped++;
  } else if ((int)level >= least_wanted) {
    queue[(first + waiting++) % LOG_QUEUE_LIMIT] = message;
  }
  pthread_mutex_unlock(&lock);
}

/* The caller holds the lock, which is let go of meanwhile. */
static void deliver_first(void) {
  const message_t message = queue[first];
  const struct listener called = listener;
  const size_t missed = dropped;
  first = --waiting ? (first + 1) % LOG_QUEUE_LIMIT : 0;
  dropped = 0;
  current_calls++;
  pthread_mutex_unlock(&lock);
  if (missed) log_note(PIPELINE_LOG_WARNING, "the log fell behind, and lost %zu messages", missed);
  called.function(message.level, message.text, called.context);
  pthread_mutex_lock(&lock);
  --*(called.generation == listener.generation ? &current_calls : &replaced_calls);
  pthread_cond_broadcast(&call_ended);
}

/* One call delivers no more than a full queue and the count of what it lost, so that other threads
 * cannot keep this one here. */
void log_deliver(void) {
  if (!atomic_load_explicit(&waiting, memory_order_relaxed) || delivering) return;
  delivering = true;
  pthread_mutex_lock(&lock);
  for (size_t left = waiting + (dropped != 0); left && waiting; left--) deliver_first();
  pthread_mutex_unlock(&lock);
  delivering = false;
}

static void before_fork(void) {
  pthread_mutex_lock(&lock);
}

static void in_parent(void) {
  pthread_mutex_unlock(&lock);
}

/* Threads that were inside the log function do not exist in the child, and the queued messages are
 * the parent's to deliver. */
static void in_child(void) {
  listener.generation++;
  current_calls = 0;
  waiting = 0;
  dropped = 0;
  replaced_calls = delivering;
  pthread_cond_init(&call_ended, NULL);
  pthread_mutex_unlock(&lock);
}

static void guard_forks(void) {
  pthread_atfork(before_fork, in_parent, in_child);
}

void log_set(pipeline_log_level_t least, pipeline_log_function_t *function, void *context) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, guard_forks);
  log_deliver();
  pthread_mutex_lock(&lock);
  listener = (struct listener){function, context, listener.generation + 1};
  least_wanted = function ? (int)least : INT_MAX;
  waiting = dropped = 0;
  replaced_calls += current_calls;
  current_calls = 0;
  while (replaced_calls && !delivering) pthread_cond_wait(&call_ended, &lock);
  pthread_mutex_unlock(&lock);
}
