#include "pipeline/api/queue.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/thread.h"
#include "pipeline/api/submission.h"

enum {
  DEFAULT_QUEUE_SIZE = 256,
  QUEUE_SIZE_LIMIT = 1 << 20,
  DEFAULT_FEWEST_RUNNERS = 2 * COMMON_LANES,
  DEFAULT_MOST_RUNNERS = 32,
  DEFAULT_BATCHING_RUNNERS = 64,
  RUNNER_LIMIT = 1024,
  LONGEST_EXIT_SECONDS = 10,
};

/* How long a thread with nothing to do waits for more before it ends. */
static const double IDLE_SECONDS = 0.25;
/* A caller who submits as soon as it is answered would wait for a thread's waking each time. So a
 * lone runner whose last wait was within this stays awake for as long. */
static const double AWAKE_SECONDS = 1e-3;

TAILQ_HEAD(submission_list, submission);

struct bucket {
  LIST_HEAD(, submission) by_id;
  LIST_HEAD(, submission) by_sequence; /* The latest submission of each. */
};

/* A runner that waits for work. It lies on that thread's stack. */
struct sleeper {
  LIST_ENTRY(sleeper) link;
  pthread_cond_t called;
  atomic_bool is_called;
  bool was_called_soon;
};

struct queue {
  LIST_ENTRY(queue) link;
  service_t *service;
  size_t size;
  size_t runner_limit;

  pthread_mutex_t lock;
  /* The latest comes first, and is called first: its caches and its core are still warm, and the
   * runners that a burst left behind go uncalled and end. */
  LIST_HEAD(, sleeper) sleepers;
  pthread_cond_t watch; /* For the watcher. */
  pthread_cond_t ended; /* For queue_close: the last thread has ended. */
  /* Each request is in one of these lists, and in the bucket for its id, until its callback starts.
   */
  struct submission_list waiting[PRIORITY_COUNT];
  struct submission_list held; /* Those whose sequence has an earlier one that has not started. */
  struct submission_list cancelled;
  struct submission_list running;
  size_t waiting_count; /* With those in `held` and `cancelled`. */
  size_t running_count;
  size_t parked_count;
  double next_deadline; /* No waiting request's is earlier. */
  bool closed;
  bool abandoned; /* It was closed from a callback, so its last thread destroys the service. */
  bool watched;
  size_t runner_count;
  size_t idle_runners; /* The sleepers, and those that are starting or waking. */
  bool has_ended_thread;
  pthread_t ended_thread; /* The last to end, which the next to end, or else queue_close, joins. */
  size_t bucket_count;
  struct bucket buckets[];
};

/* This lock comes before a queue's own. */
static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t abandoned_gone = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, queue) queues;
static size_t abandoned_count;
/* The requests in all queues whose callbacks have not returned. Parked ones are left out, since
 * they may be waiting for a callback that exits. */
static atomic_size_t unanswered;
static atomic_bool exiting;
static _Thread_local bool in_callback;

/* ---- The lists. Each function is called, and returns, with the queue's lock held. ------------ */

static struct bucket *bucket_of(queue_t *queue, uint64_t id) {
  return &queue->buckets[id % queue->bucket_count];
}

/* Moves a request to the end of a list, or with NULL takes it out of the queue. */
static void move(queue_t *queue, submission_t *submission, struct submission_list *to) {
  struct submission_list *from = submission->list;
  if (from) {
    TAILQ_REMOVE(from, submission, link);
    --*(from == &queue->running ? &queue->running_count : &queue->waiting_count);
  }
  if (to) {
    TAILQ_INSERT_TAIL(to, submission, link);
    ++*(to == &queue->running ? &queue->running_count : &queue->waiting_count);
  }
  if (!from) {
    LIST_INSERT_HEAD(&bucket_of(queue, submission->visit.ticket.id)->by_id, submission,
                     bucket_link);
  }
  if (!to) LIST_REMOVE(submission, bucket_link);
  submission->list = to;
  if (queue->closed && !queue->waiting_count) pthread_cond_signal(&queue->watch);
}

/* A runner takes cancelled requests too, in case no watcher could be started. */
static submission_t *next_to_run(queue_t *queue) {
  submission_t *next = NULL;
  for (int priority = 0; priority < PRIORITY_COUNT; priority++) {
    submission_t *first = TAILQ_FIRST(&queue->waiting[priority]);
    if (first && (!next || ticket_turn(&first->visit.ticket) < ticket_turn(&next->visit.ticket))) {
      next = first;
    }
  }
  return next ? next : TAILQ_FIRST(&queue->cancelled);
}

