#include "pipeline/api/queue.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/thread.h"
#include "base/trace.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/handle.h"
#include "pipeline/api/submission.h"

enum {
  DEFAULT_QUEUE_SIZE = 256,
  QUEUE_SIZE_LIMIT = 1 << 20,
  DEFAULT_FEWEST_RUNNERS = 2 * LANE_COUNT,
  DEFAULT_MOST_RUNNERS = 32,
  RUNNER_LIMIT = 1024,
  LONGEST_EXIT_SECONDS = 10,
};

TAILQ_HEAD(submission_list, submission);

struct queue {
  LIST_ENTRY(queue) link;
  pipeline_t *pipeline;
  size_t size;
  size_t runner_limit;

  pthread_mutex_t lock;
  pthread_cond_t work;  /* Wakes runners. */
  pthread_cond_t watch; /* Wakes the watcher. */
  struct submission_list waiting;
  struct submission_list running;
  queue_load_t load;
  double next_deadline; /* When the watcher will next look of its own accord. */
  bool watched;
  bool closed;
  bool abandoned; /* Closed from a callback, so the watcher destroys the pipeline. */
  pthread_t watcher;
  size_t idle_runners;
  size_t runner_count;
  pthread_t runners[];
};

/* This lock comes before a queue's own. */
static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t abandoned_gone = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, queue) queues;
static size_t abandoned_count;
/* Requests, in all queues, whose callbacks have not returned. */
static atomic_size_t unanswered;
static atomic_bool exiting;
static _Thread_local bool in_callback;

/* ---- The threads. Each function is called, and returns, with the queue's lock held. ---------- */

static void answer(queue_t *queue, submission_t *submission, pipeline_result_t *result,
                   const pipeline_error_t *error) {
  pthread_mutex_unlock(&queue->lock);
  in_callback = true;
  request_trace_end(&submission->trace, result ? PIPELINE_OK : error->status, error);
  submission->callback(result, result ? NULL : error, submission->context);
  in_callback = false;
  submission_destroy(submission);
  unanswered--;
  pthread_mutex_lock(&queue->lock);
}

static void stop_waiting(queue_t *queue, submission_t *submission) {
  TAILQ_REMOVE(&queue->waiting, submission, link);
  if (--queue->load.waiting == 0 && queue->closed) pthread_cond_signal(&queue->watch);
}

static void run_first(queue_t *queue) {
  submission_t *submission = TAILQ_FIRST(&queue->waiting);
  stop_waiting(queue, submission);
  TAILQ_INSERT_TAIL(&queue->running, submission, link);
  queue->load.running++;
  pthread_mutex_unlock(&queue->lock);
  pipeline_result_t *result = NULL;
  pipeline_error_t error;
  request_trace_start(&submission->trace);
  handle_run(queue->pipeline, &submission->request, &submission->ticket, &result, &error);
  pthread_mutex_lock(&queue->lock);
  TAILQ_REMOVE(&queue->running, submission, link);
  queue->load.running--;
  answer(queue, submission, result, &error);
}

static void *runner_main(void *argument) {
  queue_t *queue = argument;
  trace_name_thread("tarn runner");
  pthread_mutex_lock(&queue->lock);
  while (queue->load.waiting || !queue->closed) {
    if (queue->load.waiting) {
      run_first(queue);
      continue;
    }
    queue->idle_runners++;
    pthread_cond_wait(&queue->work, &queue->lock);
    queue->idle_runners--;
  }
  pthread_mutex_unlock(&queue->lock);
  return NULL;
}

/* Answers the first waiting request that is no longer wanted, or waits until there may be one. */
static void watch_once(queue_t *queue) {
  queue->next_deadline = INFINITY;
  submission_t *submission;
  TAILQ_FOREACH(submission, &queue->waiting, link) {
    pipeline_error_t error;
    if (ticket_check(&submission->ticket, "while it was queued", &error) != PIPELINE_OK) {
      stop_waiting(queue, submission);
      answer(queue, submission, NULL, &error);
      return;
    }
    queue->next_deadline = fmin(queue->next_deadline, submission->ticket.deadline);
  }
  timed_condition_wait(&queue->watch, &queue->lock, queue->next_deadline);
}

static void finish_abandoned(queue_t *queue) {
  pthread_detach(pthread_self());
  handle_destroy(queue->pipeline);
  pthread_mutex_lock(&queues_lock);
  abandoned_count--;
  pthread_cond_broadcast(&abandoned_gone);
  pthread_mutex_unlock(&queues_lock);
}

