#include "server/calls/call.h"

#include <signal.h>
#include <unistd.h>

/* What a call's own structs take, in its protocol and in the library. */
enum { CALL_OVERHEAD = 8 << 10 };

/* A thread that runs calls in the order of their arrival. */
typedef struct worker {
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  STAILQ_HEAD(, call) calls;
  bool must_reread;
  bool must_stop;
} worker_t;

static worker_t reports;
static worker_t changes;

static atomic_size_t open_count;
static atomic_size_t running_count; /* From call_admit until the protocol has been told. */
static atomic_bool is_draining;
static atomic_bool has_stopped;
static atomic_bool lost_device;

void call_init(call_t *call, void (*finished)(call_t *call)) {
  call->finished = finished;
  call->model = "";
  call->memory.failure = &call->failure;
  call->body.allowance = call->reply.allowance = &call->memory;
  pthread_mutex_init(&call->lock, NULL);
  allowance_charge(&call->memory, CALL_OVERHEAD);
  open_count++;
}

void call_clear(call_t *call) {
  json_decref(call->document);
  json_decref(call->inference.parameters);
  json_decref(call->answer);
  allowance_clear(&call->memory);
  pthread_mutex_destroy(&call->lock);
  open_count--;
}

/* It is counted before the flag is read, so calls_stop either waits for it or turns it away. */
bool call_admit(call_t *call) {
  running_count++;
  if (!has_stopped) return true;
  running_count--;
  return fail(&call->failure, OUTCOME_UNAVAILABLE, "the server is stopping");
}

void call_start(call_t *call, const operation_t *operation) {
  call->operation = operation;
  call->started = clock_now();
  if (call->failure.outcome) {
    call_finish(call);
  } else if (operation->place == IN_PASSING) {
    operation->run(call);
    call_finish(call);
  } else if (operation->place == IN_LIBRARY) {
    operation->run(call);
  } else {
    worker_t *worker = operation->place == AMONG_CHANGES ? &changes : &reports;
    pthread_mutex_lock(&worker->lock);
    STAILQ_INSERT_TAIL(&worker->calls, call, link);
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
  }
}

static void set_served(call_t *call, const served_t *served) {
  pthread_mutex_lock(&call->lock);
  call->served = served;
  pthread_mutex_unlock(&call->lock);
}

bool call_take_model(call_t *call) {
  call->folder = repository_take(call->model, call->version, &call->failure);
  set_served(call, folder_version(call->folder, call->version));
  return call->folder != NULL;
}

void call_finish(call_t *call) {
  set_served(call, NULL);
  repository_give_back(call->folder);
  call->finished(call);
  running_count--;
}

void call_cancel(call_t *call) {
  pthread_mutex_lock(&call->lock);
  if (call->served && call->request_id) served_cancel(call->served, call->request_id);
  pthread_mutex_unlock(&call->lock);
}

void call_answer(call_t *call, json_t *answer) {
  call->answer = answer;
  if (!answer) (void)fail_no_memory(&call->failure);
}

/* ---- All calls ------------------------------------------------------------------------------- */

static void reread(void) {
  failure_t failure = {0};
  if (!repository_read(&failure)) log_line("%s", failure.message);
}

static void run_waiting(call_t *call) {
  if (has_stopped) failure_note(&call->failure, OUTCOME_UNAVAILABLE, "the server is stopping");
  if (!call->failure.outcome) call->operation->run(call);
  call_finish(call);
}

static void *work(void *argument) {
  worker_t *worker = argument;
  pthread_mutex_lock(&worker->lock);
  while (!worker->must_stop) {
    call_t *call = STAILQ_FIRST(&worker->calls);
    if (!call && !worker->must_reread) {
      pthread_cond_wait(&worker->changed, &worker->lock);
      continue;
    }
    if (call) STAILQ_REMOVE_HEAD(&worker->calls, link);
    worker->must_reread &= call != NULL;
    pthread_mutex_unlock(&worker->lock);
    if (call) run_waiting(call);
    if (!call) reread();
    pthread_mutex_lock(&worker->lock);
  }
  pthread_mutex_unlock(&worker->lock);
  return NULL;
}

static void start_worker(worker_t *worker, const char *name) {
  pthread_mutex_init(&worker->lock, NULL);
  pthread_cond_init(&worker->changed, NULL);
  STAILQ_INIT(&worker->calls);
  worker->thread = start_thread(name, work, worker);
}

static void raise_flag(worker_t *worker, bool *flag) {
  pthread_mutex_lock(&worker->lock);
  *flag = true;
  pthread_cond_signal(&worker->changed);
  pthread_mutex_unlock(&worker->lock);
}

void calls_start_threads(void) {
  start_worker(&reports, "reports");
  start_worker(&changes, "changes");
}

void calls_reread_repository(void) {
  raise_flag(&changes, &changes.must_reread);
}

void calls_begin_draining(void) {
  is_draining = true;
}

bool calls_are_draining(void) {
  return is_draining;
}

size_t calls_open_count(void) {
  return open_count;
}

static void cancel_all(void) {
  folder_t **folders = repository_take_all();
  for (folder_t **folder = folders; folders && *folder; folder++) {
    for (size_t i = 0; i < (*folder)->version_count; i++) {
      served_cancel(&(*folder)->versions[i], PIPELINE_ALL_REQUESTS);
    }
  }
  repository_give_back_all(folders);
}

void calls_stop(void) {
  has_stopped = true;
  for (; running_count; sleep_for(0.01)) cancel_all();
  raise_flag(&reports, &reports.must_stop);
  raise_flag(&changes, &changes.must_stop);
  pthread_join(reports.thread, NULL);
  pthread_join(changes.thread, NULL);
}

void calls_note_lost_device(void) {
  if (!atomic_exchange(&lost_device, true)) kill(getpid(), SIGTERM);
}

bool calls_lost_device(void) {
  return lost_device;
}