/* ---- The order within a sequence ------------------------------------------------------------- */

static pipeline_status_t call_runner(queue_t *queue, pipeline_error_t *error);

static bool may_start(const submission_t *submission) {
  return !submission->earlier || submission->earlier->has_started;
}

/* A runner is alive, since none ends while a request could be taken. */
static void let_start(queue_t *queue, submission_t *submission) {
  if (!submission || submission->list != &queue->held || !may_start(submission)) return;
  (void)call_runner(queue, NULL);
  move(queue, submission, &queue->waiting[submission->visit.ticket.priority]);
}

static void link_to_sequence(queue_t *queue, submission_t *submission) {
  const uint64_t serial = submission->visit.place.serial;
  if (!serial) return;
  struct bucket *bucket = bucket_of(queue, serial);
  submission_t *latest = LIST_FIRST(&bucket->by_sequence);
  while (latest && latest->visit.place.serial != serial) latest = LIST_NEXT(latest, latest_link);
  if (latest) {
    LIST_REMOVE(latest, latest_link);
    latest->later = submission;
  }
  submission->earlier = latest;
  LIST_INSERT_HEAD(&bucket->by_sequence, submission, latest_link);
}

/* Returns the later submission if its callback was waiting only for this one; otherwise NULL. */
static submission_t *unlink_from_sequence(queue_t *queue, submission_t *submission) {
  submission_t *earlier = submission->earlier;
  submission_t *later = submission->later;
  if (earlier) earlier->later = later;
  if (!later) {
    if (earlier) LIST_INSERT_BEFORE(submission, earlier, latest_link);
    LIST_REMOVE(submission, latest_link);
    return NULL;
  }
  later->earlier = earlier;
  let_start(queue, later);
  if (!later->is_parked || earlier) return NULL;
  unanswered++;
  return later;
}

/* ---- Answering. The lock is let go while the program is called. ------------------------------ */

static void call_back(submission_t *submission) {
  submission->callback(submission->result, submission->result ? NULL : &submission->error,
                       submission->context);
}

static void retire(submission_t *submission) {
  submission_destroy(submission);
  unanswered--;
}

/* Calls back a sequence's first submission, and then those that were parked behind it. */
static void call_back_in_order(queue_t *queue, submission_t *submission) {
  while (submission) {
    queue->parked_count--;
    pthread_mutex_unlock(&queue->lock);
    call_back(submission);
    pthread_mutex_lock(&queue->lock);
    submission_t *next = unlink_from_sequence(queue, submission);
    retire(submission);
    submission = next;
  }
}

/* The caller of a request that is cancelled or late hears of it without waiting for earlier ones.
 */
static void answer(queue_t *queue, submission_t *submission) {
  const pipeline_status_t status = submission->result ? PIPELINE_OK : submission->error.status;
  const bool in_sequence = submission->visit.place.serial != 0;
  const bool in_order = in_sequence && submission->has_started && status != PIPELINE_CANCELLED &&
                        status != PIPELINE_TIMED_OUT;
  move(queue, submission, NULL);
  queue->parked_count += in_order;
  submission_t *next = in_sequence && !in_order ? unlink_from_sequence(queue, submission) : NULL;
  pthread_mutex_unlock(&queue->lock);
  in_callback = true;
  visit_end(&submission->visit, status, &submission->error);
  if (!in_order) {
    call_back(submission);
    retire(submission);
  }
  pthread_mutex_lock(&queue->lock);
  if (in_order) {
    submission->is_parked = submission->earlier != NULL;
    unanswered -= submission->is_parked;
    next = submission->is_parked ? NULL : submission;
  }
  call_back_in_order(queue, next);
  in_callback = false;
}

/* ---- The threads ----------------------------------------------------------------------------- */

static void destroy_abandoned(service_t *service) {
  pthread_detach(pthread_self());
  service->destroy(service);
  pthread_mutex_lock(&queues_lock);
  abandoned_count--;
  pthread_cond_broadcast(&abandoned_gone);
  pthread_mutex_unlock(&queues_lock);
}

static bool has_threads(const queue_t *queue) {
  return queue->runner_count || queue->watched;
}

/* The last thing that a thread does, once it has taken itself off the counts. It lets go of the
 * lock. */
static void *end_thread(queue_t *queue) {
  const bool joins = queue->has_ended_thread;
  const pthread_t earlier = queue->ended_thread;
  const bool destroys = queue->abandoned && !has_threads(queue);
  queue->has_ended_thread = !exiting || queue->closed;
  queue->ended_thread = pthread_self();
  if (!queue->has_ended_thread) pthread_detach(pthread_self());
  if (!has_threads(queue)) pthread_cond_signal(&queue->ended);
  pthread_mutex_unlock(&queue->lock);
  if (joins) pthread_join(earlier, NULL);
  if (destroys) destroy_abandoned(queue->service);
  return NULL;
}

