#include "server/common/basics.h"

#include <err.h>
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <tarn/pipeline.h>
#include <time.h>

double clock_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void sleep_for(double seconds) {
  const time_t whole = (time_t)seconds;
  nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}

pthread_t start_thread(const char *name, void *(*run)(void *), void *argument) {
  pthread_t thread;
  const int refusal = pthread_create(&thread, NULL, run, argument);
  if (refusal) errx(EXIT_CANNOT_START, "cannot start a thread: %s", strerror(refusal));
  pthread_setname_np(thread, name);
  return thread;
}

size_t threads_for_cores(size_t cores_each, size_t fewest, size_t most) {
  return MIN(MAX(pipeline_core_count() / cores_each, fewest), most);
}

void format_line(char *line, size_t capacity, const char *format, va_list arguments) {
  vsnprintf(line, capacity, format, arguments);
  json_t *as_utf8 = json_string(line);
  for (unsigned char *at = (unsigned char *)line; *at; at++) {
    if (*at < ' ' || *at == 0x7f || (*at > 0x7f && !as_utf8)) *at = '?';
  }
  json_decref(as_utf8);
}

void log_line(const char *format, ...) {
  char line[2048];
  va_list arguments;
  va_start(arguments, format);
  format_line(line, sizeof line, format, arguments);
  va_end(arguments);
  fprintf(stderr, "tarn-server: %s\n", line);
}

bool parse_count(const char *text, int64_t *out) {
  if (!text || !*text || text[strspn(text, "0123456789")]) return false;
  errno = 0;
  *out = strtoll(text, NULL, 10);
  return errno == 0;
}

int text_position(const char *text, const char *const *names) {
  for (int i = 0; names[i]; i++) {
    if (text_is(text, names[i])) return i;
  }
  return -1;
}
