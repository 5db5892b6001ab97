#include "pipeline/image/libvips.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/shared_library.h"

libvips_t libvips;

static _Thread_local library_visit_t *current_visit;

/* A forked child can use these libraries, unless one of its parent's threads was inside and may
 * have held a lock. But it would wait for ever for any workers that libvips had started in the
 * parent. */
static atomic_size_t threads_inside;
static atomic_bool has_workers;
static bool was_forked_in_use;
static bool has_lost_workers;

static void note_fork(void) {
  was_forked_in_use |= threads_inside > 0;
  has_lost_workers = has_workers;
}

static void watch_forks(void) {
  pthread_atfork(NULL, NULL, note_fork);
}

static pipeline_status_t start_library(pipeline_error_t *error) {
  static const char *const names[] = {LIBVIPS_FUNCTIONS(DECLARED_NAME) NULL};
  static shared_library_t library = {LIBVIPS_FILE, names, &libvips};
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pipeline_status_t status = shared_library_open(&library, error);
  if (status != PIPELINE_OK) return status;
  pthread_mutex_lock(&lock); /* vips_init may be called again, but not by two threads at once. */
  const int failure = libvips.vips_init("tarn");
  pthread_mutex_unlock(&lock);
  return failure ? error_set(error, PIPELINE_UNSUPPORTED, "libvips cannot start") : PIPELINE_OK;
}

/* On success the caller takes itself from `threads_inside` when it is done. */
static pipeline_status_t enter(pipeline_error_t *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  if (was_forked_in_use) {
    return error_set(error, PIPELINE_UNSUPPORTED,
                     "this process was forked while another thread was using libvips");
  }
  threads_inside++;
  const pipeline_status_t status = start_library(error);
  if (status != PIPELINE_OK) threads_inside--;
  return status;
}

pipeline_status_t libvips_open(pipeline_error_t *error) {
  const pipeline_status_t status = enter(error);
  if (status == PIPELINE_OK) threads_inside--;
  return status;
}

static void on_message(const char *domain, int level, const char *message, void *context) {
  library_visit_t *visit = current_visit;
  if (!visit) {
    /* A worker says this of a failure that the thread which it works for also learns of. */
    if (!strstr(message, "error in tile")) {
      libvips.g_log_default_handler(domain, level, message, context);
    }
    return;
  }
  const char *const *sign = visit->signs_of_damage;
  while (*sign && !strstr(message, *sign)) sign++;
  if (*sign && !visit->damage_count++) {
    snprintf(visit->first_damage, sizeof visit->first_damage, "%s", message);
  }
}

/* GLib keeps a stack of handlers, so the program's own is back in force once this one is removed.
 * It reads the id that it returns outside its own lock: two threads could get the same one, and
 * then a handler would stay for ever. */
static unsigned push_handler(const char *domain) {
  enum { CRITICAL = 1 << 3, WARNING = 1 << 4, MESSAGE = 1 << 5, INFO = 1 << 6 };
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  const unsigned id =
      libvips.g_log_set_handler(domain, CRITICAL | WARNING | MESSAGE | INFO, on_message, NULL);
  pthread_mutex_unlock(&lock);
  return id;
}

pipeline_status_t library_visit_begin(library_visit_t *visit, pipeline_error_t *error) {
  if (visit->uses_workers && has_lost_workers) {
    return error_set(error, PIPELINE_UNSUPPORTED,
                     "this process was forked from one that had read a WebP, so it cannot read "
                     "them; fork before that, or spawn a new program");
  }
  const pipeline_status_t status = enter(error);
  if (status != PIPELINE_OK) return status;
  if (visit->uses_workers) has_workers = true;
  current_visit = visit;
  visit->handler = push_handler(visit->log_domain);
  return PIPELINE_OK;
}

void library_visit_end(library_visit_t *visit) {
  libvips.g_log_remove_handler(visit->log_domain, visit->handler);
  current_visit = NULL;
  threads_inside--;
}