static void run(queue_t *queue, submission_t *submission) {
  submission->has_started = submission->list != &queue->cancelled;
  move(queue, submission, &queue->running);
  let_start(queue, submission->later);
  pthread_mutex_unlock(&queue->lock);
  (void)visit_answer(&submission->visit, &submission->result, &submission->error);
  pthread_mutex_lock(&queue->lock);
  answer(queue, submission);
}

/* Whoever calls still holds the lock for a moment, and to wait for that would be to sleep. */
static void stay_awake(queue_t *queue, const struct sleeper *sleeper, double until) {
  pthread_mutex_unlock(&queue->lock);
  for (; monotonic_seconds() < until; sched_yield()) {
    if (sleeper->is_called && pthread_mutex_trylock(&queue->lock) == 0) return;
  }
  pthread_mutex_lock(&queue->lock);
}

static void sleep_until_called(queue_t *queue, struct sleeper *sleeper, double until) {
  const double soon = monotonic_seconds() + AWAKE_SECONDS;
  sleeper->is_called = false;
  LIST_INSERT_HEAD(&queue->sleepers, sleeper, link);
  if (sleeper->was_called_soon && !queue->running_count) stay_awake(queue, sleeper, soon);
  if (!sleeper->is_called) timed_condition_wait(&sleeper->called, &queue->lock, until);
  if (!sleeper->is_called) LIST_REMOVE(sleeper, link);
  sleeper->was_called_soon = sleeper->is_called && monotonic_seconds() < soon;
}

/* False if no runner sleeps. */
static bool call_sleeper(queue_t *queue) {
  struct sleeper *sleeper = LIST_FIRST(&queue->sleepers);
  if (!sleeper) return false;
  LIST_REMOVE(sleeper, link);
  sleeper->is_called = true;
  pthread_cond_signal(&sleeper->called);
  return true;
}

static void *runner_main(void *argument) {
  queue_t *queue = argument;
  struct sleeper sleeper = {0};
  timed_condition_init(&sleeper.called);
  trace_name_thread("tarn runner");
  pthread_mutex_lock(&queue->lock);
  for (double until = 0;;) {
    queue->idle_runners--;
    for (submission_t *next; (next = next_to_run(queue)); until = 0) run(queue, next);
    if (!until) until = monotonic_seconds() + IDLE_SECONDS;
    if (queue->closed || monotonic_seconds() >= until) break;
    queue->idle_runners++;
    sleep_until_called(queue, &sleeper, until);
  }
  pthread_cond_destroy(&sleeper.called);
  queue->runner_count--;
  return end_thread(queue);
}

/* Moves the waiting requests whose time is up to `cancelled`. This looks at them all, so the next
 * look is put off for long enough that it takes a small part of the time. */
static void find_late_requests(queue_t *queue) {
  const double PAUSE_FOR_EACH = 1e-6;
  const double now = monotonic_seconds();
  double next = INFINITY;
  for (int i = 0; i <= PRIORITY_COUNT; i++) {
    struct submission_list *list = i < PRIORITY_COUNT ? &queue->waiting[i] : &queue->held;
    for (submission_t *after, *submission = TAILQ_FIRST(list); submission; submission = after) {
      after = TAILQ_NEXT(submission, link);
      const double deadline = submission->visit.ticket.deadline;
      if (deadline <= now) move(queue, submission, &queue->cancelled);
      if (deadline > now) next = fmin(next, deadline);
    }
  }
  queue->next_deadline = fmax(next, now + (double)queue->waiting_count * PAUSE_FOR_EACH);
}

static void *watcher_main(void *argument) {
  queue_t *queue = argument;
  trace_name_thread("tarn watcher");
  pthread_mutex_lock(&queue->lock);
  for (double busy_at = monotonic_seconds();;) {
    const double now = monotonic_seconds();
    if (now >= queue->next_deadline) find_late_requests(queue);
    if (queue->waiting_count) busy_at = now;
    submission_t *submission = TAILQ_FIRST(&queue->cancelled);
    if (submission) {
      (void)ticket_check(&submission->visit.ticket, "while it was queued", &submission->error);
      answer(queue, submission);
    } else if (!queue->waiting_count && (queue->closed || now >= busy_at + IDLE_SECONDS)) {
      break;
    } else {
      timed_condition_wait(&queue->watch, &queue->lock,
                           fmin(queue->next_deadline, now + IDLE_SECONDS));
    }
  }
  queue->watched = false;
  queue->next_deadline = INFINITY;
  return end_thread(queue);
}