static void *watcher_main(void *argument) {
  queue_t *queue = argument;
  trace_name_thread("tarn watcher");
  pthread_mutex_lock(&queue->lock);
  while (queue->load.waiting || !queue->closed) watch_once(queue);
  pthread_mutex_unlock(&queue->lock);
  for (size_t i = 0; i < queue->runner_count; i++) pthread_join(queue->runners[i], NULL);
  if (queue->abandoned) finish_abandoned(queue);
  return NULL;
}

/* ---- Cancelling ------------------------------------------------------------------------------ */

static size_t cancel_among(struct submission_list *list, uint64_t id) {
  size_t found = 0;
  submission_t *submission;
  TAILQ_FOREACH(submission, list, link) {
    if (id != PIPELINE_ALL_REQUESTS && id != submission->ticket.id) continue;
    ticket_cancel(&submission->ticket);
    found++;
  }
  return found;
}

static size_t cancel(queue_t *queue, uint64_t id) {
  pthread_mutex_lock(&queue->lock);
  const size_t waiting = cancel_among(&queue->waiting, id);
  const size_t running = cancel_among(&queue->running, id);
  if (waiting) pthread_cond_signal(&queue->watch);
  if (running) lanes_wake(queue->pipeline->lanes);
  pthread_mutex_unlock(&queue->lock);
  return waiting + running;
}

size_t pipeline_cancel(pipeline_t *pipeline, uint64_t id) {
  return pipeline && !process_is_inherited() ? cancel(pipeline->queue, id) : 0;
}

/* Exiting unloads OpenBLAS and CUDA and destroys the program's own objects, so no request or
 * callback may still be using them. The wait has a limit because the exiting thread may be in a
 * step, or hold a lock that a callback wants. */
static void stop_at_exit(void) {
  if (process_is_inherited()) return;
  exiting = true;
  pthread_mutex_lock(&queues_lock);
  queue_t *queue;
  LIST_FOREACH(queue, &queues, link) cancel(queue, PIPELINE_ALL_REQUESTS);
  pthread_mutex_unlock(&queues_lock);
  const double deadline = monotonic_seconds() + LONGEST_EXIT_SECONDS;
  const size_t own = in_callback;
  while (unanswered > own && monotonic_seconds() < deadline) {
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  }
}

/* Exit handlers run newest first, so stop_at_exit is registered only after a pipeline has opened
 * its libraries, and runs before their handlers. */
static void watch_for_exit(void) {
  atexit(stop_at_exit);
}

/* ---- Submitting ------------------------------------------------------------------------------ */

/* Starts the watcher, and another runner if none is free. Fails only if the queue has no runner at
 * all. */
static pipeline_status_t start_threads(queue_t *queue, pipeline_error_t *error) {
  if (!queue->watched) queue->watched = thread_start(&queue->watcher, watcher_main, queue);
  if (queue->watched && queue->load.waiting >= queue->idle_runners &&
      queue->runner_count < queue->runner_limit) {
    queue->runner_count += thread_start(&queue->runners[queue->runner_count], runner_main, queue);
  }
  if (queue->runner_count) return PIPELINE_OK;
  return error_set(error, PIPELINE_OUT_OF_MEMORY, "cannot start a thread for submitted requests");
}

/* A request that a runner is about to take does not count against the queue's size. */
static pipeline_status_t check_room(const queue_t *queue, pipeline_error_t *error) {
  if (queue->closed || exiting) {
    return error_set(error, PIPELINE_CANCELLED, "%s",
                     queue->closed ? "the pipeline has been released" : "the process is exiting");
  }
  if (queue->load.waiting + queue->load.running < queue->size + queue->runner_limit) {
    return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_BUSY, "the queue is full: %zu requests are waiting",
                   queue->size);
}

static pipeline_status_t enqueue(queue_t *queue, submission_t *submission, uint64_t *id,
                                 pipeline_error_t *error) {
  pthread_mutex_lock(&queue->lock);
  pipeline_status_t status = check_room(queue, error);
  if (status == PIPELINE_OK) status = start_threads(queue, error);
  if (status == PIPELINE_OK) {
    if (id) *id = submission->ticket.id;
    request_trace_queue(&submission->trace);
    TAILQ_INSERT_TAIL(&queue->waiting, submission, link);
    queue->load.waiting++;
    unanswered++;
    pthread_cond_signal(&queue->work);
    if (submission->ticket.deadline < queue->next_deadline) pthread_cond_signal(&queue->watch);
  }
  pthread_mutex_unlock(&queue->lock);
  return status;
}

