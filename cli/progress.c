/* One line on standard error that says how far a command is, if a person is watching there. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/cli.h"

enum { REDRAW_MILLISECONDS = 100 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  bool watched;
  size_t total;
  size_t done;
  size_t failed;
  double started;
  double drawn;
  bool visible;
} progress;

double now_milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

/* draw and erase are called with the lock held. The line is cut to the terminal's width, since one
 * that wrapped could not be erased. */
static void draw(double now) {
  if (!progress.watched || progress.total < 2) return;
  char line[128];
  int length = snprintf(line, sizeof line, "%zu of %zu", progress.done, progress.total);
  if (progress.failed) length += sprintf(line + length, ", %zu failed", progress.failed);
  if (progress.done && now > progress.started) {
    const double rate = (double)progress.done * 1e3 / (now - progress.started);
    const long left = (long)((double)(progress.total - progress.done) / rate + 0.5);
    snprintf(line + length, sizeof line - length, ", %.1f a second, %ld:%02ld left", rate,
             left / 60, left % 60);
  }
  struct winsize window = {0};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  fprintf(stderr, "\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 79, line);
  progress.drawn = now;
  progress.visible = true;
}

static void erase(void) {
  if (progress.visible) fputs("\r\033[K", stderr);
  progress.visible = false;
}

void progress_begin(size_t total) {
  const char *terminal = getenv("TERM");
  if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0)) return;
  pthread_mutex_lock(&lock);
  progress.watched = true;
  progress.total = total;
  progress.started = now_milliseconds();
  draw(progress.started);
  pthread_mutex_unlock(&lock);
}

void progress_add(ptrdiff_t more) {
  pthread_mutex_lock(&lock);
  progress.total += more;
  pthread_mutex_unlock(&lock);
}

void progress_advance(bool failed) {
  const double now = now_milliseconds();
  pthread_mutex_lock(&lock);
  progress.done++;
  progress.failed += failed;
  const bool is_due = !progress.visible || now >= progress.drawn + REDRAW_MILLISECONDS;
  if (is_due) draw(now);
  pthread_mutex_unlock(&lock);
}

void progress_end(void) {
  pthread_mutex_lock(&lock);
  erase();
  progress.watched = false;
  pthread_mutex_unlock(&lock);
}

void progress_pause(void) {
  pthread_mutex_lock(&lock);
  erase();
}

void progress_resume(void) {
  pthread_mutex_unlock(&lock);
}