static void call_watcher(queue_t *queue) {
  pthread_t thread;
  if (!queue->watched) queue->watched = thread_start(&thread, watcher_main, queue);
  pthread_cond_signal(&queue->watch);
}

/* ---- Cancelling ------------------------------------------------------------------------------ */

static size_t cancel_in(queue_t *queue, struct bucket *bucket, uint64_t id, bool *running) {
  size_t found = 0;
  submission_t *submission;
  LIST_FOREACH(submission, &bucket->by_id, bucket_link) {
    if (id != PIPELINE_ALL_REQUESTS && id != submission->visit.ticket.id) continue;
    ticket_cancel(&submission->visit.ticket);
    *running |= submission->list == &queue->running;
    if (submission->list != &queue->running) move(queue, submission, &queue->cancelled);
    found++;
  }
  return found;
}

size_t queue_cancel(queue_t *queue, uint64_t id) {
  const bool all = id == PIPELINE_ALL_REQUESTS;
  bool running = false;
  pthread_mutex_lock(&queue->lock);
  size_t found = all ? 0 : cancel_in(queue, bucket_of(queue, id), id, &running);
  for (size_t i = 0; all && i < queue->bucket_count; i++) {
    found += cancel_in(queue, &queue->buckets[i], id, &running);
  }
  if (!TAILQ_EMPTY(&queue->cancelled)) call_watcher(queue);
  if (running) seats_wake(queue->service->seats);
  pthread_mutex_unlock(&queue->lock);
  return found;
}

/* A thread that has ended is joined by the next to end or by queue_close, and at exit neither may
 * come. */
static void join_ended_thread(queue_t *queue) {
  pthread_mutex_lock(&queue->lock);
  const bool joins = queue->has_ended_thread && !queue->closed;
  const pthread_t ended = queue->ended_thread;
  queue->has_ended_thread &= !joins;
  pthread_mutex_unlock(&queue->lock);
  if (joins) pthread_join(ended, NULL);
}

/* Exiting unloads OpenBLAS and CUDA and destroys the program's own objects, so no request or
 * callback may still be using them. The wait has a limit because the exiting thread may be in a
 * step, or hold a lock that a callback wants. */