pipeline_status_t pipeline_submit(pipeline_t *pipeline, const pipeline_request_t *request,
                                  pipeline_callback_t *callback, void *context, uint64_t *id,
                                  pipeline_error_t *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (id) *id = 0;
  if (!pipeline || !request || !callback) return error_null_argument(error);
  submission_t *submission = NULL;
  pipeline_status_t status = submission_create(request, &submission, error);
  if (status != PIPELINE_OK) return status;
  submission->callback = callback;
  submission->context = context;
  pthread_once(&once, watch_for_exit);
  pipeline_error_t cause;
  if (!error) error = &cause; /* For the log. */
  submission->trace =
      request_trace_begin(pipeline->counters.name, &pipeline->counters, &submission->ticket);
  status = enqueue(pipeline->queue, submission, id, error);
  if (status == PIPELINE_OK) return status;
  request_trace_end(&submission->trace, status, error);
  submission_destroy(submission);
  return status;
}

queue_load_t queue_load(queue_t *queue) {
  pthread_mutex_lock(&queue->lock);
  const queue_load_t load = queue->load;
  pthread_mutex_unlock(&queue->lock);
  return load;
}

/* ---- A queue's life -------------------------------------------------------------------------- */

pipeline_status_t queue_create(pipeline_t *pipeline, const pipeline_options_t *options,
                               queue_t **out, pipeline_error_t *error) {
  if (options->queue_size > QUEUE_SIZE_LIMIT || options->threads > RUNNER_LIMIT) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "'queue_size' may be at most %d, and 'threads' at most %d", QUEUE_SIZE_LIMIT,
                     RUNNER_LIMIT);
  }
  size_t runners = options->threads;
  if (!runners) {
    runners = clamp_int(thread_core_count(), DEFAULT_FEWEST_RUNNERS, DEFAULT_MOST_RUNNERS);
  }
  queue_t *queue = *out = memory_zeroed(1, sizeof *queue + runners * sizeof(pthread_t));
  if (!queue) return error_no_memory(error);
  queue->pipeline = pipeline;
  queue->size = options->queue_size ? options->queue_size : DEFAULT_QUEUE_SIZE;
  queue->runner_limit = runners;
  pthread_mutex_init(&queue->lock, NULL);
  pthread_cond_init(&queue->work, NULL);
  timed_condition_init(&queue->watch);
  TAILQ_INIT(&queue->waiting);
  TAILQ_INIT(&queue->running);
  pthread_mutex_lock(&queues_lock);
  LIST_INSERT_HEAD(&queues, queue, link);
  pthread_mutex_unlock(&queues_lock);
  return PIPELINE_OK;
}

void queue_destroy(queue_t *queue) {
  if (!queue) return;
  pthread_mutex_lock(&queues_lock);
  LIST_REMOVE(queue, link);
  pthread_mutex_unlock(&queues_lock);
  pthread_cond_destroy(&queue->watch);
  pthread_cond_destroy(&queue->work);
  pthread_mutex_destroy(&queue->lock);
  memory_free(queue);
}

/* A callback never waits for another, or two pipelines could wait for each other's. One that
 * retains and releases a pipeline that is closing comes here a second time. */
void queue_close(queue_t *queue) {
  pthread_mutex_lock(&queues_lock);
  pthread_mutex_lock(&queue->lock);
  const bool watched = queue->watched;
  const bool abandons = !queue->closed && watched && in_callback;
  const bool destroys = !queue->closed && !abandons;
  if (abandons) queue->abandoned = true;
  abandoned_count += abandons;
  queue->closed = true;
  pthread_cond_broadcast(&queue->work);
  pthread_cond_signal(&queue->watch);
  pthread_mutex_unlock(&queue->lock);
  pthread_mutex_unlock(&queues_lock);
  if (!destroys) return;
  if (watched) pthread_join(queue->watcher, NULL);
  handle_destroy(queue->pipeline);
}

void queues_await_closing(void) {
  pthread_mutex_lock(&queues_lock);
  while (abandoned_count && !in_callback) pthread_cond_wait(&abandoned_gone, &queues_lock);
  pthread_mutex_unlock(&queues_lock);
}
