#include "bench/load/common.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const double SPIN_SECONDS = 60e-6;

void fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("load: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  _exit(1); /* Other threads may be inside Tarn, so exit handlers must not run. */
}

void require_ok(pipeline_status_t status, const pipeline_error_t *error) {
  if (status != PIPELINE_OK) fail("%s", error->message);
}

void *allocated(void *memory) {
  if (!memory) fail("out of memory");
  return memory;
}

void unpack(json_t *order, const char *format, ...) {
  json_error_t error;
  va_list arguments;
  va_start(arguments, format);
  const int failed = json_vunpack_ex(order, &error, JSON_STRICT, format, arguments);
  va_end(arguments);
  if (failed) fail("%s, in %.200s", error.text, json_dumps(order, JSON_ENCODE_ANY));
}

int word_index(const char *key, const char *word, const char *const *words) {
  for (int i = 0; words[i]; i++) {
    if (strcmp(word, words[i]) == 0) return i;
  }
  fail("'%s' cannot be '%s'; try '%s'", key, word, words[0]);
}

pthread_t start_thread(void *(*function)(void *), void *argument) {
  pthread_t thread;
  const int code = pthread_create(&thread, NULL, function, argument);
  if (code) fail("cannot start a thread: %s", strerror(code));
  return thread;
}

double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void sleep_until(double time) {
  const double wake = time - SPIN_SECONDS;
  const struct timespec until = {(time_t)wake, (long)((wake - (double)(time_t)wake) * 1e9)};
  while (now() < time) {
    if (now() < wake) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
  }
}