static void stop_at_exit(void) {
  if (process_is_inherited()) return;
  exiting = true;
  pthread_mutex_lock(&queues_lock);
  queue_t *queue;
  LIST_FOREACH(queue, &queues, link) {
    queue_cancel(queue, PIPELINE_ALL_REQUESTS);
    join_ended_thread(queue);
  }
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

/* Fewer runners than are wanted still work. */
static pipeline_status_t call_runner(queue_t *queue, pipeline_error_t *error) {
  pthread_t thread;
  if (queue->waiting_count >= queue->idle_runners && queue->runner_count < queue->runner_limit &&
      thread_start(&thread, runner_main, queue)) {
    queue->runner_count++;
    queue->idle_runners++;
  }
  call_sleeper(queue);
  if (queue->runner_count) return PIPELINE_OK;
  return error_set(error, PIPELINE_OUT_OF_MEMORY, "cannot start a thread for submitted requests");
}

/* A request that a runner is about to take does not count against the queue's size. */
static pipeline_status_t check_room(const queue_t *queue, pipeline_error_t *error) {
  if (queue->closed || exiting) {
    return error_set(error, PIPELINE_CANCELLED, "%s",
                     queue->closed ? "the pipeline has been released" : "the process is exiting");
  }
  const size_t count = queue->waiting_count + queue->running_count + queue->parked_count;
  if (count < queue->size + queue->runner_limit) return PIPELINE_OK;
  return error_set(error, PIPELINE_BUSY, "the queue is full: %zu requests are waiting",
                   queue->size);
}

static pipeline_status_t enqueue(queue_t *queue, submission_t *submission, uint64_t *id,
                                 pipeline_error_t *error) {
  const ticket_t *ticket = &submission->visit.ticket;
  pthread_mutex_lock(&queue->lock);
  pipeline_status_t status = check_room(queue, error);
  if (status == PIPELINE_OK) status = call_runner(queue, error);
  if (status == PIPELINE_OK) status = visit_join_sequence(&submission->visit, error);
  if (status == PIPELINE_OK) {
    if (id) *id = ticket->id;
    visit_queue(&submission->visit);
    link_to_sequence(queue, submission);
    move(queue, submission,
         may_start(submission) ? &queue->waiting[ticket->priority] : &queue->held);
    unanswered++;
    if (ticket->deadline < queue->next_deadline) {
      queue->next_deadline = ticket->deadline;
      call_watcher(queue);
    }
  }
  pthread_mutex_unlock(&queue->lock);
  return status;
}

pipeline_status_t queue_submit(queue_t *queue, const pipeline_request_t *request,
                               pipeline_callback_t *callback, void *context, uint64_t *id,
                               pipeline_error_t *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  visit_t visit;
  pipeline_status_t status = visit_begin(queue->service, request, &visit, error);
  if (status != PIPELINE_OK) return status;
  pthread_once(&once, watch_for_exit);
  pipeline_error_t cause;
  if (!error) error = &cause; /* For the log. */
  submission_t *submission = NULL;
  status = visit_check_time(&visit, error);
  if (!status) status = submission_create(&visit, &submission, error);
  if (!status) {
    submission->callback = callback;
    submission->context = context;
    status = enqueue(queue, submission, id, error);
  }
  if (status == PIPELINE_OK) return status;
  visit_end(&visit, status, error);
  if (submission) submission_destroy(submission);
  return status;
}

size_t queue_length(queue_t *queue) {
  pthread_mutex_lock(&queue->lock);
  const size_t length = queue->waiting_count;
  pthread_mutex_unlock(&queue->lock);
  return length;
}

/* ---- A queue's life -------------------------------------------------------------------------- */

pipeline_status_t queue_create(service_t *service, const service_options_t *options,
                               bool fills_batches, queue_t **out, pipeline_error_t *error) {
  if (options->queue_size > QUEUE_SIZE_LIMIT || options->threads > RUNNER_LIMIT) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "'queue_size' may be at most %d, and 'threads' at most %d", QUEUE_SIZE_LIMIT,
                     RUNNER_LIMIT);
  }
  const size_t size = options->queue_size ? options->queue_size : DEFAULT_QUEUE_SIZE;
  const size_t usual =
      fills_batches ? DEFAULT_BATCHING_RUNNERS
                    : clamp_int(thread_core_count(), DEFAULT_FEWEST_RUNNERS, DEFAULT_MOST_RUNNERS);
  /* The count is odd, so that ids which are shared out among queues in turn still spread over it.
   */
  const size_t bucket_count = size / 4 | 1;
  queue_t *queue = *out = memory_zeroed(1, sizeof *queue + bucket_count * sizeof *queue->buckets);
  if (!queue) return error_no_memory(error);
  queue->service = service;
  queue->size = size;
  queue->runner_limit = options->threads ? options->threads : usual;
  queue->bucket_count = bucket_count;
  queue->next_deadline = INFINITY;
  pthread_mutex_init(&queue->lock, NULL);
  timed_condition_init(&queue->watch);
  pthread_cond_init(&queue->ended, NULL);
  for (int priority = 0; priority < PRIORITY_COUNT; priority++) {
    TAILQ_INIT(&queue->waiting[priority]);
  }
  TAILQ_INIT(&queue->held);
  TAILQ_INIT(&queue->cancelled);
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
  pthread_cond_destroy(&queue->ended);
  pthread_cond_destroy(&queue->watch);
  pthread_mutex_destroy(&queue->lock);
  memory_free(queue);
}

/* A callback never waits for another, or two pipelines could wait for each other's. One that
 * retains and releases a pipeline that is closing comes here a second time. */
void queue_close(queue_t *queue) {
  pthread_mutex_lock(&queues_lock);
  pthread_mutex_lock(&queue->lock);
  const bool abandons = !queue->closed && has_threads(queue) && in_callback;
  const bool destroys = !queue->closed && !abandons;
  if (abandons) queue->abandoned = true;
  abandoned_count += abandons;
  queue->closed = true;
  pthread_mutex_unlock(&queues_lock);
  while (call_sleeper(queue)) continue;
  pthread_cond_signal(&queue->watch);
  while (destroys && has_threads(queue)) pthread_cond_wait(&queue->ended, &queue->lock);
  pthread_mutex_unlock(&queue->lock);
  if (!destroys) return;
  if (queue->has_ended_thread) pthread_join(queue->ended_thread, NULL);
  queue->service->destroy(queue->service);
}

void queues_await_closing(void) {
  pthread_mutex_lock(&queues_lock);
  while (abandoned_count && !in_callback) pthread_cond_wait(&abandoned_gone, &queues_lock);
  pthread_mutex_unlock(&queues_lock);
}
